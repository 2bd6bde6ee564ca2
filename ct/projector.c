/* A distance-driven projector (De Man and Basu 2004). A detector cell's beam covers an interval of each image line,
 * so its sum is a difference of the line's running sum; a pixel likewise covers an interval of the detector. Both
 * directions are then table look-ups, at any ratio of pitch to pixel. A three-tap filter on each view undoes the blur
 * of those two intervals, since the data are integrals along thin rays. */
#include "ct/projector.h"

#include <math.h>
#include <omp.h>
#include <stdint.h>
#include <string.h>

#include "ct/device_loops.h"
#include "ct/projector_tables.h"
#include "recon/solvers.h"
#include "recon/vectors.h"

enum { VIEWS_AT_ONCE = 8 }; /* of a stack: they cross each few lines while those are in the cache */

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

/* running[lines][length + 1][depth], from `depth` images. */
static inline void make_running_sums(const Projector *self, int axis, const float *const *images, size_t depth,
                                     float *running) {
    size_t length = ct_axis_length(&self->geometry, axis), along = axis ? self->op.columns : 1,
           across = axis ? 1 : self->op.columns;
#pragma omp for nowait
    for (int line = 0; line < ct_axis_length(&self->geometry, !axis); line++) {
        float *sums = running + line * (length + 1) * depth, sum[CT_STACK] = {0};
        Span span = self->spans[axis][line];
        for (size_t i = 0; i <= length; i++)
            for (size_t lane = 0; lane < depth; lane++) {
                sums[i * depth + lane] = sum[lane];
                sum[lane] +=
                    i >= (size_t)span.first && i < (size_t)span.end ? images[lane][line * across + i * along] : 0;
            }
    }
}

