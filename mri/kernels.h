/* Element-wise work on complex samples, compiled for each vector path. */
#pragma once

#include "recon/cpu.h"
#include "recon/fft.h"

typedef void ComplexProduct(Complex *restrict out, const Complex *restrict a, const Complex *restrict b, int count);

typedef struct {
    ComplexProduct *multiply;      /* out = a b */
    ComplexProduct *add_product;   /* out += a b */
    ComplexProduct *add_conjugate; /* out += conj(a) b */

    /* out += |a|^2 */
    void (*add_power)(float *restrict out, const Complex *restrict a, int count);

    /* Gives the largest magnitude, which is not finite if any is not. */
    float (*copy)(float *restrict out, const float *restrict in, size_t count);
} MriKernels;

DECLARE_KERNELS(MriKernels, mri_kernels);
