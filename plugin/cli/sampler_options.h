/* The options that every command which reconstructs shares. */
#pragma once

#include <stdint.h>

#include "plugin/cli/options.h"
#include "plugin/rounds.h"

/* Numbers are negative until they are given. */
typedef struct {
    const char *model_path;
    int filter, steps, samples, seed, threads;
    double guidance;
    TextList task_texts;
    bool overwrite;

    Arena arena; /* the rest is what they name, once it is opened */
    Model *model;
    Task tasks[MAX_TASKS];
    int task_count;
} SamplerOptions;

enum { SAMPLER_OPTIONS = 9 };

/* Resets the values, and fills the first SAMPLER_OPTIONS entries of `table`. */
void sampler_options_declare(SamplerOptions *values, Option *table);

/* Sets the thread count and opens the tasks. */
bool sampler_options_open(SamplerOptions *values, Error *error);
void sampler_options_close(SamplerOptions *values);

/* The model that was named, or else the modality's shipped one. */
bool sampler_options_load_model(SamplerOptions *values, Modality modality, Settings *settings, Error *error);

/* Overrides the settings with what was given. */
void sampler_options_apply(const SamplerOptions *values, Settings *settings);
