#include "recon/sampler.h"

#include <math.h>
#include <stdlib.h>

#include "recon/vectors.h"

static const double CONSISTENCY_AIM = 1.3; /* noise levels */
static const float REVISION_SPREAD = 0.03F;
enum { REVISION_ITERATIONS = 8 };

struct Sampler {
    const Model *model;
    SamplerSettings settings;
    const SamplerMethods *methods;
    void *state;
    Arena arena; /* the last image */
};

Sampler *sampler_create(const Model *model, SamplerSettings settings) {
    const SamplerMethods *methods = model->role == ROLE_DENOISER      ? &FIRE_METHODS
                                    : model->role == ROLE_CONSISTENCY ? &ZERO_SHOT_METHODS
                                                                      : &CONTROLLED_METHODS;
    Sampler *sampler = malloc(sizeof *sampler);
    if (sampler)
        *sampler = (Sampler){model, settings, methods, .state = methods->create(model, settings)};
    if (sampler && sampler->state)
        return sampler;
    free(sampler);
    return NULL;
}

void sampler_free(Sampler *sampler) {
    if (sampler) {
        sampler->methods->free(sampler->state);
        arena_free(&sampler->arena);
    }
    free(sampler);
}

int sampler_default_steps(const Model *model) { return model->steps ? model->steps : 20; }
int sampler_default_samples(const Model *model) { return model->role == ROLE_GENERATOR ? 8 : 4; }

bool sampler_revise(const Sampler *sampler, const Problem *problem, float *image) {
    return problem_solve(problem, REVISION_SPREAD,
                         sampler->model->steps ? sampler->model->solver_iterations : REVISION_ITERATIONS, image);
}

/* A method chooses how far its hard steps go. Whatever it chose, the result must fit the data: this repeats the step,
 * trusting the image less each time, for as long as that brings the residual down. */
static bool hold_to_data(const Sampler *sampler, const Problem *problem, float *image, Error *error) {
    SCRATCH(scratch);
    size_t size = operator_image_size(problem->op);
    if (!vector_is_finite(image, size))
        return FAIL(error, "the model gave NaN or infinity");
    if (sampler->settings.skip_hard_step)
        return true;
    double aim = CONSISTENCY_AIM * problem_noise_level(problem), residual = problem_residual(problem, image);
    float *trial = residual > aim ? array_new(&scratch, size) : NULL;
    for (int attempt = 0; attempt < 8 && residual > aim; attempt++) {
        if (!trial || !problem_solve(problem, ldexpf(0.005F, attempt), 10, array_copy(trial, image, size)))
            return OUT_OF_MEMORY(error);
        double lower = problem_residual(problem, trial);
        if (lower < 0.97 * residual) {
            array_copy(image, trial, size);
            residual = lower;
        }
    }
    return true;
}

bool sampler_run(Sampler *sampler, const Problem *problem, const SamplerStart *start, Random random, int count,
                 size_t size, float *samples, SamplerOutcome *outcome, Error *error) {
    size_t floats = operator_image_size(problem->op);
    arena_free(&sampler->arena);
    float *image = array_new(&sampler->arena, floats);
    *outcome = (SamplerOutcome){.correction = 0};
    if (!(image || OUT_OF_MEMORY(error)) ||
        (sampler->methods->begin &&
         !sampler->methods->begin(sampler->state, problem, start, random_split(random, 0), outcome, error)))
        return false;
    bool is_mean = !outcome->end.image;
    if (!is_mean)
        array_copy(image, outcome->end.image, floats);
    outcome->end.image = image;
    for (int drawn = 0, draws = MAX(count, is_mean); drawn < draws; drawn++) {
        float *sample = sampler->methods->draw(sampler->state, problem, random_split(random, drawn + 1), error);
        if (!sample || !hold_to_data(sampler, problem, sample, error))
            return false;
        if (count)
            problem->to_pixels(problem, sample, samples + drawn * size);
        if (is_mean)
            vector_add_scaled(image, image, 1 / (float)draws, sample, floats);
    }
    return hold_to_data(sampler, problem, image, error);
}
