/* A distance-driven projector (De Man and Basu 2004). A detector cell's beam covers an interval of each image line,
 * so its sum is a difference of the line's running sum; a pixel likewise covers an interval of the detector. Both
 * directions are then table look-ups, at any ratio of pitch to pixel. A three-tap filter on each view undoes the blur
 * of those two intervals, since the data are integrals along thin rays. */
#include "ct/projector.h"

#include <math.h>
#include <omp.h>
#include <string.h>

#include "ct/gather.h"
#include "ct/preconditioner.h"
#include "recon/solvers.h"
#include "recon/vectors.h"

enum { LINES_AT_ONCE = 16 }; /* running sums are differenced this often, before they grow and lose precision */

typedef struct {
    int axis;    /* the rays cross lines that run along this axis */
    int slot;    /* in that axis's list of GatherViews */
    float shear; /* parallel: a crossing moves this far from one line to the next */
    float sharpening;
    float *rays;    /* [cells + 1] cell edges: crossings of line 0 (parallel), or slopes from the source (fan) */
    float *lengths; /* [cells] of a ray between two lines */
} View;

typedef struct {
    Operator op;
    CtGeometry geometry;
    int view_count, threads, padded_rays;
    View *views;
    GatherView *gathered[2];
    int gathered_count[2];
    Span *spans[2];
    float *running[2]; /* [lines][length + 1] for each axis */
    float *tables;     /* [views][2][cells + 2] */
    float *work;       /* [threads][2][padded_rays] */
    float *sinogram;
    CtPreconditioner preconditioner;
} Projector;

double ct_length_unit(const CtGeometry *geometry) {
    return sqrt(geometry->pixel[0] * geometry->pixel[1] * MAX(geometry->columns, geometry->rows));
}

static float *thread_work(const Projector *self) {
    return self->work + (size_t)omp_get_thread_num() * 2 * self->padded_rays;
}

static void sharpen(const float *restrict in, float amount, int cells, float *restrict out) {
    out[0] = (1 + 2 * amount) * in[0] - amount * in[1];
    for (int cell = 1; cell < cells - 1; cell++)
        out[cell] = (1 + 2 * amount) * in[cell] - amount * (in[cell - 1] + in[cell + 1]);
    out[cells - 1] = (1 + 2 * amount) * in[cells - 1] - amount * in[cells - 2];
}

static void make_running_sums(const Projector *self, int axis, const float *image) {
    int length = ct_axis_length(&self->geometry, axis), lines = ct_axis_length(&self->geometry, !axis);
    size_t along = axis ? self->op.columns : 1, across = axis ? 1 : self->op.columns;
#pragma omp for nowait
    for (int line = 0; line < lines; line++) {
        float *sums = self->running[axis] + (size_t)line * (length + 1), sum = 0;
        Span span = self->spans[axis][line];
        vector_fill(sums, 0, span.first);
        for (int i = span.first; i < span.end; i++) {
            sums[i] = sum;
            sum += image[line * across + i * along];
        }
        vector_fill(sums + span.end, sum, length + 1 - span.end);
    }
}

static void project_view(const Projector *self, const View *view, const CtKernels *kernels, float *out) {
    const CtGeometry *geometry = &self->geometry;
    const float *source = self->gathered[view->axis][view->slot].source;
    int cells = geometry->cells, length = ct_axis_length(geometry, view->axis),
        lines = ct_axis_length(geometry, !view->axis);
    float *sums = thread_work(self), *totals = sums + self->padded_rays;
    vector_fill(totals, 0, cells);
    for (int line = 0; line < lines;) {
        CrossedLine crossed[LINES_AT_ONCE];
        int count = 0;
        for (; line < lines && count < LINES_AT_ONCE; line++) {
            const float *table = self->running[view->axis] + (size_t)line * (length + 1);
            float distance = (float)line - source[1];
            if (self->spans[view->axis][line].end)
                crossed[count++] = geometry->beam == BEAM_PARALLEL
                                       ? (CrossedLine){table, view->shear * (float)line, 1, 1}
                                       : (CrossedLine){table, source[0], distance, 1 / distance};
        }
        if (!count)
            break;
        kernels->sum_lines(crossed, count, length, view->rays, cells + 1, sums);
        for (int cell = 0; cell < cells; cell++)
            totals[cell] += sums[cell + 1] - sums[cell];
    }
    for (int cell = 0; cell < cells; cell++)
        totals[cell] *= view->lengths[cell] / (view->rays[cell + 1] - view->rays[cell]);
    sharpen(totals, view->sharpening, cells, out);
}

