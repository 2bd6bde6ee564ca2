/* The options that every command which reconstructs shares. */
#pragma once

#include "plugin/cli/options.h"
#include "plugin/parameters.h"

typedef struct {
    Parameters parameters;
    const char *model_path;
    int threads; /* 0 until it is given */
    bool overwrite;

    Arena arena; /* the rest is what they name, once it is opened */
    Model *model;
    Tasks tasks;
} SamplerOptions;

enum { SAMPLER_OPTIONS = 9 };

/* Resets the values, and fills the first SAMPLER_OPTIONS entries of `table`. */
void sampler_options_declare(SamplerOptions *values, Option *table);

/* Sets the thread count and opens the tasks. */
bool sampler_options_open(SamplerOptions *values, Error *error);
void sampler_options_close(SamplerOptions *values);

/* The model that was named, or else the modality's shipped one. */
bool sampler_options_load_model(SamplerOptions *values, Modality modality, Error *error);
