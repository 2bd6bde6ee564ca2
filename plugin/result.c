#include <math.h>

#include "plugin/session.h"

int result_list_volumes(Result *result, bool with_phase, Volume *volumes[RESULT_VOLUMES]) {
    const Settings *settings = &result->settings;
    int count = 0;
    volumes[count++] = &result->direct;
    if (with_phase)
        volumes[count++] = &result->phase;
    if (settings->method != METHOD_DIRECT)
        volumes[count++] = &result->made.image;
    if (!method_is_learned(settings->method) || !settings->samples)
        return count;
    volumes[count++] = &result->made.spread;
    for (int i = 0; i < settings->components; i++)
        volumes[count++] = &result->made.components[i];
    return count;
}

void result_add_slice(Result *result, const SliceSummary *slice) {
    result->by_grappa |= slice->by_grappa;
    if (slice->unfamiliar)
        warnings_add(&result->warnings, "the model was not trained for this scan, and may make the image worse: %s",
                     slice->unfamiliar);
    if (slice->residual > result->residual || isnan(slice->residual)) {
        result->residual = slice->residual;
        result->noise_level = slice->noise_level;
    }
    if (slice->noise_level > 0)
        result->residual_over_noise = fmax(result->residual_over_noise, slice->residual / slice->noise_level);
    for (int i = 0; i < COUNT(slice->warnings); i++)
        if (slice->warnings[i])
            warnings_add(&result->warnings, "%s", slice->warnings[i]);
}

void result_check(Result *result) {
    const Settings *settings = &result->settings;
    if (settings->components && !result->made.spread.values)
        warnings_add(&result->warnings, "the method %s draws no samples, so there are no components",
                     METHOD_NAMES[settings->method]);
    if (!method_is_learned(settings->method))
        return;
    if (result->residual_over_noise > CONSISTENCY_LIMIT)
        warnings_add(&result->warnings,
                     "no image was found that fits the data: the residual is %.1f times the noise level; check the %s",
                     result->residual_over_noise, result->problem ? "problem and its noise" : "geometry");
    const Model *model = settings->model;
    if (settings->samples && model->steps &&
        (settings->sampler.steps != model->steps || settings->sampler.guidance != 1 || model->renoise))
        warnings_add(&result->warnings,
                     "the samples were not trained for these settings, so series 3 may understate the error");
}