/* The first of the view's cell edges that lies beyond a place on a line, in their own order. */
static int edge_beyond(const View *view, int cells, const CrossedLine *line, float place) {
    float ray = (place - line->shift) / line->scale, direction = view->rays[1] - view->rays[0];
    int low = 0, high = cells + 1;
    while (low < high) {
        int middle = (low + high) / 2;
        if ((view->rays[middle] - ray) * direction > 0)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* The cells whose beams can meet a pixel of these lines. */
static Span cells_through(const Projector *self, const View *view, const CrossedLine *crossed, int count, int first) {
    int cells = self->geometry.cells;
    Span pixels = {INT32_MAX, 0}, edges = {cells, 0};
    for (int line = first; line < MIN(first + CT_LINES, ct_axis_length(&self->geometry, !view->axis)); line++) {
        Span own = self->spans[view->axis][line];
        pixels = own.end ? (Span){MIN(pixels.first, own.first), MAX(pixels.end, own.end)} : pixels;
    }
    for (int corner = 0; corner < 4; corner++) {
        int edge = edge_beyond(view, cells, &crossed[corner < 2 ? 0 : count - 1],
                               (float)(corner % 2 ? pixels.end : pixels.first));
        edges = (Span){MIN(edges.first, edge), MAX(edges.end, edge)};
    }
    return (Span){CLAMP(edges.first - 2, 0, cells - 1), MIN(edges.end + 1, cells)};
}

/* Adds what CT_LINES lines from `first` on give to totals[cells][depth]. `sums` is work of one more cell, padded. */
static void add_lines(const Projector *self, const View *view, const float *running, int first, size_t depth,
                      float *restrict sums, float *restrict totals) {
    const CtGeometry *geometry = &self->geometry;
    const CtKernels *kernels = SELECT_KERNELS(ct_kernels);
    const float *source = self->gathered[view->axis][view->slot].source;
    int length = ct_axis_length(geometry, view->axis), count = 0;
    CrossedLine crossed[CT_LINES];
    for (int line = first; line < MIN(first + CT_LINES, ct_axis_length(geometry, !view->axis)); line++) {
        const float *table = running + line * depth * (length + 1);
        float distance = (float)line - source[1];
        if (self->spans[view->axis][line].end)
            crossed[count++] = geometry->beam == BEAM_PARALLEL
                                   ? (CrossedLine){table, view->shear * (float)line, 1, 1}
                                   : (CrossedLine){table, source[0], distance, 1 / distance};
    }
    if (!count)
        return;
    Span cells = cells_through(self, view, crossed, count, first);
    (depth > 1 ? kernels->sum_stack_lines : kernels->sum_lines)(crossed, count, length, view->rays + cells.first,
                                                                cells.end - cells.first + 1, sums);
    totals += cells.first * depth;
    for (size_t i = 0; i < (cells.end - cells.first) * depth; i++)
        totals[i] += sums[i + depth] - sums[i];
}

static void finish_view(const Projector *self, const View *view, const float *totals, size_t depth, float *work,
                        float *out) {
    for (int cell = 0; cell < self->geometry.cells; cell++)
        work[cell] = totals[cell * depth] * (view->lengths[cell] / (view->rays[cell + 1] - view->rays[cell]));
    sharpen(work, view->sharpening, self->geometry.cells, out);
}

static void forward(Operator *op, const float *image, float *data) {
    const Projector *self = (Projector *)op;
#pragma omp parallel num_threads(self->threads)
    {
        make_running_sums(self, 0, &image, 1, self->running[0]);
        make_running_sums(self, 1, &image, 1, self->running[1]);
        float *sums = thread_work(self), *totals = sums + self->padded_rays;
#pragma omp barrier
#pragma omp for schedule(dynamic)
        for (const View *view = self->views; view < self->views + self->view_count; view++) {
            vector_fill(totals, 0, self->geometry.cells);
            for (int line = 0; line < ct_axis_length(&self->geometry, !view->axis); line += CT_LINES)
                add_lines(self, view, self->running[view->axis], line, 1, sums, totals);
            finish_view(self, view, totals, 1, sums, data + (view - self->views) * self->geometry.cells);
        }
    }
}

bool ct_project_stack(const Operator *op, const float *const *images, int count, float *const *sinograms) {
    SCRATCH(scratch);
    const Projector *self = (const Projector *)op;
    size_t size = (size_t)self->padded_rays * CT_STACK, grid = (size_t)(op->rows + 1) * (op->columns + 1) * CT_STACK;
    float *running = NEW(&scratch, float, 2 * grid),
          *work = NEW(&scratch, float, (VIEWS_AT_ONCE + 1) * size * self->threads);
    const float *lanes[CT_STACK];
    if (scratch.failed)
        return false;
    for (int lane = 0; lane < CT_STACK; lane++)
        lanes[lane] = images[lane % count];
#pragma omp parallel num_threads(self->threads)
    {
        make_running_sums(self, 0, lanes, CT_STACK, running);
        make_running_sums(self, 1, lanes, CT_STACK, running + grid);
        float *sums = work + (VIEWS_AT_ONCE + 1) * size * omp_get_thread_num(), *totals = sums + size;
#pragma omp barrier
#pragma omp for schedule(dynamic)
        for (int first = 0; first < self->view_count; first += VIEWS_AT_ONCE) {
            const View *views = self->views + first;
            size_t taken = MIN(VIEWS_AT_ONCE, self->view_count - first);
            vector_fill(totals, 0, taken * size);
            for (int line = 0; line < MAX(op->rows, op->columns); line += CT_LINES)
                for (size_t k = 0; k < taken; k++)
                    add_lines(self, views + k, running + views[k].axis * grid, line, CT_STACK, sums, totals + k * size);
            for (size_t k = 0; k < taken; k++)
                for (int slice = 0; slice < count; slice++)
                    finish_view(self, views + k, totals + k * size + slice, CT_STACK, sums,
                                sinograms[slice] + (first + k) * self->geometry.cells);
        }
    }
    return true;
}

static void tabulate_view(const Projector *self, const View *view, const float *data) {
    const GatherView *gathered = &self->gathered[view->axis][view->slot];
    const CtGeometry *geometry = &self->geometry;
    sharpen(data, view->sharpening, geometry->cells, thread_work(self));
    tabulate_running_sum(thread_work(self), view->rays, view->lengths, geometry->cells, geometry->beam == BEAM_PARALLEL,
                         (float)ct_axis_length(geometry, !view->axis) / 2 - gathered->source[1],
                         (float *)gathered->offsets, (float *)gathered->slopes);
}

static void adjoint(Operator *op, const float *data, float *image) {
    const Projector *self = (Projector *)op;
#pragma omp parallel for num_threads(self->threads)
    for (int view = 0; view < self->view_count; view++)
        tabulate_view(self, &self->views[view], data + (size_t)view * self->geometry.cells);
    for (int axis = 0; axis < 2; axis++)
        gather_views((PointGrid){&self->geometry, axis, true}, self->gathered[axis], self->gathered_count[axis], 1,
                     false, self->running[axis]);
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
    static const OperatorMethods METHODS = {
        forward, adjoint, normal, solve, set_preconditioner, precondition, ct_projector_to_device};
    Projector *self = NEW(arena, Projector, 1);
    if (!self)
        return NULL;
    size_t data_size = (size_t)views * geometry->cells, table_size = 2 * gather_table_size(geometry);
    *self = (Projector){.op = {&METHODS, geometry->rows, geometry->columns, 1, data_size, true, .planes = 1},
                        .geometry = *geometry,
                        .view_count = views,
                        .threads = omp_get_max_threads(),
                        .padded_rays = round_up(geometry->cells + 1, CT_BLOCK) + CT_BLOCK,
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
