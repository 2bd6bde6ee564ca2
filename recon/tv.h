/* Total-variation reconstruction. */
#pragma once

#include "recon/problem.h"

/* Minimises |Ax - y|^2 / (2 variance) + tv_weight * TV(x), over x >= 0 where the operator says so.
 * Returns the iterations that convergence took, or 0 when memory runs out. */
int tv_reconstruct(const Problem *problem, float *image);

enum { TV_MAX_ITERATIONS = 2000 };
