/* A 2D Fourier transform to points anywhere in k-space, by gridding: a Kaiser-Bessel kernel of four taps on a grid
 * twice as fine. Its error is about 0.1%. It is scaled as the unitary FFT, and centred on size / 2. */
#pragma once

#include "mri/kernels.h"
#include "recon/convolution.h"

typedef struct {
    int rows, columns, count;
    const Fft *down, *across;
    GridPoint *points;
    float *row_gains, *column_gains; /* undo the kernel's taper */
    float *weights;                  /* [count]: the area that each point stands for, in cells; 0 beyond the grid */
} Nufft;

/* `places` are [count][2], in cycles over the image along its rows and its columns. False when memory runs out. */
bool nufft_plan(Nufft *self, int rows, int columns, const float *places, int count, Arena *arena);

/* Replaces the weights, which are 1 at first, by the density compensation (Pipe and Menon 1999). */
bool nufft_compensate(Nufft *self);

/* The normal operator of the weighted transform, as a convolution. */
bool nufft_toeplitz(const Nufft *self, const float *places, Arena *arena, Convolution *normal);

/* Of complex numbers. */
static inline size_t nufft_work_size(const Nufft *self) { return (size_t)fft_stride(4 * self->rows * self->columns); }

/* Of sqrt(weights) times the transform, on the calling thread. */
void nufft_forward(const Nufft *self, const Complex *image, Complex *data, Complex *work);
void nufft_adjoint(const Nufft *self, const Complex *data, Complex *image, Complex *work);
