/* The fully sampled middle of k-space, and the smooth coil images that it gives. */
#pragma once

#include "mri/lines.h"

/* A rectangle of acquired lines about the centre; [0] is along y and [1] along z. Empty where the centre is missing. */
typedef struct {
    int first[2], size[2];
} Region;

Region centre_region(const Lines *lines);

/* Of one 2D image: a slice, or a plane of a slab, whose rows are partitions. */
typedef struct {
    int coils, samples, lines; /* its size, along the image's rows and columns */
    int rows, columns;         /* of the image */
    Complex *values;           /* [coils][lines][samples] */
    Complex *row_waves;        /* [rows][samples], and */
    Complex *column_waves;     /* [lines][columns]: inverse Fourier transforms under a triangular window */
} Centre;

/* Both fail when memory runs out. The first leaves the values zero; `bands` are along the rows and the columns. */
bool centre_init(Centre *centre, int coils, int rows, int columns, const Band bands[2], Arena *arena);
bool centre_find(const Lines *lines, Region region, int plane, Arena *arena, Centre *centre);

/* One row of the smooth images: out[coils][columns]. `work` holds coils * lines. */
void centre_image_row(const Centre *centre, int row, Complex *work, Complex *out);

/* shading[rows][columns]: how much brighter the coils' root sum of squares is after `matrix` mixes them. */
bool centre_shading(const Centre *centre, const Complex *matrix, float *shading);
