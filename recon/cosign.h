/* The learned reconstruction: a ControlNet-guided consistency model and the hard consistency step, in turn.
 * training/sampler.py is its twin. */
#pragma once

#include "recon/model.h"
#include "recon/problem.h"
#include "recon/random.h"

/* A residual above this many noise levels is not consistent with the measurements. */
#define CONSISTENCY_LIMIT 1.5

enum { MAX_SAMPLES = 256 };

typedef struct {
    int steps; /* evaluations for the estimate: 1 to the model's */
    float guidance;
    bool skip_hard_step; /* for the ablation study alone */
} CosignSettings;

/* Working memory for one thread; it is planned again when the image size changes. */
typedef struct Cosign Cosign;

Cosign *cosign_create(const Model *model, CosignSettings settings);
void cosign_free(Cosign *cosign);

/* Where an earlier round of the same slice ended. */
typedef struct {
    const float *image;  /* adopted by the problem at hand */
    const float *memory; /* the network's */
    size_t memory_size;
} CosignStart;

/* Both return an image that is valid until the next call, or NULL. A sample belongs to the last estimate.
 * From a start, which is optional, only the later steps run. */
const float *cosign_estimate(Cosign *cosign, const Problem *problem, const CosignStart *start, Random random,
                             Error *error);
const float *cosign_sample(Cosign *cosign, const Problem *problem, Random random, Error *error);

/* Of the last estimate: a copy of the network's memory for a CosignStart, and the size of the last hard step. */
const float *cosign_copy_memory(const Cosign *cosign, Arena *arena, size_t *size);
double cosign_last_correction(const Cosign *cosign);

/* The hard step for an image that this problem's data did not shape. False when memory runs out. */
bool cosign_revise(const Cosign *cosign, const Problem *problem, float *image);
