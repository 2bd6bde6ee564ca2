/* A 2D Cartesian MRI scan. Axis 0 is the readout and axis 1 the phase direction. */
#pragma once

#include "recon/fft.h"

typedef struct {
    int coils;
    int encoded[2], matrix[2]; /* the image is the middle of the encoded field of view */
    int centre_step;           /* kspace_encode_step_1 of the line through the centre of k-space */

    /* From the noise scan, if there is one: [coils][coils] matrices into and out of coils with white noise. */
    const Complex *whitener, *colourer;
    float noise; /* of one complex sample after whitening */
} MriScan;

/* The row of k-space, whose centre is encoded[1] / 2. */
static inline int mri_line(const MriScan *scan, int step) { return step - scan->centre_step + scan->encoded[1] / 2; }
