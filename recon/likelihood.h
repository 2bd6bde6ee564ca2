/* Measurements that are not z = Ax plus Gaussian noise. Expectation propagation turns them into ones that are: it finds
 * the mean and variance of z under a Gaussian belief, and divides that belief out again. */
#pragma once

#include "recon/operator.h"

typedef enum {
    LIKELIHOOD_GAUSSIAN,
    LIKELIHOOD_POISSON,
    LIKELIHOOD_QUANTISED,
    LIKELIHOOD_SATURATED,
    LIKELIHOOD_MAGNITUDE
} LikelihoodKind;

typedef struct {
    LikelihoodKind kind;
    /* Poisson: counts, whose mean is flux * exp(-scale z), where the flux is not 0. Quantised: z rounded to steps of
     * `scale`. Saturated: scale tanh(z / scale). Magnitude: |z| of each complex pair, one for two entries. */
    const float *observed, *flux;
    float scale;
    float noise;     /* Gaussian, besides */
    float row_power; /* the mean square of Ax, for white x of variance 1 */
} Likelihood;

/* For the others, the problem's own measurements are a fair stand-in. */
static inline bool likelihood_is_nonlinear(const Likelihood *self) { return self->kind >= LIKELIHOOD_SATURATED; }

/* `data` holds the belief's means on entry. Entries that the likelihood does not cover get the `plain` ones. */
void likelihood_linearise(const Likelihood *self, float belief_variance, const Measurements *plain, size_t size,
                          float *data, float *variance);

/* What would be observed of these z without noise, less what was; in place. */
void likelihood_misfit(const Likelihood *self, size_t size, float *values);
