#include "recon/fft.h"

#include <fftw3.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>

#include "recon/arena.h"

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

Complex fft_wave(int position, int frequency, int length) {
    float angle = (float)(2 * M_PI * (double)((long)position * frequency % length) / length);
    return cosf(angle) + I * sinf(angle);
}
