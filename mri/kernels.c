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

const MriKernels THESE_KERNELS(mri_kernels) = {multiply, add_product, add_conjugate, add_power, copy};
