/* The cone-beam operator and its exact adjoint. */
#include <math.h>
#include <omp.h>
#include <string.h>

#include "ct/cone.h"
#include "ct/preconditioner.h"
#include "ct/projector.h"
#include "recon/solvers.h"
#include "recon/vectors.h"

typedef struct {
    Operator op;
    Cone cone;
    ConeOptics optics;
    int view_count, threads, tiles_across, tile_count;
    ConeView *views;
    Span *rows;     /* of each view */
    float *lengths; /* [rows][cells]: of a ray, for each of the operator's units in the plane */
    float *running; /* [tiles][CONE_COLUMNS][depth] */
    float *stack;   /* [views][cells][stride] */
    float *data, *work;
    size_t work_size;
    CtPreconditioner preconditioner;
} ConeProjector;

Span cone_rows_within(const Cone *cone, const Readout *view, double object_radius) {
    const CtGeometry *plane = &cone->plane;
    double below = cone->first_z - cone->thickness / 2 - view->z, above = below + cone->planes * cone->thickness;
    double low = -INFINITY, high = INFINITY;
    for (int side = -1; side <= 1; side += 2) {
        double rows_a_mm = plane->source_to_detector / (plane->source_to_axis + side * object_radius) / cone->row_pitch;
        low = fmax(low, cone->centre_row + below * rows_a_mm);
        high = fmin(high, cone->centre_row + above * rows_a_mm);
    }
    int first = (int)CLAMP(ceil(low + 0.45), 0, cone->detector_rows);
    return (Span){first, (int)CLAMP(floor(high - 0.45) + 1, first, cone->detector_rows)};
}

static void sum_planes(const ConeProjector *self, const float *image, int tile) {
    const Operator *op = &self->op;
    size_t column = (size_t)(tile % self->tiles_across) * CONE_TILE,
           row = (size_t)(tile / self->tiles_across) * CONE_TILE, depth = self->optics.depth;
    size_t width = MIN(CONE_TILE, op->columns - column);
    for (size_t line = 0; line < MIN(CONE_TILE, op->rows - row); line++) {
        float *running = self->running + ((size_t)tile * CONE_TILE + line) * CONE_TILE * depth;
        cone_transpose(image + (row + line) * op->columns + column, op->planes, width, (size_t)op->rows * op->columns,
                       running + 1, depth);
        for (size_t plane = 1; plane < (size_t)op->planes; plane++)
            for (size_t i = 0; i < width; i++)
                running[i * depth + plane + 1] += running[i * depth + plane];
    }
}

static void forward(Operator *op, const float *image, float *data) {
    const ConeProjector *self = (ConeProjector *)op;
    const ConeKernels *kernels = SELECT_KERNELS(cone_kernels);
    size_t cells = self->optics.cells, stride = self->optics.stride, size = cells * self->optics.rows;
#pragma omp parallel num_threads(self->threads)
    {
#pragma omp for
        for (int tile = 0; tile < self->tile_count; tile++)
            sum_planes(self, image, tile);
#pragma omp for schedule(dynamic)
        for (int view = 0; view < self->view_count; view++) {
            float *columns = (float *)self->views[view].columns, *out = data + view * size;
            vector_fill(columns, 0, cells * stride);
            for (int tile = 0; tile < self->tile_count; tile++)
                kernels->forward(&self->optics, &self->views[view], tile % self->tiles_across * CONE_TILE,
                                 tile / self->tiles_across * CONE_TILE,
                                 self->running + (size_t)tile * CONE_COLUMNS * self->optics.depth, columns,
                                 self->work + omp_get_thread_num() * self->work_size);
            cone_transpose(columns, cells, self->optics.rows, stride, out, cells);
            for (size_t i = 0, first = self->rows[view].first * cells, end = self->rows[view].end * cells; i < size;
                 i++)
                out[i] = i >= first && i < end ? out[i] * self->lengths[i] : 0;
        }
    }
}

static void fill_tile(const void *context, int column, int row, float *sums) {
    const ConeProjector *self = context;
    SELECT_KERNELS(cone_kernels)->adjoint(&self->optics, self->views, self->view_count, column, row, sums);
}

