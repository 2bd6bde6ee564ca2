/* Seeded random numbers. A stream is split by labels, so that work can be shared among threads in any order. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint64_t state;
} Random;

Random random_split(Random parent, uint64_t label);

/* In (low, high). */
double random_uniform(Random *random, double low, double high);
double random_normal(Random *random);
double random_poisson(Random *random, double mean);

/* values[i] += deviation * N(0, 1) */
void random_add_noise(Random random, float deviation, float *values, size_t count);
