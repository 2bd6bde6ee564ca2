/* Reconstructs a scan. Every interface is a shell over this, and so gives the same pixels. */
#pragma once

#include "plugin/scan.h"
#include "recon/cosign.h"

/* The default is cosign for an undersampled scan, and the direct image alone for a full one. */
typedef enum { METHOD_DIRECT, METHOD_TV, METHOD_COSIGN, METHOD_DEFAULT } Method;

extern const char *const METHOD_NAMES[4];

enum { MAX_SAMPLES = 256 };

typedef struct {
    Method method;
    FbpFilter filter;
    const Model *model;    /* for cosign */
    CosignSettings cosign; /* 0 steps mean all of the model's */
    int samples;           /* 0, or at least 2 */
    uint64_t seed;
    void (*progress)(void *context, int done, int total); /* optional; never called by two threads at once */
    void *context;
} Settings;

Settings settings_default(void);

/* What the settings mean for this scan. */
Method settings_method(const Settings *settings, const Scan *scan);

typedef struct {
    Arena arena;
    Settings settings;            /* as used: no defaults are left in them */
    Volume direct, image, spread; /* series 1 to 3; `values` is NULL where there is none */
    double residual, noise_level; /* of the slice with the largest residual; the level is 0 for a direct image */
    double residual_over_noise;   /* the largest over slices */
    Warnings warnings;
} Result;

/* Uses the calling thread's OpenMP thread count. */
Result *session_reconstruct(const Scan *scan, const Settings *settings, Error *error);
void result_free(Result *result);
