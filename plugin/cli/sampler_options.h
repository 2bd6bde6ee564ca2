/* The options that every command which reconstructs shares. */
#pragma once

#include "plugin/cli/options.h"
#include "plugin/input/intake.h"
#include "plugin/parameters.h"

typedef struct {
    Parameters parameters;
    const char *model_path, *group, *noise_path;
    int threads; /* 0 until it is given */
    bool overwrite;

    Arena arena; /* the rest is what they name, once it is opened */
    Model *model;
    Tasks tasks;
} SamplerOptions;

enum { INPUT_OPTIONS = 6, SAMPLER_OPTIONS = 13 + INPUT_OPTIONS };

/* Resets the values, and fills the first SAMPLER_OPTIONS entries of `table`. */
void sampler_options_declare(SamplerOptions *values, Option *table);

/* The same for those that say how to read a scan, which are among the sampler's. */
void sampler_options_declare_input(SamplerOptions *values, Option *table);
InputOptions sampler_options_input(const SamplerOptions *values);

/* Sets the thread count and opens the tasks. */
bool sampler_options_open(SamplerOptions *values, Error *error);
void sampler_options_close(SamplerOptions *values);

/* The model that was named, or else the shipped one for the modality and the method. The calibration may be NULL. */
bool sampler_options_load_model(SamplerOptions *values, Modality modality, const Calibration *calibration,
                                Error *error);
