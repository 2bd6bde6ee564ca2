/* The learned methods, behind one interface. Each gives an image and posterior samples, all held to the measurements.
 */
#pragma once

#include "recon/model.h"
#include "recon/problem.h"
#include "recon/random.h"

/* A residual above this many noise levels is not consistent with the measurements. */
#define CONSISTENCY_LIMIT 1.5

enum { MAX_SAMPLES = 256, MAX_EVALUATIONS = 10000 };

typedef struct {
    int steps; /* network evaluations: for cosign's estimate, and otherwise for each sample */
    float guidance;
    bool is_gaussian;    /* ddfire: ignore that the data are counts or are quantised */
    bool skip_hard_step; /* for the ablation study alone */
} SamplerSettings;

/* Where an earlier round of the same slice ended. */
typedef struct {
    const float *image;  /* adopted by the problem at hand */
    const float *memory; /* the network's */
    size_t memory_size;
} SamplerStart;

typedef struct {
    SamplerStart end;  /* valid until the next run */
    double correction; /* the root mean square of the last hard step */
} SamplerOutcome;

/* The model's kind chooses the method. Working memory is for one thread, and is planned again when the image size
 * changes. */
typedef struct Sampler Sampler;

Sampler *sampler_create(const Model *model, SamplerSettings settings);
void sampler_free(Sampler *sampler);

/* What `steps` and the number of samples are unless the user says. */
int sampler_default_steps(const Model *model);
int sampler_default_samples(const Model *model);

/* Gives samples[count][size] as pixels. The image is the method's own estimate where it has one, and otherwise the mean
 * of the samples, or of one if none are asked for. From a start, which is optional, cosign runs only its later steps.
 */
bool sampler_run(Sampler *sampler, const Problem *problem, const SamplerStart *start, Random random, int count,
                 size_t size, float *samples, SamplerOutcome *outcome, Error *error);

/* The hard step for an image that this problem's data did not shape. False when memory runs out. */
bool sampler_revise(const Sampler *sampler, const Problem *problem, float *image);

/* What a method supplies. Its images are valid until its next call, and NULL on failure. */
typedef struct {
    void *(*create)(const Model *model, SamplerSettings settings);
    void (*free)(void *state);
    /* Optional, and then before any draw. It may leave the outcome's image NULL, for the mean to stand in. */
    bool (*begin)(void *state, const Problem *problem, const SamplerStart *start, Random random,
                  SamplerOutcome *outcome, Error *error);
    float *(*draw)(void *state, const Problem *problem, Random random, Error *error);
} SamplerMethods;

extern const SamplerMethods CONTROLLED_METHODS, FIRE_METHODS, ZERO_SHOT_METHODS;
