#include "ct/device_loops.h"
#include "ct/projector_tables.h"
#include "recon/solvers.h"
#include "recon/vectors.h"

typedef struct {
    Operator op;
    DeviceTables tables;
    float *spare; /* data */
    CtPreconditioner preconditioner;
} DeviceProjector;

static void forward(Operator *op, const float *image, float *data) {
    DeviceTables t = ((DeviceProjector *)op)->tables;
    MAP(running_sum_loop, 2, MAX(op->rows, op->columns), t, image);
    MAP(project_loop, t.view_count, t.cells, t);
    MAP(sharpen_loop, t.view_count, t.cells, t, t.sinogram, data);
}

static void adjoint(Operator *op, const float *data, float *image) {
    DeviceTables t = ((DeviceProjector *)op)->tables;
    MAP(sharpen_loop, t.view_count, t.cells, t, data, t.sinogram);
    MAP(tabulate_loop, 1, t.view_count, t);
    MAP(back_project_loop, op->rows, op->columns, t, image);
}

static void normal(Operator *op, const float *image, float *out) {
    forward(op, image, ((DeviceProjector *)op)->spare);
    adjoint(op, ((DeviceProjector *)op)->spare, out);
}

static void set_preconditioner(Operator *op, const float *prior_variance, const float *noise_variance) {
    ct_preconditioner_set(&((DeviceProjector *)op)->preconditioner, op, prior_variance, noise_variance);
}

static void precondition(Operator *op, float *data) {
    ct_preconditioner_apply(&((DeviceProjector *)op)->preconditioner, op, data);
}

static bool solve(Operator *op, const Measurements *measured, const float *spread, int iterations, float *image) {
    MAP(clear_loop, op->rows, op->columns, ((DeviceProjector *)op)->tables, image);
    return solve_in_data_space(op, measured, spread, iterations, image);
}

Operator *ct_projector_to_device(const Operator *op, Arena *arena) {
    static const OperatorMethods METHODS = {forward, adjoint, normal, solve, set_preconditioner, precondition, NULL};
    const Projector *host = (const Projector *)op;
    size_t count = host->view_count, stride = host->padded_rays;
    DeviceProjector *self = NEW(arena, DeviceProjector, 1);
    DeviceView *views = NEW(arena, DeviceView, count);
    if (!self || !views)
        return NULL;
    for (size_t i = 0; i < count; i++) {
        const View *view = &host->views[i];
        views[i] = (DeviceView){host->gathered[view->axis][view->slot], view->axis, view->shear, view->sharpening};
    }
    *self = (DeviceProjector){*op,
                              {array_from(arena, views, count * sizeof *views),
                               array_from(arena, host->views->rays, 2 * count * stride * sizeof(float)),
                               .tables = array_new(arena, 2 * count * (host->geometry.cells + 2)),
                               .sinogram = array_new(arena, op->data_size), .stride = stride,
                               .view_count = host->view_count, .cells = host->geometry.cells,
                               .size = {op->columns, op->rows}, .beam = host->geometry.beam},
                              .spare = array_new(arena, op->data_size)};
    self->op.methods = &METHODS;
    for (int axis = 0; axis < 2; axis++) {
        self->tables.spans[axis] = array_from(arena, host->spans[axis], self->tables.size[!axis] * sizeof(Span));
        self->tables.running[axis] = array_new(arena, (size_t)(op->rows + 1) * (op->columns + 1));
    }
    return ct_preconditioner_init(&self->preconditioner, &host->geometry, op->data_size, host->view_count, arena)
               ? &self->op
               : NULL;
}
