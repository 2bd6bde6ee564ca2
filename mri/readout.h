/* From a Cartesian readout's samples to a row of the image: reversal, asymmetric echoes, oversampling, ramp sampling
 * and the ghost correction of EPI. */
#pragma once

#include "mri/scan.h"
#include "recon/problem.h"

typedef struct {
    const MriScan *scan;
    const Fft *fft;
    int longest; /* of the readouts */
    struct UnevenReadout *uneven;
    Complex *ghost;   /* [matrix[0]]: the factor for forward lines, and its conjugate for reversed ones; or NULL */
    Band band;        /* in the image's frequencies */
    float noise_gain; /* from a sample to a pixel of the row */
    const char *warning;
} ReadoutPlan;

bool readout_plan(const MriScan *scan, Readouts readouts, Arena *arena, ReadoutPlan *plan, Error *error);

/* Of complex numbers, for readout_transform. */
size_t readout_work_size(const ReadoutPlan *plan);

/* out[matrix[0]], from one coil's samples times `gain`. `work` is aligned. */
void readout_transform(const ReadoutPlan *plan, const Readout *readout, const Complex *samples, float gain,
                       Complex *out, Complex *work);
