/* The SENSE operator where the sampling ties a whole plane together: each x of a 3D scan, or a non-Cartesian slice.
 * Data are [planes][coils][points]; maps are [planes][rows][coils][columns], and are kept. Both live in the arena, and
 * are NULL when memory runs out. */
#pragma once

#include "mri/lines.h"
#include "mri/nufft.h"

Operator *plane_sense_of_lines(const Lines *lines, const Complex *maps, Arena *arena);

/* The lines' values in the operator's order. */
float *plane_sense_data(const Lines *lines, Arena *arena);

/* Its data are weighted as the transform's. `density` is the mean of the weights over the cells. */
Operator *plane_sense_of_points(const Nufft *nufft, const Convolution *normal, float density, const Complex *maps,
                                int coils, Arena *arena);