static void forward(Operator *op, const float *image, float *data) {
    const Projector *self = (Projector *)op;
    const CtKernels *kernels = SELECT_KERNELS(ct_kernels);
#pragma omp parallel num_threads(self->threads)
    {
        make_running_sums(self, 0, image);
        make_running_sums(self, 1, image);
#pragma omp barrier
#pragma omp for schedule(dynamic)
        for (int view = 0; view < self->view_count; view++)
            project_view(self, &self->views[view], kernels, data + (size_t)view * self->geometry.cells);
    }
}

/* The running sum of a view along the detector, as one straight piece a cell. */
static void tabulate_view(const Projector *self, const View *view, const float *data) {
    const GatherView *gathered = &self->gathered[view->axis][view->slot];
    int cells = self->geometry.cells;
    bool parallel = self->geometry.beam == BEAM_PARALLEL;
    float *values = thread_work(self), *offsets = (float *)gathered->offsets, *slopes = (float *)gathered->slopes;
    sharpen(data, view->sharpening, cells, values);
    float behind = (float)ct_axis_length(&self->geometry, !view->axis) / 2 - gathered->source[1];
    float sign = copysignf(1, (view->rays[1] - view->rays[0]) * (parallel ? 1 : behind));
    double sum = 0;
    for (int cell = 0; cell < cells; cell++) {
        float rise = sign * values[cell] * view->lengths[cell];
        slopes[cell + 1] = parallel ? rise : rise / (view->rays[cell + 1] - view->rays[cell]);
        offsets[cell + 1] = (float)(sum - slopes[cell + 1] * (parallel ? cell + 1.0 : view->rays[cell]));
        sum += rise;
    }
    offsets[cells + 1] = (float)sum;
}

static void adjoint(Operator *op, const float *data, float *image) {
    const Projector *self = (Projector *)op;
#pragma omp parallel for num_threads(self->threads)
    for (int view = 0; view < self->view_count; view++)
        tabulate_view(self, &self->views[view], data + (size_t)view * self->geometry.cells);
    for (int axis = 0; axis < 2; axis++)
        gather_views((PointGrid){&self->geometry, axis, true}, self->gathered[axis], self->gathered_count[axis],
                     self->running[axis]);
#pragma omp parallel for
    for (int row = 0; row < op->rows; row++) {
        const float *along_row = self->running[0] + (size_t)row * (op->columns + 1);
        float *out = image + (size_t)row * op->columns;
        vector_fill(out, 0, op->columns);
        for (int column = self->spans[0][row].first; column < self->spans[0][row].end; column++) {
            const float *along_column = self->running[1] + (size_t)column * (op->rows + 1) + row;
            out[column] = (along_row[column + 1] - along_row[column]) + (along_column[1] - along_column[0]);
        }
    }
}

static void normal(Operator *op, const float *image, float *out) {
    forward(op, image, ((Projector *)op)->sinogram);
    adjoint(op, ((Projector *)op)->sinogram, out);
}

static void set_preconditioner(Operator *op, const float *prior_variance, const float *noise_variance) {
    ct_preconditioner_set(&((Projector *)op)->preconditioner, op, prior_variance, noise_variance);
}

static void precondition(Operator *op, float *data) {
    ct_preconditioner_apply(&((Projector *)op)->preconditioner, op, data);
}

static bool solve(Operator *op, const Measurements *measured, const float *spread, int iterations, float *image) {
    for (int row = 0; row < op->rows; row++)
        ct_clear_unmeasured(&((Projector *)op)->geometry, row, image + (size_t)row * op->columns);
    return solve_in_data_space(op, measured, spread, iterations, image);
}

