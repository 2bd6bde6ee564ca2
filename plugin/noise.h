/* A scan's noise readouts: its own, or those of the noise scan that it depends on. */
#pragma once

#include "plugin/header.h"
#include "recon/problem.h"

typedef struct {
    struct NoiseRow *rows;
    int count;
    size_t bytes;
    bool is_borrowed; /* until the scan has some of its own */
} Noise;

/* Keeps the readout's samples. This and the next are false when memory runs out. */
bool noise_add(Noise *noise, Arena *arena, Readout readout, float dwell);

/* Copies another scan's. Where both headers name their coils, the channels are put in this one's order. */
bool noise_borrow(Noise *noise, const Header *header, const Noise *from, const Header *from_header, Arena *arena);

/* Sets the whitener for `mri->coils` channels that are read at this dwell time, if the noise allows. */
bool noise_whiten(const Noise *noise, double dwell, double bandwidth, MriScan *mri, Arena *arena);
