/* Linear operators from a real image to a real image. `size` is columns and rows; beyond it, the edge is continued. All
 * live in the arena, and are NULL when memory runs out. */
#pragma once

#include "recon/arena.h"
#include "recon/operator.h"

/* Over blocks of factor x factor pixels, one value for each. */
Operator *filter_average(const int size[2], int factor, Arena *arena);

Operator *filter_gaussian(const int size[2], double deviation, Arena *arena);

/* Along a line at this angle from the rows, towards higher rows. */
Operator *filter_motion(const int size[2], double length, double angle, Arena *arena);

/* Zeroes a box: its first column and row, its width and height. */
Operator *filter_hole(const int size[2], const int box[4], Arena *arena);
