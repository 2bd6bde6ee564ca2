/* The acquired k-space lines of one slice, transformed along the readout and cut to the image's width. */
#pragma once

#include "mri/scan.h"
#include "recon/problem.h"

typedef struct {
    int coils, count, samples, total; /* `count` of the `total` lines are here */
    int *positions;                   /* [count], rising */
    Complex *values;                  /* [coils][count][samples] */
    float averages;                   /* readouts behind a line, as far as its noise goes */
} Lines;

typedef enum { LINES_FOR_IMAGE, LINES_FOR_MAPS } LineUse;

/* Readouts of one line are averaged. A line that has no readout flagged for this use takes any other.
 * Values are multiplied by `gain`. False when memory runs out. */
bool lines_collect(const MriScan *scan, Readouts readouts, LineUse use, float gain, Arena *arena, Lines *lines);

/* Replaces the coils by `coils` combinations of them: matrix[coils][lines->coils]. */
bool lines_mix(Lines *lines, const Complex *matrix, int coils, Arena *arena);

/* The deviation of one sample's noise, from the outer lines at readout positions that hold the least signal. */
bool lines_estimate_noise(const Lines *lines, float *noise);

/* Root sum of squares of the coil images of fully sampled lines: image[samples][total]. */
bool lines_combine(const Lines *lines, float *image);

/* A line's place in a plain FFT of the image along the phase direction, and the factor that makes its value that
 * FFT's, given that both are centred on total / 2. */
static inline int line_fft_index(const Lines *lines, int line) {
    return (lines->positions[line] - lines->total / 2 + lines->total) % lines->total;
}

static inline Complex line_fft_factor(const Lines *lines, int line) {
    return fft_wave(-(lines->total / 2), lines->positions[line] - lines->total / 2, lines->total);
}