/* Should memory run out, the image is NaN, which no result survives. */
static void adjoint(Operator *op, const float *data, float *image) {
    const ConeProjector *self = (ConeProjector *)op;
    size_t cells = self->optics.cells, rows = self->optics.rows, stride = self->optics.stride;
#pragma omp parallel for
    for (int view = 0; view < self->view_count; view++) {
        float *columns = (float *)self->views[view].columns;
        Span kept = self->rows[view];
        vector_fill(columns, 0, cells * stride);
        for (size_t first = 0; first < cells; first += CONE_TILE)
            for (size_t row = kept.first; row < rows; row++)
                for (size_t cell = first; cell < MIN(first + CONE_TILE, cells); cell++)
                    columns[cell * stride + row + 1] =
                        columns[cell * stride + row] +
                        (row < (size_t)kept.end
                             ? data[(view * rows + row) * cells + cell] * self->lengths[row * cells + cell]
                             : 0);
    }
    if (!cone_fill_tiles(&self->cone, self->work_size, fill_tile, self, image))
        vector_fill(image, NAN, operator_pixels(op));
}

static void normal(Operator *op, const float *image, float *out) {
    forward(op, image, ((ConeProjector *)op)->data);
    adjoint(op, ((ConeProjector *)op)->data, out);
}

static void set_preconditioner(Operator *op, const float *prior_variance, const float *noise_variance) {
    ct_preconditioner_set(&((ConeProjector *)op)->preconditioner, op, prior_variance, noise_variance);
}

static void precondition(Operator *op, float *data) {
    ct_preconditioner_apply(&((ConeProjector *)op)->preconditioner, op, data);
}

static bool solve(Operator *op, const Measurements *measured, const float *spread, int iterations, float *image) {
    for (int row = 0; row < op->planes * op->rows; row++)
        ct_clear_unmeasured(&((ConeProjector *)op)->cone.plane, row % op->rows, image + (size_t)row * op->columns);
    return solve_in_data_space(op, measured, spread, iterations, image);
}

Operator *cone_projector_create(const Cone *cone, Readouts views, double object_radius, Arena *arena) {
    static const OperatorMethods METHODS = {forward, adjoint, normal, solve, set_preconditioner, precondition, NULL};
    const CtGeometry *plane = &cone->plane;
    ConeProjector *self = NEW(arena, ConeProjector, 1);
    if (!self)
        return NULL;
    size_t size = (size_t)cone->detector_rows * plane->cells;
    *self = (ConeProjector){{&METHODS, plane->rows, plane->columns, 1, views.count * size, true, cone->planes,
                             (float)fmin(1, plane->pixel[0] / cone->thickness)},
                            *cone,
                            cone_optics(cone),
                            views.count,
                            omp_get_max_threads(),
                            .tiles_across = round_up(plane->columns, CONE_TILE) / CONE_TILE};
    size_t stack_size = (size_t)plane->cells * self->optics.stride;
    self->tile_count = self->tiles_across * round_up(plane->rows, CONE_TILE) / CONE_TILE;
    self->work_size = cone_work_size(&self->optics, 0);
    self->views = NEW(arena, ConeView, views.count);
    self->rows = NEW(arena, Span, views.count);
    self->lengths = cone_cosines(cone, arena);
    self->running = NEW(arena, float, (size_t)self->tile_count *CONE_COLUMNS * self->optics.depth);
    self->stack = NEW(arena, float, views.count *stack_size);
    self->data = NEW(arena, float, self->op.data_size);
    self->work = NEW(arena, float, self->threads * self->work_size);
    if (arena->failed)
        return NULL;
    for (size_t i = 0; i < size; i++)
        self->lengths[i] = 1 / (self->lengths[i] * (float)ct_length_unit(plane));
    double rows_in_use = 0,
           rows_a_plane = cone->thickness * plane->source_to_detector / plane->source_to_axis / cone->row_pitch;
    for (int view = 0; view < views.count; view++) {
        self->views[view] = cone_view(cone, &views.items[view]);
        self->views[view].columns = self->stack + view * stack_size;
        self->rows[view] = cone_rows_within(cone, &views.items[view], object_radius);
        rows_in_use += self->rows[view].end - self->rows[view].first;
    }
    double views_a_plane = fmin(views.count, 1 + rows_in_use / rows_a_plane / cone->planes);
    return ct_preconditioner_init(&self->preconditioner, plane, self->op.data_size, views_a_plane, arena) ? &self->op
                                                                                                          : NULL;
}
