/* An EDM denoiser or a consistency model, which have one form: f(x, level) = skip x + out F(in x, level). */
#pragma once

#include "recon/engine.h"
#include "recon/sampler.h"

#define DATA_DEVIATION 0.5F

typedef struct {
    const Model *model;
    SamplerSettings settings;
    Arena arena; /* the rest, for images of `shape` */
    Engine *engine;
    Shape shape, padded;
    int planes;
    size_t size;
    float *images[3]; /* for the method */
} Denoiser;

/* As SamplerMethods.create and free. */
void *denoiser_create(const Model *model, SamplerSettings settings);
void denoiser_free(void *denoiser);

bool denoiser_plan(Denoiser *self, const Operator *op, Error *error);

/* In place, plane by plane. A real image under a complex model gets noise for its imaginary part, as does the padding.
 */
bool denoiser_apply(Denoiser *self, const Problem *problem, float level, Random random, float *image, Error *error);

/* The variance to assume of a denoised image's error, fitted on `pool`. It is far above what the shipped denoisers
 * leave of white noise, because their error is not white: it lies where the data can still correct it. */
float denoiser_error(float level);
