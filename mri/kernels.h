/* Element-wise work on complex samples, compiled for each vector path. */
#pragma once

#include "recon/cpu.h"
#include "recon/fft.h"
#include "recon/gridding.h"

typedef void ComplexProduct(Complex *restrict out, const Complex *restrict a, const Complex *restrict b, int count);

/* A point of k-space between the cells of a grid. */
typedef struct {
    float down[GRID_TAPS], across[GRID_TAPS];
    int cell; /* the first that it reaches */
    float gain;
} GridPoint;

typedef struct {
    ComplexProduct *multiply;      /* out = a b */
    ComplexProduct *add_product;   /* out += a b */
    ComplexProduct *add_conjugate; /* out += conj(a) b */

    /* out += |a|^2 */
    void (*add_power)(float *restrict out, const Complex *restrict a, int count);

    /* Gives the largest magnitude, which is not finite if any is not. */
    float (*copy)(float *restrict out, const float *restrict in, size_t count);

    /* From points onto a grid with this row length, and its adjoint. */
    void (*spread)(const GridPoint *points, int count, const Complex *values, Complex *grid, size_t pitch);
    void (*sample)(const GridPoint *points, int count, const Complex *grid, size_t pitch, Complex *values);
} MriKernels;

DECLARE_KERNELS(MriKernels, mri_kernels);
