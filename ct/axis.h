/* Finds the column onto which the rotation axis projects. */
#pragma once

#include "ct/geometry.h"

/* From sinogram[views][cells]; the geometry's own centre is ignored. `mismatch` is what remains between opposite rays,
 * as a share of their variation: near 0 for a sure answer, and 1 or more for none. False when memory runs out. */
bool ct_find_axis(const CtGeometry *geometry, const float *angles, int views, const float *sinogram, double *centre,
                  double *mismatch);
