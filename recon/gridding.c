#include "recon/gridding.h"

#include <math.h>

double gridding_kernel(double shape, double distance) {
    double x = shape * sqrt(1 - pow(2 * distance / GRID_TAPS, 2)), sum = 1, term = 1;
    for (int k = 1; k < 30; k++) /* the Bessel function I0 */
        sum += term *= x * x / (4.0 * k * k);
    return sum;
}

double gridding_taper(double shape, double frequency) {
    double root = sqrt(shape * shape - pow(M_PI * GRID_TAPS * frequency, 2));
    return GRID_TAPS * sinh(root) / root;
}
