/* The inner loop of Fourier back-projection, compiled for each vector path. */
#pragma once

#include "recon/cpu.h"
#include "recon/fft.h"
#include "recon/gridding.h"

enum { TAP_STEPS = 128 };

/* Half of the images' spectra: cells[line][place][depth], with a line for each frequency along x. */
typedef struct {
    Complex *cells;
    size_t line_size, depth; /* the depth is 1 or CT_STACK */
    float centre[2];         /* the line and the place of frequency zero */
    const float *responses;  /* [frequency][CT_STACK][2] of the slices' filters; a lone slice's fills them all */
    size_t spectrum_size;    /* from one slice's spectrum of a view to the next slice's */
    int length;              /* of those spectra */
    float taps[TAP_STEPS + 1][GRID_TAPS]; /* of a point that lies so many steps past its second cell */
} FourierGrid;

/* A view's spectrum lies on a ray from the grid's centre. */
typedef struct {
    float step[2]; /* in lines and places, from one frequency to the next */
    float turn;    /* and the change of its phase, in radians */
    float weight;
    float side; /* -1 where the ray would leave the half plane, so that its mirror image is used; otherwise 1 */
} FourierRay;

typedef struct {
    /* Adds the frequencies [first, end) of two views, which went through one FFT as its real and imaginary parts. */
    void (*spread)(const FourierGrid *grid, const FourierRay rays[2], const Complex *spectra, int first, int end);
} FourierKernels;

DECLARE_KERNELS(FourierKernels, fourier_kernels);
