/* The SENSE operator for a device. Coil images are [rows][coils][columns] complex pairs, as the maps are. */
#pragma once

#include "recon/loop.h"

/* A row is one of a coil. */
LOOP(expand_loop, float *coils; const float *maps, *image; size_t count, columns) {
    const float *pixels = a.image + 2 * (row / a.count) * a.columns, *map = a.maps + 2 * row * a.columns;
    EACH(i) {
        a.coils[2 * (row * a.columns + i)] = map[2 * i] * pixels[2 * i] - map[2 * i + 1] * pixels[2 * i + 1];
        a.coils[2 * (row * a.columns + i) + 1] = map[2 * i] * pixels[2 * i + 1] + map[2 * i + 1] * pixels[2 * i];
    }
}

/* `slots` has each frequency's place among the lines, or -1. Without `data`, this only masks the spectra. */
LOOP(sample_loop, float *coils, *data; const int *slots; size_t lines, columns; float gain; bool back) {
    for (size_t i = 2 * first; i < 2 * end; i++) {
        int slot = a.slots[i / 2];
        float *value = a.coils + 2 * row * a.columns + i,
              *kept = a.data && slot >= 0 ? a.data + 2 * (row * a.lines + slot) + i % 2 : value;
        *(a.back ? value : kept) = slot < 0 ? 0 : a.gain * *(a.back ? kept : value);
    }
}

LOOP(reduce_loop, float *image; const float *maps, *coils; size_t count, columns) {
    for (size_t i = first; i < end; i++) {
        float real = 0, imaginary = 0;
        for (size_t coil = 0; coil < a.count; coil++) {
            size_t place = 2 * ((row * a.count + coil) * a.columns + i);
            real += a.maps[place] * a.coils[place] + a.maps[place + 1] * a.coils[place + 1];
            imaginary += a.maps[place] * a.coils[place + 1] - a.maps[place + 1] * a.coils[place];
        }
        a.image[2 * (row * a.columns + i)] = real;
        a.image[2 * (row * a.columns + i) + 1] = imaginary;
    }
}
