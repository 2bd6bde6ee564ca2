/* Image quality against a reference, as docs/certificates.md defines it. */
#pragma once

#include "recon/arena.h"
#include "recon/volume.h"

typedef enum { METRIC_PSNR, METRIC_SSIM, METRIC_RMSE, METRIC_PERCEPTUAL, METRICS } Metric;

extern const char *const METRIC_NAMES[METRICS + 1];

/* Bounds are computed in decibels, higher being better, where errors of prediction are about even in size. */
double metric_to_decibels(Metric metric, double value);
double metric_from_decibels(Metric metric, double decibels);

#define CT_PEAK_HU 2000.0

/* What is scored of a slice: for CT, HU above -1000 inside the scan circle; for MRI, everything. */
typedef struct {
    int columns, rows;
    size_t size, counted;
    float offset;
    float *mask;
    double *work;
    Arena *arena;
} Scorer;

/* False when memory runs out. */
bool scorer_init(Scorer *scorer, const Volume *grid, Arena *arena);

/* A copy in the scorer's arena, zero where it is not scored; the functions below take such copies. */
float *scorer_prepare(const Scorer *scorer, const float *pixels);

double scorer_mean_square(const Scorer *scorer, const float *a, const float *b);

/* 7 x 7 uniform windows, as scikit-image's structural_similarity, averaged over what is scored. */
double scorer_ssim(const Scorer *scorer, const float *a, const float *b, double peak);

/* Each metric but the perceptual one, in decibels. False when memory runs out. */
bool metrics_measure(const Volume *grid, const float *pixels, const float *reference, double peak,
                     double decibels[METRICS]);

/* The peak of PSNR and SSIM, where this volume is the reference. */
double metrics_peak(const Volume *volume);
