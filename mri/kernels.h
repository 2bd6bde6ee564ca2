/* Element-wise complex products, compiled for each vector path. */
#pragma once

#include "recon/cpu.h"
#include "recon/fft.h"

typedef void ComplexProduct(Complex *restrict out, const Complex *restrict a, const Complex *restrict b, int count);

typedef struct {
    ComplexProduct *multiply;      /* out = a b */
    ComplexProduct *add_product;   /* out += a b */
    ComplexProduct *add_conjugate; /* out += conj(a) b */
} MriKernels;

DECLARE_KERNELS(MriKernels, mri_kernels);
