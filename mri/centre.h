/* The fully sampled middle of k-space, and the smooth coil images that it gives. */
#pragma once

#include "mri/lines.h"

typedef struct {
    int coils, samples, lines; /* its size */
    int rows, columns;         /* of the image: the readout, then the phase direction */
    Complex *values;           /* [coils][lines][samples] */
    Complex *row_waves;        /* [rows][samples], and */
    Complex *column_waves;     /* [lines][columns]: inverse Fourier transforms under a triangular window */
} Centre;

/* `lines` is 0 where the central line is missing. False when memory runs out. */
bool centre_find(const Lines *lines, Arena *arena, Centre *centre);

/* One row of the smooth images: out[coils][columns]. `work` holds coils * lines. */
void centre_image_row(const Centre *centre, int row, Complex *work, Complex *out);

/* shading[rows][columns]: how much brighter the coils' root sum of squares is after `matrix` mixes them. */
bool centre_shading(const Centre *centre, const Complex *matrix, float *shading);
