/* What a reconstruction says of its own quality, with no reference. */
#pragma once

#include "calibration/records.h"

extern const char *const FEATURE_NAMES[FEATURES];

/* One reconstructed slice. Images and levels are in the pixels' units. */
typedef struct {
    const float *direct, *image;
    const float *samples; /* [sample_count] images */
    int sample_count;
    const float *previous, *revised; /* the last round's image, before and after a hard step on today's data; or NULL */
    double noise, noise_floor, correction;
} Evidence;

/* Fills the record's `sampled` and `features` as if the peak were 1, and the slice's descriptors.
 * False when memory runs out. */
bool features_measure(const Volume *grid, const Evidence *evidence, SliceRecord *record,
                      double descriptors[DESCRIPTORS]);

/* Once all slices are measured: refers them to the volume's peak, and averages descriptors[slices][DESCRIPTORS]. */
void features_finish(SliceRecord *records, int slices, double peak, const double *descriptors,
                     double average[DESCRIPTORS]);
