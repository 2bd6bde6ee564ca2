/* The layers that a device runs besides convolutions. */
#pragma once

#include "recon/loop.h"

/* out = x + y, or x y, with an optional ReLU. `y` is optional, and repeats with this period. */
LOOP(combine_loop, float *out; const float *x, *y; size_t period; bool multiply, relu) {
    EACH(i) {
        float other = a.y ? a.y[i % a.period] : 0, value = a.multiply ? a.x[i] * other : a.x[i] + other;
        a.out[i] = a.relu && value < 0 ? 0 : value;
    }
}

/* SpaceToDepth and DepthToSpace, over a row of the fine image. */
LOOP(block_loop, float *out; const float *in; size_t columns, channels, block; bool folding, channels_outermost) {
    for (size_t i = first; i < end; i++) {
        size_t column = i / a.channels, channel = i % a.channels, area = a.block * a.block;
        size_t within = row % a.block * a.block + column % a.block, fine = row * a.columns * a.channels + i;
        size_t coarse = (row / a.block * (a.columns / a.block) + column / a.block) * area * a.channels +
                        (a.channels_outermost ? channel * area + within : within * a.channels + channel);
        a.out[a.folding ? coarse : fine] = a.in[a.folding ? fine : coarse];
    }
}
