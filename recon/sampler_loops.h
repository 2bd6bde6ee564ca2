/* The loops of the samplers. A network's arrays are padded, so their rows are longer than an image's. */
#pragma once

#include "recon/loop.h"

enum { HINT_IMAGES = 3 };

LOOP(show_loop, float *image, *hints; const float *noisy, *hint, *estimate, *correction; size_t columns, padded, channels; float scale, gain) {
    for (size_t column = first; column < end; column++)
        for (size_t c = 0; c < a.channels; c++) {
            size_t from = (row * a.columns + column) * a.channels + c, to = (row * a.padded + column) * a.channels;
            float *stack = a.hints + HINT_IMAGES * to + c;
            a.image[to + c] = a.scale * a.noisy[from];
            stack[0] = a.hint[from];
            stack[a.channels] = a.estimate[from];
            stack[2 * a.channels] = a.gain * a.correction[from];
        }
}

LOOP(propose_loop, float *out, *spread; const float *base, *output, *trust; size_t columns, padded, channels; float skip, gain, widest) {
    size_t start = row * a.columns, padded_start = row * a.padded;
    for (size_t i = first * a.channels; i < end * a.channels; i++)
        a.out[start * a.channels + i] =
            a.skip * a.base[start * a.channels + i] + a.gain * a.output[padded_start * a.channels + i];
    EACH(i) {
        float trust = a.trust[padded_start + i], root = trust / 2 + sqrtf(1 + trust * trust / 4);
        a.spread[start + i] = a.widest * (root * root > 1e-6F ? root * root : 1e-6F);
    }
}

/* `step` is 2 for a real image under a complex model. */
LOOP(pad_loop, float *input; const float *image; size_t width, stride, step; float scale) {
    EACH(i)
        a.input[row * a.stride + i * a.step] = a.scale * a.image[row * a.width + i];
}

LOOP(denoised_loop, float *image; const float *output; size_t width, stride, step; float skip, gain, lowest) {
    EACH(i) {
        float value = a.skip * a.image[row * a.width + i] + a.gain * a.output[row * a.stride + i * a.step];
        a.image[row * a.width + i] = value < a.lowest ? a.lowest : value;
    }
}

/* From white noise to data with it. Without `variance`, all have `even`. */
LOOP(perturb_loop, float *noise; const float *data, *variance; float even) {
    EACH(i)
        a.noise[i] = a.data[i] + a.noise[i] * sqrtf(a.variance ? a.variance[i] : a.even);
}

LOOP(whiten_loop, float *data; const float *variance; float even) {
    EACH(i)
        a.data[i] /= sqrtf(a.variance ? a.variance[i] : a.even);
}
LOOP(mark_loop, float *data) {
    EACH(i)
        a.data[i] = a.data[i] != 0 ? 1 : 0;
}
