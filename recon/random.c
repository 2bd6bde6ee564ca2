#include "recon/random.h"

#include <math.h>

/* SplitMix64 (Steele, Lea and Flood 2014). */
static uint64_t next(Random *random) {
    uint64_t z = random->state += 0x9e3779b97f4a7c15;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    return z ^ (z >> 31);
}

Random random_split(Random parent, uint64_t label) {
    Random child = {next(&parent) ^ label};
    return (Random){next(&child)};
}

double random_uniform(Random *random, double low, double high) {
    return low + (high - low) * ((double)(next(random) >> 12) + 0.5) * 0x1p-52;
}

static void normal_pair(Random *random, float pair[2]) {
    float radius = sqrtf(-2 * logf((float)random_uniform(random, 0, 1)));
    float angle = (float)random_uniform(random, 0, 2 * M_PI);
    pair[0] = radius * cosf(angle);
    pair[1] = radius * sinf(angle);
}

double random_normal(Random *random) {
    float pair[2];
    normal_pair(random, pair);
    return pair[0];
}

double random_poisson(Random *random, double mean) {
    if (mean > 50) { /* a normal with the Poisson's skew */
        double z = random_normal(random);
        return fmax(0, round(mean + sqrt(mean) * z + (z * z - 1) / 6));
    }
    int count = -1;
    for (double product = exp(mean); product >= 1; count++)
        product *= random_uniform(random, 0, 1);
    return count;
}

void random_add_noise(Random random, float deviation, float *values, size_t count) {
#pragma omp parallel for if (count > 8192)
    for (size_t i = 0; i < count; i += 2) {
        Random own = random_split(random, i);
        float pair[2];
        normal_pair(&own, pair);
        values[i] += deviation * pair[0];
        if (i + 1 < count)
            values[i + 1] += deviation * pair[1];
    }
}
