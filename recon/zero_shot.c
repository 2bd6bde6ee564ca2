/* The consistency model with no ControlNet (Song et al. 2023): at each level, add noise, denoise, and take the hard
 * step. */
#include <math.h>

#include "recon/denoiser.h"
#include "recon/vectors.h"

/* Chosen on `pool`. The model takes out less noise than it is told of, so less is put in. */
static const float FIRST_LEVEL = 0.5F, LAST_LEVEL = 0.05F, INJECTED_SHARE = 0.1F, SPREAD_SHARE = 0.4F;
enum { SOLVER_ITERATIONS = 6 };

static float *draw(void *state, const Problem *problem, Random random, Error *error) {
    Denoiser *self = state;
    if (!denoiser_plan(self, problem->op, error))
        return NULL;
    float *image = self->images[0];
    bool done = problem_first_guess(problem, image) || OUT_OF_MEMORY(error);
    for (int step = 0, steps = self->settings.steps; done && step < steps; step++) {
        float level = FIRST_LEVEL * powf(LAST_LEVEL / FIRST_LEVEL, ((float)step + 0.5F) / (float)steps);
        random_add_noise(random_split(random, step), INJECTED_SHARE * level, image, self->size);
        done = denoiser_apply(self, problem, level, random_split(random, steps + step), image, error) &&
               (problem_solve(problem, SPREAD_SHARE * sqrtf(denoiser_error(level)), SOLVER_ITERATIONS, image) ||
                OUT_OF_MEMORY(error));
    }
    return done ? image : NULL;
}

const SamplerMethods ZERO_SHOT_METHODS = {denoiser_create, denoiser_free, NULL, draw};
