/* Detector pixels that err in every view, and so draw rings. */
#pragma once

#include <stdbool.h>

/* From sinogram[views][cells] of one detector row. Adds to `is_dead` the pixels that are far off, and gives the small
 * offsets of the others. False when memory runs out. */
bool stripes_find(float *sinogram, int views, int cells, double centre, bool *is_dead, float *offsets);

/* Interpolates over the dead pixels of one view. */
void stripes_mend(const bool *is_dead, int cells, float *values);
