/* Reconstructs one slice of a session, on one thread's working memory. */
#pragma once

#include "plugin/session.h"

enum { NETWORK_BYTES_A_PIXEL = 800, SAMPLER_BYTES_A_VOXEL = 200 }; /* working memory of the shipped models */

typedef struct {
    SliceSummary summary;

    /* Kept from one round to the next; the problem's arena owns the start. */
    Problem *problem;
    SamplerStart end;
} SliceState;

typedef struct {
    const Result *result; /* whose slice is filled */
    const Round *round;   /* or NULL */
    int index;
    SliceState *state;
    Sampler *sampler; /* for a learned method */
    Problem *ready;   /* optional: its problem, which the job then frees */
} SliceJob;

/* Why the model is not to be trusted with this problem of this scan, or NULL. */
const char *slice_unfamiliar(const Scan *scan, const Problem *problem);

bool slice_reconstruct(const SliceJob *job, Error *error);
