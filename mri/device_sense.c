#include "mri/device_sense.h"

#include "mri/device_loops.h"
#include "recon/solvers.h"
#include "recon/vectors.h"

typedef struct {
    Operator op;
    size_t coils, lines;
    const float *maps;
    const int *slots;
    float *spectra, *misfit, *work;
} DeviceSense;

/* From `image`, or else from `data`; to `out`, or else to `data`. */
static void apply(const DeviceSense *self, const float *image, float *data, float *out) {
    size_t rows = self->op.rows * self->coils, columns = self->op.columns;
    if (image) {
        MAP(expand_loop, rows, columns, self->spectra, self->maps, image, self->coils, columns);
        current_device->transform(self->spectra, rows, (int)columns, false);
    }
    MAP(sample_loop, rows, columns, self->spectra, data, self->slots, self->lines, columns,
        1 / (data ? sqrtf((float)columns) : (float)columns), !image);
    if (out) {
        current_device->transform(self->spectra, rows, (int)columns, true);
        MAP(reduce_loop, self->op.rows, columns, out, self->maps, self->spectra, self->coils, columns);
    }
}

static void forward(Operator *op, const float *image, float *data) { apply((DeviceSense *)op, image, data, NULL); }
static void adjoint(Operator *op, const float *data, float *image) {
    apply((DeviceSense *)op, NULL, (float *)data, image);
}
static void normal(Operator *op, const float *image, float *out) { apply((DeviceSense *)op, image, NULL, out); }
static void normal_of_rows(void *op, const float *image, float *out) { normal(op, image, out); }

static bool solve(Operator *op, const Measurements *measured, const float *spread, int iterations, float *image) {
    const DeviceSense *self = (DeviceSense *)op;
    forward(op, image, self->misfit);
    vector_add_scaled(self->misfit, measured->data, -1, self->misfit, op->data_size);
    adjoint(op, self->misfit, self->work);
    solve_in_image_space(
        &(ImagePart){operator_pixels(op), (float)self->lines / (float)op->columns, op, normal_of_rows, op->rows},
        measured->noise, spread, iterations, self->work, image, self->work + operator_image_size(op));
    return true;
}

Operator *device_sense_create(const Operator *host, const Complex *maps, int coils, const int *indices, int lines,
                              Arena *arena) {
    static const OperatorMethods METHODS = {forward, adjoint, normal, solve, NULL, NULL, NULL};
    DeviceSense *self = NEW(arena, DeviceSense, 1);
    int *slots = NEW(arena, int, host->columns);
    if (!self || !slots)
        return NULL;
    for (int i = 0; i < host->columns; i++)
        slots[i] = -1;
    for (int line = 0; line < lines; line++)
        slots[indices[line]] = line;
    size_t size = operator_image_size(host);
    *self = (DeviceSense){*host,
                          coils,
                          lines,
                          array_from(arena, maps, coils * size * sizeof(float)),
                          array_from(arena, slots, host->columns * sizeof *slots),
                          array_new(arena, coils * size),
                          array_new(arena, host->data_size),
                          array_new(arena, (1 + IMAGE_SOLVER_ARRAYS) * size)};
    self->op.methods = &METHODS;
    return arena->failed ? NULL : &self->op;
}
