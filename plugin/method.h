/* The methods behind series 2, and how one of them runs on one problem. */
#pragma once

#include "recon/sampler.h"
#include "recon/volume.h"

/* The learned ones are in the order of Role. */
typedef enum { METHOD_DIRECT, METHOD_TV, METHOD_COSIGN, METHOD_CM, METHOD_DDFIRE, METHOD_GAN, METHOD_DEFAULT } Method;

extern const char *const METHOD_NAMES[METHOD_DEFAULT + 1];

static inline bool method_is_learned(Method method) { return method >= METHOD_COSIGN && method <= METHOD_GAN; }
static inline Role method_role(Method method) { return (Role)(method - METHOD_COSIGN); }

/* Checks that the model suits the method, and fills in the steps, where they are 0. */
bool method_check(Method method, const Model *model, SamplerSettings *settings, int samples, int components,
                  Error *error);

enum { MAX_COMPONENTS = 4 };

/* `values` is NULL where there is none. */
typedef struct {
    Volume image, spread, components[MAX_COMPONENTS];
} MethodVolumes;

typedef struct {
    const MethodVolumes *volumes;
    size_t first, size; /* the problem's pixels in each */
    Sampler *sampler;   /* NULL for tv, which needs nothing below */
    const SamplerStart *start;
    Random random;
    int count;
    float *samples;       /* [count][size] */
    const Device *device; /* optional */
    bool keeps_end;       /* in the problem's arena, for the next round */

    SamplerOutcome outcome; /* the results */
    double residual;
} MethodRun;

bool method_run(MethodRun *run, Problem *problem, Error *error);
