/* What a reconstruction says of its own quality, with no reference. */
#pragma once

#include "calibration/perceptual.h"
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

/* The perceptual distance to the first sample and, if there is one, to the reference, whose volume has this peak. */
bool features_measure_perceptual(const Perceptual *perceptual, const Volume *grid, const Evidence *evidence,
                                 const float *reference, double peak, SliceRecord *record, Error *error);

/* Once all slices are measured: refers them to the volume's peak, and averages descriptors[slices][DESCRIPTORS]. */
void features_finish(SliceRecord *records, int slices, double peak, const double *descriptors,
                     double average[DESCRIPTORS]);
