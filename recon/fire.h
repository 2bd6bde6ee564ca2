/* The parts of DDfire (Bendel et al. 2025) that stand alone. */
#pragma once

#include "recon/problem.h"
#include "recon/random.h"

/* Water-filling: gives each of `steps` levels, whose variances rise geometrically over `range`, so many evaluations
 * that its last one is no noisier than the `single`-th level. Returns the factor by which each lowers the variance. The
 * budget must be at least 2 * steps - single. */
double fire_schedule(int steps, int single, double range, int budget, int *evaluations);

/* From an estimate whose error is white with this variance, to one that the data have improved and whose error is white
 * again, with the same variance. It solves with perturbed data, which is exact for any operator. A `warmth` under 1
 * scales the perturbation down. */
bool fire_renoise(Operator *op, Measurements measured, float variance, float warmth, int iterations, Random random,
                  float *image);
