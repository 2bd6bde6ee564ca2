#include "recon/model.h"

#include <string.h>

#include "recon/numbers.h"

static bool read_text(const Model *model, const char *key, const char **text, Error *error) {
    *text = graph_property(model->graph, key);
    return *text || FAIL(error, "the file is damaged or is not a conrecon model: its metadata lack %s", key);
}

static bool read_number(const Model *model, const char *key, double low, double high, double *value, Error *error) {
    const char *text;
    return read_text(model, key, &text, error) && ((number_parse(text, value) && *value >= low && *value <= high) ||
                                                   FAIL(error, "%s must lie between %g and %g", key, low, high));
}

static bool read_choice(const Model *model, const char *key, const char *const *names, int *choice, Error *error) {
    const char *text;
    if (!read_text(model, key, &text, error))
        return false;
    for (*choice = 0; names[*choice]; ++*choice)
        if (strcmp(text, names[*choice]) == 0)
            return true;
    return FAIL(error, "%s is '%s', which this version does not know", key, text);
}

static bool read_sampler(Model *model, Error *error) {
    const char *levels;
    int sampler, hint;
    double level, iterations;
    if (!read_choice(model, "conrecon.sampler", (const char *[]){"refine", "renoise", "draw", NULL}, &sampler, error) ||
        !read_choice(model, "conrecon.hint", (const char *[]){"backprojection", "least-squares", "tv", NULL}, &hint,
                     error) ||
        !read_number(model, "conrecon.sample_level", 1e-4, 100, &level, error) ||
        !read_number(model, "conrecon.solver_iterations", 1, 100, &iterations, error) ||
        !read_text(model, "conrecon.levels", &levels, error))
        return false;
    model->renoise = sampler == 1;
    model->role = sampler == 2 ? ROLE_GENERATOR : ROLE_CONTROLNET;
    model->problem = graph_property(model->graph, "conrecon.problem");
    model->hint = hint;
    model->sample_level = (float)level;
    model->solver_iterations = (int)iterations;
    while (model->steps < MODEL_MAX_STEPS && number_next(&levels, &level) && level >= 1e-4 && level <= 100)
        model->levels[model->steps++] = (float)level;
    if (*levels || !model->steps)
        return FAIL(error, "conrecon.levels must list 1 to %d noise levels between 0.0001 and 100", MODEL_MAX_STEPS);
    return (model->graph->input_count == 6 && model->graph->output_count == 3) ||
           FAIL(error, "a ControlNet has six inputs and three outputs");
}

static bool read_metadata(Model *model, Error *error) {
    const char *checksum;
    double format, multiple;
    if (!read_text(model, "conrecon.crc32", &checksum, error) ||
        !read_number(model, "conrecon.format", 1, 1e6, &format, error))
        return false;
    if (format != MODEL_FORMAT)
        return FAIL(error, "it has format %g, and this version reads format %d", format, MODEL_FORMAT);
    if (!read_text(model, "conrecon.modality", &model->modality, error) ||
        !read_text(model, "conrecon.kind", &model->kind, error) ||
        !read_number(model, "conrecon.size_multiple", 2, 256, &multiple, error))
        return false;
    model->size_multiple = (int)multiple;
    int role;
    if (!read_choice(model, "conrecon.kind", (const char *[]){"controlnet", "consistency", "denoiser", NULL}, &role,
                     error))
        return false;
    model->role = role;
    return role == ROLE_CONTROLNET ? read_sampler(model, error)
                                   : (model->graph->input_count == 2 && model->graph->output_count == 1) ||
                                         FAIL(error, "a %s model has two inputs and one output", model->kind);
}

Model *model_load(const char *path, Error *error) {
    Graph *graph = graph_load(path, error);
    if (!graph)
        return NULL;
    Model *model = NEW(&graph->arena, Model, 1);
    if (model)
        model->graph = graph;
    if (model ? read_metadata(model, error) : OUT_OF_MEMORY(error))
        return model;
    error_prefix(error, "model %s", path);
    graph_free(graph);
    return NULL;
}

void model_free(Model *model) {
    if (model)
        graph_free(model->graph);
}
