/* Noise whitening and coil compression. */
#pragma once

#include "mri/lines.h"

typedef struct {
    const float *samples; /* [coils][count][2] */
    int count;
    float variance_ratio; /* of an imaging sample's noise to this readout's */
} NoiseReadout;

/* Sets the scan's whitener, colourer and noise; leaves them unset where the readouts are too few or hold no noise.
 * False when memory runs out. */
bool coils_whiten(MriScan *scan, const NoiseReadout *readouts, int count, Arena *arena);

/* How many combinations of the coils the operator works with. */
int coils_kept(const MriScan *scan, int channels);

/* A matrix for whitened coils, as one for the raw ones; or NULL. */
const Complex *coils_after_whitening(const MriScan *scan, const Complex *matrix, int kept, Arena *arena);

/* The matrix [kept][lines->coils] onto the strongest combinations of coils, or NULL. */
const Complex *coils_compress(const Lines *lines, int kept, Arena *arena);
