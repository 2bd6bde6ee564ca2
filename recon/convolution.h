/* Filters a complex image in the Fourier domain, on a grid that may be larger than the image. Both a sampling mask and
 * a non-uniform transform's normal operator are such filters. */
#pragma once

#include "recon/arena.h"
#include "recon/fft.h"

typedef struct {
    int rows, columns;               /* of the image */
    int padded_rows, padded_columns; /* of the grid */
    const Fft *down, *across;
    float *response; /* [padded_columns][padded_rows], in FFT order */
} Convolution;

/* The response starts as zero. False when memory runs out. */
bool convolution_init(Convolution *self, int rows, int columns, int padded_rows, int padded_columns, Arena *arena);

/* At frequencies counted from the centre, length / 2. */
void convolution_set(Convolution *self, int row, int column, float response);

/* Of complex numbers. */
size_t convolution_work_size(const Convolution *self);

/* In place, on the calling thread. `work` is aligned. */
void convolution_apply(const Convolution *self, Complex *image, Complex *work);
