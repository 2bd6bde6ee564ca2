#include "recon/likelihood.h"

#include <math.h>

#include "recon/vectors.h"

static const double MOST_KEPT = 0.99; /* of the belief's variance: a measurement always says something */
static const double LEAST_SLOPE = 0.02;
enum { NEWTON_STEPS = 6 };

typedef struct {
    double mean, variance;
} Gaussian;

static Gaussian divide(Gaussian posterior, Gaussian belief) {
    posterior.variance = CLAMP(posterior.variance, 1e-8 * belief.variance, MOST_KEPT * belief.variance);
    double variance = 1 / (1 / posterior.variance - 1 / belief.variance);
    return (Gaussian){variance * (posterior.mean / posterior.variance - belief.mean / belief.variance), variance};
}

/* Laplace's method, on the line integral. Zero counts need no special case. */
static Gaussian from_counts(double counts, double flux, Gaussian belief) {
    double z = fmin(belief.mean, log(flux / fmax(counts, 0.5))), expected;
    z = fmax(z, log(flux / (counts + 1 + fabs(belief.mean - log(flux / (counts + 1))) / belief.variance)));
    for (int i = 0; i < NEWTON_STEPS; i++) {
        expected = flux * exp(-z);
        z += (expected - counts - (z - belief.mean) / belief.variance) / (expected + 1 / belief.variance);
    }
    expected = fmax(flux * exp(-z), 1e-3);
    return (Gaussian){z + 1 - counts / expected, 1 / expected};
}

/* The moments of a truncated Gaussian. Far outside the bin they are those of an exponential at its edge. */
static Gaussian within_bin(double low, double high, Gaussian belief) {
    double deviation = sqrt(belief.variance), side = belief.mean > (low + high) / 2 ? -1 : 1;
    double a = fmin(side * (low - belief.mean), side * (high - belief.mean)) / deviation,
           b = a + (high - low) / deviation;
    if (a > 20)
        return (Gaussian){belief.mean + side * deviation * (a + 1 / a), belief.variance / (a * a)};
    double mass = sqrt(M_PI / 2) * (erfc(a / M_SQRT2) - erfc(b / M_SQRT2)), near = exp(-a * a / 2) / mass,
           far = exp(-b * b / 2) / mass;
    return (Gaussian){belief.mean + side * deviation * (near - far),
                      belief.variance * (1 + a * near - b * far - (near - far) * (near - far))};
}

static Gaussian linearise_one(const Likelihood *self, size_t i, Gaussian belief) {
    double observed = self->observed[i], scale = self->scale, noise = (double)self->noise * self->noise;
    if (self->flux) {
        Gaussian integral =
            from_counts(observed, self->flux[i], (Gaussian){scale * belief.mean, scale * scale * belief.variance});
        return (Gaussian){integral.mean / scale, pow(sqrt(integral.variance) / scale + self->noise, 2)};
    }
    if (self->kind == LIKELIHOOD_QUANTISED) {
        belief.variance += noise;
        Gaussian unrounded = divide(within_bin(observed - scale / 2, observed + scale / 2, belief), belief);
        return (Gaussian){unrounded.mean, unrounded.variance + noise};
    }
    double level = tanh(belief.mean / scale), slope = fmax(1 - level * level, LEAST_SLOPE);
    return (Gaussian){belief.mean + (observed - scale * level) / slope, noise / (slope * slope)};
}

/* Shastri and Schniter's approximation. One variance serves all, from the entries where it is trustworthy. */
static void linearise_magnitudes(const Likelihood *self, double belief_variance, size_t size, float *data,
                                 float *variance) {
    double noise = (double)self->noise * self->noise, share = belief_variance / (belief_variance + noise), total = 0,
           count = 1e-9;
    for (size_t i = 0; i < size; i += 2) {
        double length = hypotf(data[i], data[i + 1]) + 1e-12, observed = self->observed[i / 2];
        variance[i] = variance[i + 1] = (float)(share * observed / length + 1 - share);
        total += length > observed / 2 ? (share * noise + belief_variance * variance[i]) / 2 : 0;
        count += length > observed / 2;
    }
    for (size_t i = 0; i < size; i++) {
        Gaussian plain = divide((Gaussian){variance[i] * data[i], total ? total / count : belief_variance / 2},
                                (Gaussian){data[i], belief_variance});
        data[i] = (float)plain.mean;
        variance[i] = (float)plain.variance;
    }
}

void likelihood_linearise(const Likelihood *self, float belief_variance, const Measurements *plain, size_t size,
                          float *data, float *variance) {
    if (self->kind == LIKELIHOOD_MAGNITUDE) {
        linearise_magnitudes(self, belief_variance, size, data, variance);
        return;
    }
#pragma omp parallel for
    for (size_t i = 0; i < size; i++) {
        Gaussian one = self->flux && self->flux[i] == 0 ? (Gaussian){plain->data[i], plain->variance[i]}
                                                        : linearise_one(self, i, (Gaussian){data[i], belief_variance});
        data[i] = (float)one.mean;
        variance[i] = (float)one.variance;
    }
}

void likelihood_misfit(const Likelihood *self, size_t size, float *values) {
    for (size_t i = 0; i < size; i++)
        values[i] = self->kind == LIKELIHOOD_SATURATED
                        ? self->scale * tanhf(values[i] / self->scale) - self->observed[i]
                    : i % 2 ? 0
                            : hypotf(values[i], values[i + 1]) - self->observed[i / 2];
}
