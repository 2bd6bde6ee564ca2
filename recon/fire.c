/* DDfire: DDIM whose every step is FIRE, which denoises, fits the data, and renoises so that the error is white again.
 */
#include "recon/fire.h"

#include <math.h>

#include "recon/denoiser.h"
#include "recon/sampler_loops.h"
#include "recon/vectors.h"

/* Chosen on `pool`. */
static const float LAST_LEVEL = 0.007F, LEAST_RANGE = 15;
static const float STEP_SHARE = 0.15F, SINGLE_SHARE = 0.4F, ETA = 1.5F;
static const float NOISE_SHARE = 0.85F, RESIDUAL_GAIN = 5, LEAST_ERROR = 0.3F;
enum { SOLVER_ITERATIONS = 6 };

static int fill(int steps, int single, double range, double log_factor, int *evaluations) {
    int total = 0;
    for (int k = 0; k < steps; k++) {
        double excess = MAX(0, k + 1 - single) * log(range) / MAX(1, steps - 1);
        total += evaluations[k] = (int)fmin(ceil(1 + excess / log_factor - 1e-5), MAX_EVALUATIONS);
    }
    return total;
}

double fire_schedule(int steps, int single, double range, int budget, int *evaluations) {
    double low = 1e-3, high = log(range) + 1;
    for (int i = 0; i < 50; i++)
        *(fill(steps, single, range, (low + high) / 2, evaluations) > budget ? &low : &high) = (low + high) / 2;
    fill(steps, single, range, high, evaluations);
    return exp(high);
}

static float even_variance(const Operator *op, const Measurements *measured) {
    return measured->noise * measured->noise / (float)op->channels;
}

/* Solving from (image - u) and adding u back is solving with y + A u, without the product. */
bool fire_renoise(Operator *op, Measurements measured, float variance, float warmth, int iterations, Random random,
                  float *image) {
    SCRATCH(scratch);
    size_t size = operator_image_size(op);
    float *offset = array_new(&scratch, size), *data = array_new(&scratch, op->data_size);
    if (scratch.failed)
        return false;
    random_add_noise(random_split(random, 0), warmth * sqrtf(variance), offset, size);
    random_add_noise(random_split(random, 1), warmth, data, op->data_size);
    MAP(perturb_loop, 1, op->data_size, data, measured.data, measured.variance, even_variance(op, &measured));
    measured.data = data;
    vector_add_scaled(image, image, -1, offset, size);
    bool solved = operator_solve(op, &measured, sqrtf(variance * (float)op->channels), iterations, image);
    vector_add_scaled(image, image, 1, offset, size);
    return solved;
}

static double weighted_power(const Operator *op, const Measurements *measured, float *data) {
    MAP(whiten_loop, 1, op->data_size, data, measured->variance, even_variance(op, measured));
    return vector_dot(data, data, op->data_size);
}

/* Lowers `variance` towards that of a white error which would explain what the residual has beyond noise. Without
 * this, the solves go on to fit the noise. */
static bool lower_variance(Operator *op, const Measurements *measured, const float *image, float level, Random random,
                           float *variance) {
    SCRATCH(scratch);
    size_t size = operator_image_size(op);
    float *probe = array_new(&scratch, size), *data = array_new(&scratch, op->data_size);
    if (scratch.failed)
        return false;
    random_add_noise(random, 1, probe, size);
    op->methods->forward(op, probe, data);
    double gain = weighted_power(op, measured, data);
    MAP(mark_loop, 1, op->data_size, data);
    double seen = vector_sum(data, op->data_size);
    op->methods->forward(op, image, data);
    vector_add_scaled(data, data, -1, measured->data, op->data_size);
    double found = RESIDUAL_GAIN * (weighted_power(op, measured, data) - NOISE_SHARE * seen) / gain;
    *variance = (float)fmin(*variance, fmax(found, LEAST_ERROR * level * level));
    return true;
}

/* From `image`, which is the truth plus white noise at `level`, to the posterior mean. */
static bool run_fire(Denoiser *self, const Problem *problem, float level, int evaluations, float factor, Random random,
                     float *image, Error *error) {
    for (int evaluation = 1;; evaluation++) {
        SCRATCH(scratch);
        Random own = random_split(random, evaluation);
        float variance = denoiser_error(level) / (float)problem->op->channels;
        Measurements measured;
        if (!denoiser_apply(self, problem, level, random_split(own, 0), image, error))
            return false;
        if (!problem_linearise(problem, image, variance, !self->settings.is_gaussian, &scratch, &measured) ||
            !(problem->is_ill_conditioned ||
              lower_variance(problem->op, &measured, image, level, random_split(own, 3), &variance)))
            return OUT_OF_MEMORY(error);
        if (evaluation == evaluations)
            return operator_solve(problem->op, &measured, sqrtf(variance * (float)problem->op->channels),
                                  SOLVER_ITERATIONS, image) ||
                   OUT_OF_MEMORY(error);
        if (!fire_renoise(problem->op, measured, variance, MIN(1, level / sqrtf(factor * variance)), SOLVER_ITERATIONS,
                          random_split(own, 1), image))
            return OUT_OF_MEMORY(error);
        level = sqrtf(level * level / factor);
        random_add_noise(random_split(own, 2), sqrtf(MAX(level * level - variance, 0)), image, self->size);
    }
}

static float *draw(void *state, const Problem *problem, Random random, Error *error) {
    SCRATCH(scratch);
    Denoiser *self = state;
    int budget = self->settings.steps, steps = MAX(1, (int)(STEP_SHARE * (float)budget)),
        single = 1 + (int)(SINGLE_SHARE * (float)(steps - 1));
    int *evaluations = NEW(&scratch, int, steps);
    if (!(evaluations || OUT_OF_MEMORY(error)) || !denoiser_plan(self, problem->op, error))
        return NULL;
    float last = MIN(LAST_LEVEL, problem->guess_error / LEAST_RANGE),
          first = steps > 1 ? problem->guess_error : sqrtf(problem->guess_error * last),
          ratio = powf(last / first, 1 / (float)MAX(1, steps - 1));
    float factor = (float)fire_schedule(steps, single, pow(first / last, 2), budget, evaluations), level = first;
    float *noisy = self->images[0], *estimate = self->images[1];
    if (!problem_first_guess(problem, noisy)) {
        error_set(error, "out of memory");
        return NULL;
    }
    random_add_noise(random_split(random, 0), level, noisy, self->size);
    for (int step = steps - 1; step >= 0; step--, level *= ratio) {
        Random own = random_split(random, step + 1);
        if (!run_fire(self, problem, level, evaluations[step], factor, own, array_copy(estimate, noisy, self->size),
                      error))
            return NULL;
        float fresh = MIN(1, ETA * sqrtf(1 - ratio * ratio)), kept = ratio * sqrtf(1 - fresh * fresh);
        vector_add_scaled(noisy, noisy, -1, estimate, self->size);
        vector_add_scaled(noisy, estimate, kept, noisy, self->size);
        random_add_noise(random_split(own, 0), fresh * ratio * level, noisy, self->size);
    }
    return estimate;
}

const SamplerMethods FIRE_METHODS = {denoiser_create, denoiser_free, NULL, draw};
