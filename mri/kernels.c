#include "mri/kernels.h"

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

const MriKernels THESE_KERNELS(mri_kernels) = {multiply, add_product, add_conjugate};
