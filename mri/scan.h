/* An MRI scan. Axis 0 is the readout, axis 1 the phase direction and axis 2 the partitions of a 3D scan.
 *
 * Inside this folder an image is [x][z][y]: the readout is transformed first, so each x is a problem of its own. */
#pragma once

#include "recon/fft.h"

enum { MAX_SPACES = 8 };

/* One encoding space of the header. */
typedef struct {
    double fov[3];       /* mm */
    int size[3];         /* encodedSpace's matrix; 0 for a space that the header lacks */
    int centre[3];       /* the step through the centre of k-space; unused for the readout, as are the limits */
    int low[3], high[3]; /* the steps of the full protocol */
} KSpace;

/* The readout gradient of a ramp-sampled scan, in microseconds. `up` is 0 for any other. */
typedef struct {
    double up, flat, down, delay, dwell;
} Trapezoid;

typedef struct {
    KSpace spaces[MAX_SPACES];
    int space;     /* that of the image */
    int grid[3];   /* the encoded field of view in the image's pixels: k-space is padded or cut to this */
    int matrix[3]; /* the image, which is the middle of the grid */
    bool is_epi;
    Trapezoid ramps;
    double trajectory_unit; /* in cycles a pixel; 0 for a Cartesian scan */

    /* From the noise scan, if there is one: [coils][coils] matrices into and out of coils with white noise. */
    int coils;
    const Complex *whitener, *colourer;
    float noise; /* of one complex sample after whitening */
} MriScan;

static inline const KSpace *mri_space(const MriScan *scan) { return &scan->spaces[scan->space]; }

/* The row of encodedSpace, whose centre is half its size. */
static inline int mri_line(const MriScan *scan, int step) {
    return step - mri_space(scan)->centre[1] + mri_space(scan)->size[1] / 2;
}

/* The part of an axis of k-space that was acquired, about the centre: frequencies from -below to above. */
typedef struct {
    int below, above;
} Band;
