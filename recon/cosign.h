/* The learned reconstruction: a ControlNet-guided consistency model and the hard consistency step, in turn.
 * training/sampler.py is its twin. */
#pragma once

#include "recon/model.h"
#include "recon/problem.h"
#include "recon/random.h"

/* A residual above this many noise levels is not consistent with the measurements. */
#define CONSISTENCY_LIMIT 1.5

typedef struct {
    int steps; /* evaluations for the estimate: 1 to the model's */
    float guidance;
    bool skip_hard_step; /* for the ablation study alone */
} CosignSettings;

/* Working memory for one thread; it is planned again when the image size changes. */
typedef struct Cosign Cosign;

Cosign *cosign_create(const Model *model, CosignSettings settings);
void cosign_free(Cosign *cosign);

/* Both return an image that is valid until the next call, or NULL. A sample belongs to the last estimate. */
const float *cosign_estimate(Cosign *cosign, const Problem *problem, Random random, Error *error);
const float *cosign_sample(Cosign *cosign, const Problem *problem, Random random, Error *error);
