/* Reconstructs one slice of a session, on one thread's working memory. */
#pragma once

#include "plugin/session.h"

typedef struct {
    double residual, noise_level;
    const char *warnings[2]; /* static texts */

    /* Kept from one round to the next; the problem's arena owns the start. */
    Problem *problem;
    CosignStart end;
} SliceState;

typedef struct {
    const Scan *scan;
    const Result *result; /* whose slice is filled */
    const Round *round;   /* or NULL */
    int index;
    SliceState *state;
    Cosign *cosign;
} SliceJob;

bool slice_reconstruct(const SliceJob *job, Error *error);
