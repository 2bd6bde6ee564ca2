/* Inverse problems whose measurement is itself an image. training/image_scans.py is the twin. */
#pragma once

#include "recon/problem.h"
#include "recon/random.h"

typedef enum {
    DEGRADE_DENOISE,
    DEGRADE_INPAINT,
    DEGRADE_UPSAMPLE,
    DEGRADE_BLUR,
    DEGRADE_MOTION,
    DEGRADE_SATURATED,
    DEGRADE_QUANTISED,
    DEGRADE_FOURIER,
    DEGRADE_CODED,
    DEGRADE_UNKNOWN, /* only a ControlNet that was trained on pairs can undo it */
    DEGRADATIONS
} DegradationKind;

extern const char *const DEGRADATION_NAMES[DEGRADATIONS + 1];

typedef struct {
    DegradationKind kind;
    double values[4];   /* as docs/restoring.md lists them */
    double noise;       /* a deviation in the pixels' units; negative to have it estimated */
    double black, unit; /* a pixel is black + unit * the networks' value */
} Degradation;

static inline bool degradation_is_diffraction(const Degradation *self) {
    return self->kind == DEGRADE_FOURIER || self->kind == DEGRADE_CODED;
}

/* "blur:2", "upsample:4" and the like. */
bool degradation_parse(const char *text, Degradation *self, Error *error);

/* Columns and rows of the measurement for an image of this size, or the reverse. False where there is none. */
bool degradation_size(const Degradation *self, const int size[2], bool reverse, int other[2], Error *error);

/* From a clean image of `size` to its measurement, with noise. False when memory runs out. */
bool degradation_simulate(const Degradation *self, const int size[2], const float *clean, Random random,
                          float *measured);

/* For an image of `size`. Its direct image is the measurement at that size, or HIO's for phase retrieval. */
Problem *degradation_problem(const Degradation *self, const int size[2], const float *measured, Error *error);
