/* One-dimensional complex FFTs on FFTW. Plans are shared, last as long as the process, and run from any thread. */
#pragma once

#include <complex.h>
#include <stdbool.h>
#include <stddef.h>

typedef float complex Complex;
typedef struct Fft Fft;

/* NULL when memory runs out. */
const Fft *fft_plan(int length);

/* A row length that keeps every row of an arena allocation aligned as the transforms need. */
static inline int fft_stride(int length) { return (length + 7) & ~7; }

/* Unscaled, between distinct aligned rows. */
void fft_forward(const Fft *fft, const Complex *in, Complex *out);
void fft_inverse(const Fft *fft, const Complex *in, Complex *out);

enum { FFT_GROUP = 8, FFT_MAX_LENGTH = 1 << 14 }; /* columns in a cache line; the longest that fft_axis takes */

/* In place along one axis of data[outer][length][pitch], for the first `inner` of each pitch. Unitary, and centred on
 * length / 2 in both domains. */
void fft_axis(const Fft *fft, Complex *data, size_t outer, size_t inner, size_t pitch, bool inverse);

/* The same, on the calling thread. */
void fft_axis_alone(const Fft *fft, Complex *data, size_t outer, size_t inner, size_t pitch, bool inverse);

/* exp(2 pi i position frequency / length) */
Complex fft_wave(int position, int frequency, int length);
