/* The acquired k-space lines of one slice or slab, transformed along the readout and cut to the image's width. */
#pragma once

#include "mri/readout.h"

typedef struct {
    int coils, count, samples; /* `count` lines are here, */
    int total, partitions;     /* of total * partitions */
    int *positions;            /* [count], rising: partition * total + line */
    Complex *values;           /* [coils][count][samples] */
    float averages;            /* readouts behind a line, as far as its noise goes */
    Band bands[3];
    bool has_gaps; /* within the bands */
} Lines;

typedef enum { LINES_FOR_IMAGE, LINES_FOR_MAPS } LineUse;

/* `count` combinations of the coils: rows of matrix[][coils] or, without one, the coils themselves, from `first`. */
typedef struct {
    const Complex *matrix;
    int first, count;
    float gain;
} Mixture;

/* Everything but the values. Readouts of one line are averaged. A line that has no readout flagged for this use takes
 * any other. False when memory runs out. */
bool lines_survey(const MriScan *scan, Readouts readouts, LineUse use, Arena *arena, Lines *lines);

/* Also the values. */
bool lines_collect(const ReadoutPlan *plan, Readouts readouts, LineUse use, Mixture mixture, Arena *arena,
                   Lines *lines);

/* Replaces the coils by `coils` combinations of them: matrix[coils][lines->coils]. */
bool lines_mix(Lines *lines, const Complex *matrix, int coils, Arena *arena);

/* The deviation of one value's noise, from the outer lines at readout positions that hold the least signal. */
bool lines_estimate_noise(const Lines *lines, float *noise);

/* One coil's image[samples][partitions][total], with zeros for the missing lines. */
bool lines_to_image(const Lines *lines, int coil, Complex *image);

/* The index of the line at this place, or -1. */
int lines_find(const Lines *lines, int line, int partition);

/* A 2D line's place in a plain FFT of the image along the phase direction, and the factor that makes its value that
 * FFT's, given that both are centred on total / 2. */
static inline int line_fft_index(const Lines *lines, int line) {
    return (lines->positions[line] - lines->total / 2 + lines->total) % lines->total;
}

static inline Complex line_fft_factor(const Lines *lines, int line) {
    return fft_wave(-(lines->total / 2), lines->positions[line] - lines->total / 2, lines->total);
}
