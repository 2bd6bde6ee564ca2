#include "mri/kernels.h"

#include <stdint.h>
#include <string.h>

static void multiply(Complex *restrict out, const Complex *restrict a, const Complex *restrict b, int count) {
    for (int i = 0; i < count; i++)
        out[i] = a[i] * b[i];
}

static void add_product(Complex *restrict out, const Complex *restrict a, const Complex *restrict b, int count) {
    for (int i = 0; i < count; i++)
        out[i] += a[i] * b[i];
}

static void add_conjugate(Complex *restrict out, const Complex *restrict a, const Complex *restrict b, int count) {
    for (int i = 0; i < count; i++)
        out[i] += conjf(a[i]) * b[i];
}

static void add_power(float *restrict out, const Complex *restrict a, int count) {
    for (int i = 0; i < count; i++)
        out[i] += crealf(a[i]) * crealf(a[i]) + cimagf(a[i]) * cimagf(a[i]);
}

/* As integers, magnitudes keep their order, and NaN lies above infinity. */
static float copy(float *restrict out, const float *restrict in, size_t count) {
    int32_t largest = 0;
    for (size_t i = 0; i < count; i++) {
        int32_t bits;
        memcpy(&bits, in + i, sizeof bits);
        out[i] = in[i];
        largest = (bits & INT32_MAX) > largest ? bits & INT32_MAX : largest;
    }
    float peak;
    memcpy(&peak, &largest, sizeof peak);
    return peak;
}

/* One row of a point's cells. */
typedef float Taps __attribute__((vector_size(2 * GRID_TAPS * sizeof(float)), aligned(4), may_alias));

#define ACROSS(w) ((Taps){(w)[0], (w)[0], (w)[1], (w)[1], (w)[2], (w)[2], (w)[3], (w)[3]})

static void spread(const GridPoint *points, int count, const Complex *values, Complex *grid, size_t pitch) {
    for (const GridPoint *point = points; point < points + count; point++) {
        float re = point->gain * crealf(*values), im = point->gain * cimagf(*values++);
        Taps row = ACROSS(point->across) * (Taps){re, im, re, im, re, im, re, im};
        for (int tap = 0; tap < GRID_TAPS; tap++)
            *(Taps *)(grid + point->cell + tap * pitch) += point->down[tap] * row;
    }
}

static void sample(const GridPoint *points, int count, const Complex *grid, size_t pitch, Complex *values) {
    for (const GridPoint *point = points; point < points + count; point++) {
        Taps row = {0};
        for (int tap = 0; tap < GRID_TAPS; tap++)
            row += point->down[tap] * *(const Taps *)(grid + point->cell + tap * pitch);
        row *= ACROSS(point->across);
        *values++ = point->gain *
                    __builtin_complex((row[0] + row[2]) + (row[4] + row[6]), (row[1] + row[3]) + (row[5] + row[7]));
    }
}

const MriKernels THESE_KERNELS(mri_kernels) = {multiply, add_product, add_conjugate, add_power, copy, spread, sample};
