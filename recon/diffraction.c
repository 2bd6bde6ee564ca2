#include "recon/diffraction.h"

#include <math.h>
#include <string.h>

#include "recon/fft.h"
#include "recon/random.h"
#include "recon/vectors.h"

enum { STARTS = 8, TRIAL_ITERATIONS = 50, HIO_ITERATIONS = 1000, ERROR_REDUCTIONS = 20, CODED_ITERATIONS = 100 };
static const float FEEDBACK = 0.9F;

typedef struct {
    Operator op;
    int rows, columns, layers; /* of the field */
    const Fft *down, *across;
    Complex *phases; /* [layers][pixels]; NULL for the padded transform */
    Complex *field;
} Diffraction;

static void transform(const Diffraction *self, Complex *field, bool inverse) {
    fft_axis(self->across, field, (size_t)self->layers * self->rows, 1, 1, inverse);
    fft_axis(self->down, field, self->layers, self->columns, self->columns, inverse);
}

/* Of a pixel in the field's first layer. */
static size_t place(const Diffraction *self, size_t pixel) {
    return pixel / self->op.columns * self->columns + pixel % self->op.columns;
}

static void embed(const Diffraction *self, const float *image, Complex *field) {
    size_t pixels = operator_pixels(&self->op);
    vector_fill((float *)field, 0, self->op.data_size);
    for (size_t i = 0; i < self->layers * pixels; i++)
        field[self->phases ? i : place(self, i)] = self->phases ? self->phases[i] * image[i % pixels] : image[i];
}

static void extract(const Diffraction *self, const Complex *field, float *image) {
    size_t pixels = operator_pixels(&self->op);
    vector_fill(image, 0, pixels);
    for (size_t i = 0; i < self->layers * pixels; i++)
        image[i % pixels] += crealf(self->phases ? conjf(self->phases[i]) * field[i] : field[place(self, i)]);
}

static void forward(Operator *op, const float *image, float *data) {
    embed((Diffraction *)op, image, (Complex *)data);
    transform((Diffraction *)op, (Complex *)data, false);
}

static void adjoint(Operator *op, const float *data, float *image) {
    const Diffraction *self = (Diffraction *)op;
    transform(self, memcpy(self->field, data, op->data_size * sizeof *data), true);
    extract(self, self->field, image);
}

static void normal(Operator *op, const float *image, float *out) {
    memmove(out, image, operator_pixels(op) * sizeof *out);
}

/* All data have one variance, so this is a weighted mean. */
static bool solve(Operator *op, const Measurements *measured, const float *spread, int iterations, float *image) {
    (void)iterations;
    SCRATCH(scratch);
    float *seen = NEW(&scratch, float, operator_pixels(op));
    if (seen)
        adjoint(op, measured->data, seen);
    for (size_t i = 0; seen && i < operator_pixels(op); i++)
        image[i] += (seen[i] - image[i]) / (1 + *measured->variance / (spread[i] * spread[i]));
    return seen;
}

Operator *diffraction_create(int rows, int columns, int patterns, Arena *arena) {
    static const OperatorMethods METHODS = {forward, adjoint, normal, solve, NULL, NULL, NULL};
    int padding = patterns ? 1 : 2;
    Diffraction self = {.rows = padding * rows,
                        padding * columns,
                        MAX(patterns, 1),
                        fft_plan(padding * rows),
                        fft_plan(padding * columns)};
    size_t count = (size_t)self.layers * self.rows * self.columns;
    self.op = (Operator){&METHODS, rows, columns, 1, 2 * count, true, .planes = 1};
    self.field = NEW(arena, Complex, count);
    self.phases = patterns ? NEW(arena, Complex, count) : NULL;
    Random random = {0};
    for (size_t i = 0; self.phases && i < count; i++)
        self.phases[i] = fft_wave((int)random_uniform(&random, 0, 4), 1, 4) / sqrtf((float)patterns);
    return arena->failed || !self.down || !self.across ? NULL : arena_copy(arena, &self, 1, sizeof self);
}

/* Gives the field the measured magnitudes, and returns the sum of the squared changes. */
static double impose(const Diffraction *self, const float *magnitudes, Complex *field) {
    double misfit = 0;
    transform(self, field, false);
    for (size_t i = 0; i < self->op.data_size / 2; i++) {
        float length = sqrtf(crealf(field[i] * conjf(field[i])));
        misfit += (length - magnitudes[i]) * (length - magnitudes[i]);
        field[i] = length > 0 ? field[i] * (magnitudes[i] / length) : magnitudes[i];
    }
    transform(self, field, true);
    return misfit;
}

/* Error reduction: the nearest admissible image, over and over. Returns the last misfit. */
static double reduce_error(const Diffraction *self, const float *magnitudes, int iterations, float *image) {
    double misfit = 0;
    for (int iteration = 0; iteration < iterations; iteration++) {
        embed(self, image, self->field);
        misfit = impose(self, magnitudes, self->field);
        extract(self, self->field, image);
        for (size_t i = 0; i < operator_pixels(&self->op); i++)
            image[i] = MAX(image[i], 0);
    }
    return misfit;
}

/* `input` is the real field; `image` gets what it now stands for. */
static double run_hio(const Diffraction *self, const float *magnitudes, int iterations, float *input, float *image) {
    size_t columns = self->columns;
    for (int iteration = 0; iteration < iterations; iteration++) {
        for (size_t i = 0; i < self->rows * columns; i++)
            self->field[i] = input[i];
        impose(self, magnitudes, self->field);
        for (size_t row = 0, i = 0; row < (size_t)self->rows; row++)
            for (size_t column = 0; column < columns; column++, i++) {
                float output = crealf(self->field[i]);
                input[i] = output >= 0 && 2 * row < (size_t)self->rows && 2 * column < columns
                               ? output
                               : input[i] - FEEDBACK * output;
            }
    }
    extract(self, self->field, image);
    return reduce_error(self, magnitudes, iterations > TRIAL_ITERATIONS ? ERROR_REDUCTIONS : 2, image);
}

bool diffraction_retrieve(Operator *op, const float *magnitudes, float *image) {
    SCRATCH(scratch);
    const Diffraction *self = (Diffraction *)op;
    size_t count = op->data_size / 2;
    if (self->phases) { /* coded patterns leave no twin images to escape from */
        vector_fill(image, 0.5F, operator_pixels(op));
        reduce_error(self, magnitudes, CODED_ITERATIONS, image);
        return true;
    }
    float *input = NEW(&scratch, float, count), *best = NEW(&scratch, float, count);
    double least = INFINITY;
    for (int start = 0; start < STARTS && !scratch.failed; start++) {
        vector_fill(input, 0, count);
        random_add_noise((Random){start}, 1, input, count);
        double misfit = run_hio(self, magnitudes, TRIAL_ITERATIONS, input, image);
        if (misfit < least)
            memcpy(best, input, count * sizeof *input);
        least = fmin(least, misfit);
    }
    if (!scratch.failed)
        run_hio(self, magnitudes, HIO_ITERATIONS, best, image);
    return !scratch.failed;
}
