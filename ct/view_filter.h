/* Convolves every view of a sinogram with one even kernel. */
#pragma once

#include "recon/arena.h"
#include "recon/fft.h"

typedef struct {
    int cells, length, threads; /* `length` leaves room against wrap-around */
    float *response;            /* [length], in FFT order; the caller fills it */
    const Fft *fft;
    Complex *work; /* [threads][2][length] */
} ViewFilter;

bool view_filter_init(ViewFilter *filter, int cells, Arena *arena);
void view_filter_apply(const ViewFilter *filter, float *sinogram, int views);

/* On the calling thread, with the work memory of this one. */
void view_filter_apply_alone(const ViewFilter *filter, float *sinogram, int views, int thread);

/* In cycles a cell, from 0 to 0.5. */
static inline double view_filter_frequency(const ViewFilter *filter, int index) {
    return (double)(2 * index <= filter->length ? index : filter->length - index) / filter->length;
}