/* `tangents` are those of the tilt at each cell edge. */
static void trace_view(const Projector *self, View *view, double angle, const double *tangents) {
    const CtGeometry *geometry = &self->geometry;
    int axis = view->axis, cells = geometry->cells;
    double cosine = cos(angle), sine = sin(angle), major = axis ? sine : cosine, previous = 0;
    double along = geometry->pixel[axis], across = geometry->pixel[!axis], unit = ct_length_unit(geometry);
    double footprint = major * along / ct_pitch_at_axis(geometry);
    view->sharpening = (float)fmin((1 + footprint * footprint) / 24, 0.15);
    view->shear = (float)(-(axis ? cosine : sine) / major * across / along);
    double start =
        ct_axis_length(geometry, axis) / 2.0 - (double)view->shear * (ct_axis_length(geometry, !axis) - 1) / 2.0;
    for (int edge = 0; edge <= cells; edge++) {
        double x = cosine + sine * tangents[edge], y = sine - cosine * tangents[edge]; /* the ray's normal */
        double slope = axis ? -x / y : -y / x, mean = (slope + previous) / 2;
        double crossing = start + (edge - 0.5 - geometry->centre) * geometry->pitch / (major * along);
        view->rays[edge] = (float)(geometry->beam == BEAM_PARALLEL ? crossing : slope * across / along);
        if (edge)
            view->lengths[edge - 1] = (float)(across / unit * sqrt(1 + mean * mean));
        previous = slope;
    }
    vector_fill(view->rays + cells, view->rays[cells], self->padded_rays - cells);
}

Operator *ct_projector_create(const CtGeometry *geometry, const float *angles, int views, Arena *arena) {
    static const OperatorMethods METHODS = {forward, adjoint, normal, solve, set_preconditioner, precondition};
    Projector *self = NEW(arena, Projector, 1);
    if (!self)
        return NULL;
    size_t data_size = (size_t)views * geometry->cells, table_size = 2 * gather_table_size(geometry);
    *self = (Projector){.op = {&METHODS, geometry->rows, geometry->columns, 1, data_size, true, .planes = 1},
                        .geometry = *geometry,
                        .view_count = views,
                        .threads = omp_get_max_threads(),
                        .padded_rays = round_up(geometry->cells + 1, 16),
                        .views = NEW(arena, View, views),
                        .tables = NEW(arena, float, views *table_size),
                        .sinogram = NEW(arena, float, data_size)};
    self->work = NEW(arena, float, (size_t)self->threads * 2 * self->padded_rays);
    float *rays = NEW(arena, float, (size_t)views * 2 * self->padded_rays);
    double *tangents = NEW(arena, double, self->padded_rays);
    for (int axis = 0; axis < 2; axis++) {
        PointGrid grid = {geometry, axis, true};
        self->gathered[axis] = NEW(arena, GatherView, views);
        self->running[axis] = NEW(arena, float, (size_t)grid_width(grid) * grid_height(grid));
        self->spans[axis] = NEW(arena, Span, grid_height(grid));
        for (int line = 0; self->spans[axis] && line < grid_height(grid); line++)
            self->spans[axis][line] = ct_measured_span(geometry, axis, line);
    }
    if (!ct_preconditioner_init(&self->preconditioner, geometry, data_size, views, arena))
        return NULL;
    for (int edge = 0; edge <= geometry->cells; edge++)
        tangents[edge] = tan(ct_ray_tilt(geometry, edge - 0.5));
    for (int i = 0; i < views; i++) {
        View *view = &self->views[i];
        view->axis = fabs(cos((double)angles[i])) < fabs(sin((double)angles[i]));
        view->slot = self->gathered_count[view->axis]++;
        view->rays = rays + (size_t)i * 2 * self->padded_rays;
        view->lengths = view->rays + self->padded_rays;
        self->gathered[view->axis][view->slot] =
            gather_view((PointGrid){geometry, view->axis, true}, angles[i], 1.5, self->tables + i * table_size);
    }
#pragma omp parallel for
    for (int i = 0; i < views; i++)
        trace_view(self, &self->views[i], angles[i], tangents);
    return &self->op;
}
