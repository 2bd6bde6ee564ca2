/* The loops of vectors.c, random.c and solvers.c. */
#pragma once

#include "recon/loop.h"

LOOP(fill_loop, float *out; float value) {
    EACH(i)
        a.out[i] = a.value;
}
LOOP(scale_loop, float *out; const float *x; float factor) {
    EACH(i)
        a.out[i] = a.factor * a.x[i];
}
LOOP(add_scaled_loop, float *out; const float *x, *y; float factor) {
    EACH(i)
        a.out[i] = a.x[i] + a.factor * a.y[i];
}
LOOP(multiply_loop, float *out; const float *x, *y) {
    EACH(i)
        a.out[i] = a.x[i] * a.y[i];
}
LOOP(add_product_loop, float *out; const float *x, *y) {
    EACH(i)
        a.out[i] += a.x[i] * a.y[i];
}

/* SplitMix64 (Steele, Lea and Flood 2014). */
SHARED_CODE uint64_t random_next(uint64_t *state) {
    uint64_t z = *state += 0x9e3779b97f4a7c15;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    return z ^ (z >> 31);
}

SHARED_CODE uint64_t random_child(uint64_t state, uint64_t label) {
    uint64_t child = random_next(&state) ^ label;
    return random_next(&child);
}

SHARED_CODE double random_share(uint64_t *state) { return ((double)(random_next(state) >> 12) + 0.5) * 0x1p-52; }

SHARED_CODE void random_pair(uint64_t *state, float pair[2]) {
    float radius = sqrtf(-2 * logf((float)random_share(state))), angle = (float)(2 * M_PI * random_share(state));
    pair[0] = radius * cosf(angle);
    pair[1] = radius * sinf(angle);
}

enum { NOISE_PAIRS_A_ROW = 1024 };

LOOP(noise_loop, float *values; size_t count; uint64_t state; float deviation) {
    for (size_t i = 2 * (row * NOISE_PAIRS_A_ROW + first); i < 2 * (row * NOISE_PAIRS_A_ROW + end) && i < a.count;
         i += 2) {
        uint64_t state = random_child(a.state, i);
        float pair[2];
        random_pair(&state, pair);
        a.values[i] += a.deviation * pair[0];
        if (i + 1 < a.count)
            a.values[i + 1] += a.deviation * pair[1];
    }
}

#define TINY_ENERGY 1e-20 /* keeps a solved system from dividing zero by zero */

/* The two halves of an iteration of conjugate gradients. Each row is a system of its own. */
LOOP(turn_loop, float *direction; const float *improved; const double *energy, *previous; size_t length) {
    float kept = a.previous ? (float)((a.energy[row] + TINY_ENERGY) / (a.previous[row] + TINY_ENERGY)) : 0;
    EACH(i)
        a.direction[row * a.length + i] = a.improved[row * a.length + i] + kept * a.direction[row * a.length + i];
}

LOOP(advance_loop, float *solution, *residual; const float *direction, *product; const double *energy, *curvature; size_t length) {
    float step =
        a.energy[row] > TINY_ENERGY ? (float)((a.energy[row] + TINY_ENERGY) / (a.curvature[row] + TINY_ENERGY)) : 0;
    EACH(i) {
        a.solution[row * a.length + i] += step * a.direction[row * a.length + i];
        a.residual[row * a.length + i] -= step * a.product[row * a.length + i];
    }
}

/* Scaling by the diagonal of the system keeps few iterations enough when the spread varies. Over complex pixels. */
LOOP(diagonal_loop, float *scale, *damping; const float *spread; float noise, density) {
    EACH(i) {
        float ratio = a.spread[i] / a.noise, damping = 1 / (1 + ratio * ratio * a.density);
        a.damping[2 * i] = a.damping[2 * i + 1] = damping;
        a.scale[2 * i] = a.scale[2 * i + 1] = ratio * sqrtf(damping);
    }
}

LOOP(damp_loop, float *out; const float *in, *scale, *damping) {
    EACH(i)
        a.out[i] = a.scale[i] * a.out[i] + a.damping[i] * a.in[i];
}
