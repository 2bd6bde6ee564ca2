#include "recon/fft.h"

#include <fftw3.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "recon/arena.h"
#include "recon/vectors.h"

struct Fft {
    int length;
    fftwf_plan forward, inverse;
    Fft *next;
};

static pthread_mutex_t planner_lock = PTHREAD_MUTEX_INITIALIZER; /* FFTW's planner is not thread-safe */
static Fft *plans;

static Fft *add_plan(int length) {
    SCRATCH(scratch);
    Complex *in = NEW(&scratch, Complex, length), *out = NEW(&scratch, Complex, length);
    Fft *fft = scratch.failed ? NULL : malloc(sizeof *fft);
    if (!fft)
        return NULL;
    /* A measured plan would make the rounding, and so the image, differ from run to run. */
    *fft = (Fft){length, fftwf_plan_dft_1d(length, in, out, FFTW_FORWARD, FFTW_ESTIMATE),
                 fftwf_plan_dft_1d(length, in, out, FFTW_BACKWARD, FFTW_ESTIMATE), plans};
    return plans = fft;
}

const Fft *fft_plan(int length) {
    pthread_mutex_lock(&planner_lock);
    Fft *fft = plans;
    while (fft && fft->length != length)
        fft = fft->next;
    if (!fft)
        fft = add_plan(length);
    pthread_mutex_unlock(&planner_lock);
    return fft;
}

void fft_forward(const Fft *fft, const Complex *in, Complex *out) {
    fftwf_execute_dft(fft->forward, (Complex *)in, out);
}

void fft_inverse(const Fft *fft, const Complex *in, Complex *out) {
    fftwf_execute_dft(fft->inverse, (Complex *)in, out);
}

/* `count` is a constant at each call, so that the loops over it unroll. */
static inline void transform_group(const Fft *fft, Complex *data, size_t count, size_t pitch, bool inverse) {
    size_t length = fft->length, half = length / 2, stride = fft_stride(fft->length) + FFT_GROUP;
    _Alignas(64) Complex work[(count + 1) * stride];
    float scale = 1 / sqrtf((float)length);
    for (size_t i = 0; i < length; i++)
        for (size_t k = 0, place = i < half ? i + length - half : i - half; k < count; k++)
            work[(k + 1) * stride + place] = data[i * pitch + k];
    for (size_t k = 0; k < count; k++)
        (inverse ? fft_inverse : fft_forward)(fft, work + (k + 1) * stride, work + k * stride);
    for (size_t i = 0; i < length; i++)
        for (size_t k = 0, place = i < half ? i + length - half : i - half; k < count; k++)
            data[i * pitch + k] = scale * work[k * stride + place];
}

static void transform_row(const Fft *fft, Complex *data, bool inverse) {
    size_t half = fft->length / 2, rest = fft->length - half, stride = fft_stride(fft->length);
    _Alignas(64) Complex work[2 * stride];
    float scale = 1 / sqrtf((float)fft->length);
    memcpy(mempcpy(work, data + half, rest * sizeof *data), data, half * sizeof *data);
    (inverse ? fft_inverse : fft_forward)(fft, work, work + stride);
    vector_copy_scaled((float *)data, (float *)(work + stride + rest), scale, 2 * half);
    vector_copy_scaled((float *)(data + half), (float *)(work + stride), scale, 2 * rest);
}

void fft_axis_alone(const Fft *fft, Complex *data, size_t outer, size_t inner, size_t pitch, bool inverse) {
    for (size_t block = 0; block < outer && fft->length > 1; block++, data += fft->length * pitch) {
        size_t column = 0;
        for (; column + FFT_GROUP <= inner; column += FFT_GROUP)
            transform_group(fft, data + column, FFT_GROUP, pitch, inverse);
        for (; column < inner; column++)
            pitch == 1 ? transform_row(fft, data, inverse) : transform_group(fft, data + column, 1, pitch, inverse);
    }
}

void fft_axis(const Fft *fft, Complex *data, size_t outer, size_t inner, size_t pitch, bool inverse) {
    size_t groups = (inner + FFT_GROUP - 1) / FFT_GROUP;
#pragma omp parallel for
    for (size_t job = 0; job < outer * groups; job++) {
        size_t first = job % groups * FFT_GROUP;
        fft_axis_alone(fft, data + job / groups * fft->length * pitch + first, 1, MIN(FFT_GROUP, inner - first), pitch,
                       inverse);
    }
}

Complex fft_wave(int position, int frequency, int length) {
    float angle = (float)(2 * M_PI * (double)((long)position * frequency % length) / length);
    return cosf(angle) + I * sinf(angle);
}
