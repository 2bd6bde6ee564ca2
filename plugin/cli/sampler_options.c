#include "plugin/cli/sampler_options.h"

#include <omp.h>
#include <string.h>

#include "plugin/shipped.h"

void sampler_options_declare_input(SamplerOptions *values, Option *table) {
    *values = (SamplerOptions){.parameters = parameters_default()};
    Parameters *parameters = &values->parameters;
    const Option options[INPUT_OPTIONS] = {
        {"group", "NAME", "the HDF5 group, in a file with several scans", .text = &values->group},
        {"noise", "FILE", "MRI: the noise scan, where it is a file of its own", .text = &values->noise_path},
        parameters_option(parameters, "centre-line"),
        parameters_option(parameters, "axis-column"),
        parameters_option(parameters, "pixel-size"),
        parameters_option(parameters, "water"),
    };
    memcpy(table, options, sizeof options);
}

InputOptions sampler_options_input(const SamplerOptions *values) {
    return (InputOptions){values->parameters.corrections, values->group, .noise_path = values->noise_path};
}

void sampler_options_declare(SamplerOptions *values, Option *table) {
    sampler_options_declare_input(values, table + SAMPLER_OPTIONS - INPUT_OPTIONS);
    Parameters *parameters = &values->parameters;
    const Option options[SAMPLER_OPTIONS - INPUT_OPTIONS] = {
        parameters_option(parameters, "task"),
        parameters_option(parameters, "filter"),
        parameters_option(parameters, "rings"),
        {"model", "FILE", "an ONNX model in place of the shipped one", .text = &values->model_path},
        parameters_option(parameters, "perceptual"),
        parameters_option(parameters, "steps"),
        parameters_option(parameters, "likelihood"),
        parameters_option(parameters, "guidance"),
        parameters_option(parameters, "samples"),
        parameters_option(parameters, "seed"),
        parameters_option(parameters, "device"),
        {"threads", "N", "(default: all cores)", .integer = &values->threads, .low = 1, .high = 1024},
        {"overwrite", NULL, "replace earlier output", .flag = &values->overwrite},
    };
    memcpy(table, options, sizeof options);
}

bool sampler_options_open(SamplerOptions *values, Error *error) {
    if (values->threads)
        omp_set_num_threads(values->threads);
    return parameters_open_device(&values->parameters, error) &&
           parameters_open_tasks(&values->parameters, &values->arena, &values->tasks, error);
}

void sampler_options_close(SamplerOptions *values) {
    parameters_close_tasks(&values->tasks);
    model_free(values->model);
    arena_free(&values->arena);
}

bool sampler_options_load_model(SamplerOptions *values, Modality modality, const Calibration *calibration,
                                Error *error) {
    return (values->model =
                values->model_path
                    ? model_load(values->model_path, error)
                    : shipped_model(NULL, modality, method_role(parameters_learned(&values->parameters, calibration)),
                                    error));
}
