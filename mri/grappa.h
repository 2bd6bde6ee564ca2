/* GRAPPA (Griswold et al. 2002), for any pattern of lines. It assumes no single map a coil, so it stays right where the
 * object folds over the field of view. */
#pragma once

#include "mri/centre.h"

/* `filled` gets every line within the bands. `noise` is that of one value of the calibration. */
bool grappa_fill(const Lines *lines, const Lines *calibration, float noise, Arena *arena, Lines *filled, Error *error);
