#include "calibration/novelty.h"

#include <math.h>
#include <string.h>

#include "recon/linalg.h"
#include "recon/vectors.h"

static const double FLAG_LEVEL = 0.04, SHRINKAGE = 0.25;
static const double SMALLEST_DEVIATION = 0.02; /* descriptors are logarithms, and 2% is no difference */

/* The new scan takes part in the mean and the covariance like any other, so all the distances are exchangeable. */
double novelty_p_value(const Subject *subjects, int count, const double descriptors[DESCRIPTORS]) {
    SCRATCH(scratch);
    int total = count + 1;
    size_t size = (size_t)total * DESCRIPTORS;
    double *points = NEW(&scratch, double, size), covariance[DESCRIPTORS][DESCRIPTORS] = {0};
    if (!points)
        return NAN;
    for (int d = 0; d < DESCRIPTORS; d++) {
        double mean = 0, variance = 0;
        for (int i = 0; i < total; i++)
            mean += (points[i * DESCRIPTORS + d] = (i < count ? subjects[i].descriptors : descriptors)[d]) / total;
        for (size_t i = d; i < size; i += DESCRIPTORS) {
            points[i] -= mean;
            variance += points[i] * points[i] / total;
        }
        if (!isfinite(variance))
            return NAN;
        covariance[d][d] = SHRINKAGE * variance + SMALLEST_DEVIATION * SMALLEST_DEVIATION;
    }
    for (const double *point = points; point < points + size; point += DESCRIPTORS)
        for (int a = 0; a < DESCRIPTORS; a++)
            for (int b = 0; b < DESCRIPTORS; b++)
                covariance[a][b] += (1 - SHRINKAGE) * point[a] * point[b] / total;
    double *solved = arena_copy(&scratch, points, size, sizeof *points), own = 0;
    if (!solved || !matrix_solve_positive(DESCRIPTORS, covariance[0], total, solved))
        return NAN;
    int as_far = 0;
    for (int i = count; i >= 0; i--) {
        double distance = 0;
        for (int j = i * DESCRIPTORS; j < (i + 1) * DESCRIPTORS; j++)
            distance += points[j] * solved[j];
        own = i == count ? distance : own;
        as_far += distance >= own;
    }
    return (double)as_far / total;
}

bool novelty_is_flagged(double p_value, int count) { return !(p_value > MAX(FLAG_LEVEL, 1.0 / (count + 1)) + 1e-9); }
