/* One-dimensional complex FFTs on FFTW. Plans are shared, last as long as the process, and run from any thread. */
#pragma once

#include <complex.h>

typedef float complex Complex;
typedef struct Fft Fft;

/* NULL when memory runs out. */
const Fft *fft_plan(int length);

/* A row length that keeps every row of an arena allocation aligned as the transforms need. */
static inline int fft_stride(int length) { return (length + 7) & ~7; }

/* Unscaled, between distinct aligned rows. */
void fft_forward(const Fft *fft, const Complex *in, Complex *out);
void fft_inverse(const Fft *fft, const Complex *in, Complex *out);

/* exp(2 pi i position frequency / length) */
Complex fft_wave(int position, int frequency, int length);
