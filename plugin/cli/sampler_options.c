#include "plugin/cli/sampler_options.h"

#include <omp.h>
#include <stdio.h>
#include <string.h>

#include "plugin/cli/process.h"

void sampler_options_declare(SamplerOptions *values, Option *table) {
    *values = (SamplerOptions){.filter = -1, .steps = -1, .samples = -1, .seed = -1, .threads = -1, .guidance = -1};
    const Option options[SAMPLER_OPTIONS] = {
        {"task", "T",
         "for an interval; may repeat: mean:COLUMN,ROW,RADIUS, below:V, above:V, classifier:FILE, callback:FILE",
         .list = &values->task_texts},
        {"filter", "F", "for FBP (default auto)", .integer = &values->filter, .choices = FILTER_NAMES},
        {"model", "FILE", "an ONNX model in place of the shipped one", .text = &values->model_path},
        {"steps", "N", "network evaluations for the image (default: all of the model's)", .integer = &values->steps,
         .low = 1, .high = MODEL_MAX_STEPS},
        {"guidance", "G", "the ControlNet's weight (default 1)", .number = &values->guidance, .high = 4},
        {"samples", "N", "posterior samples (default 4; 0 for none)", .integer = &values->samples, .high = MAX_SAMPLES},
        {"seed", "N", "for the samples (default 0)", .integer = &values->seed, .high = INT32_MAX},
        {"threads", "N", "(default: all cores)", .integer = &values->threads, .low = 1, .high = 1024},
        {"overwrite", NULL, "replace earlier output", .flag = &values->overwrite},
    };
    memcpy(table, options, sizeof options);
}

bool sampler_options_open(SamplerOptions *values, Error *error) {
    _Static_assert((int)LIST_SIZE <= (int)MAX_TASKS, "every --task needs room");
    if (values->threads > 0)
        omp_set_num_threads(values->threads);
    while (values->task_count < values->task_texts.count) {
        int task = values->task_count++;
        if (!task_open(&values->tasks[task], values->task_texts.items[task], &values->arena, error))
            return false;
    }
    return true;
}

void sampler_options_close(SamplerOptions *values) {
    for (int task = 0; task < values->task_count; task++)
        task_close(&values->tasks[task]);
    model_free(values->model);
    arena_free(&values->arena);
}

bool sampler_options_load_model(SamplerOptions *values, Modality modality, Settings *settings, Error *error) {
    char name[64];
    snprintf(name, sizeof name, "models/%s-cosign.onnx", MODALITY_NAMES[modality]);
    return (settings->model = values->model = model_load(
                values->model_path ? values->model_path : process_shipped_file(&values->arena, name), error));
}

void sampler_options_apply(const SamplerOptions *values, Settings *settings) {
    settings->filter = values->filter >= 0 ? (FbpFilter)values->filter : settings->filter;
    settings->cosign.steps = values->steps >= 0 ? values->steps : settings->cosign.steps;
    settings->cosign.guidance = values->guidance >= 0 ? (float)values->guidance : settings->cosign.guidance;
    settings->samples = values->samples >= 0 ? values->samples : settings->samples;
    settings->seed = values->seed >= 0 ? (uint64_t)values->seed : settings->seed;
}
