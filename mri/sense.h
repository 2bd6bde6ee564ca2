/* The SENSE operator for Cartesian lines. The readout is fully sampled and already transformed, so every image row,
 * which runs along the phase direction, is a small problem of its own. Data are [rows][coils][lines]. */
#pragma once

#include "mri/lines.h"

/* Keeps `maps`, which are [rows][coils][columns], and lives in the arena. NULL when memory runs out. */
Operator *sense_create(const Lines *lines, const Complex *maps, Arena *arena);

/* The lines' values in the operator's order and phase. */
float *sense_data(const Lines *lines, Arena *arena);
