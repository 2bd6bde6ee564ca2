#include "plugin/method.h"

#include <math.h>

#include "recon/components.h"
#include "recon/tv.h"

const char *const METHOD_NAMES[METHOD_DEFAULT + 1] = {"direct", "tv", "cosign", "cm", "ddfire", "gan", NULL};

bool method_check(Method method, const Model *model, SamplerSettings *settings, int samples, int components,
                  Error *error) {
    static const char *const ROLE_NAMES[ROLES] = {"ControlNet", "consistency model", "denoiser", "generator"};
    if (!method_is_learned(method))
        return true;
    if (!model || model->role != method_role(method))
        return FAIL(error, "%s needs a %s, %s%s", METHOD_NAMES[method], ROLE_NAMES[method_role(method)],
                    model ? "not a " : "and there is none for this modality", model ? ROLE_NAMES[model->role] : "");
    if (model->steps && settings->steps > model->steps)
        return FAIL(error, "the model has only %d steps", model->steps);
    settings->steps = settings->steps ? settings->steps : sampler_default_steps(model);
    if (components && components >= samples)
        return FAIL(error, "%d components need at least %d samples", components, components + 1);
    return samples != 1 || FAIL(error, "a spread needs at least 2 samples; 0 draws none");
}

static void deviation(const float *samples, int count, size_t size, float *out) {
    for (size_t i = 0; i < size; i++) {
        double mean = 0, squares = 0;
        for (int sample = 0; sample < count; sample++)
            mean += samples[sample * size + i];
        mean /= count;
        for (int sample = 0; sample < count; sample++)
            squares += (samples[sample * size + i] - mean) * (samples[sample * size + i] - mean);
        out[i] = (float)sqrt(squares / (count - 1));
    }
}

static bool describe_samples(const MethodRun *run) {
    float *components[MAX_COMPONENTS];
    int wanted = 0;
    for (const Volume *volume = run->volumes->components; wanted < MAX_COMPONENTS && volume->values; volume++)
        components[wanted++] = volume->values + run->first;
    if (run->count)
        deviation(run->samples, run->count, run->size, run->volumes->spread.values + run->first);
    return !wanted || components_find(run->samples, run->count, run->size, wanted, components);
}

/* `working` is the problem, or its copy on a device. */
static bool solve(MethodRun *run, Problem *problem, const Problem *working, Error *error) {
    SCRATCH(scratch);
    size_t size = operator_image_size(problem->op);
    float *own = run->sampler ? NULL : array_new(&scratch, size);
    int iterations = own ? tv_reconstruct(working, own) : 0;
    if (iterations == TV_MAX_ITERATIONS)
        problem_warn(problem, "TV reached its iteration limit before it converged");
    if (run->sampler ? !sampler_run(run->sampler, working, run->start, run->random, run->count, run->size, run->samples,
                                    &run->outcome, error)
                     : !(iterations || OUT_OF_MEMORY(error)))
        return false;
    SamplerStart *end = &run->outcome.end;
    const float *image = run->sampler ? end->image : own;
    working->to_pixels(working, image, run->volumes->image.values + run->first);
    run->residual = problem_residual(working, image);
    if (run->keeps_end)
        *end = (SamplerStart){array_to_host(&problem->arena, image, size),
                              array_to_host(&problem->arena, end->memory, end->memory_size), end->memory_size};
    return !problem->arena.failed || OUT_OF_MEMORY(error);
}

bool method_run(MethodRun *run, Problem *problem, Error *error) {
    SCRATCH(scratch);
    device_enter(run->device);
    const Problem *working = run->device ? problem_to_device(problem, &scratch, error) : problem;
    bool done = working && solve(run, problem, working, error);
    done = (!run->device || run->device->finish(error)) && done; /* its failure is the cause of any other */
    device_enter(NULL);
    return done && (!run->sampler || describe_samples(run) || OUT_OF_MEMORY(error));
}
