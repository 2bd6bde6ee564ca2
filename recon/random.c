#include "recon/random.h"

#include "recon/vector_loops.h"

Random random_split(Random parent, uint64_t label) { return (Random){random_child(parent.state, label)}; }

double random_uniform(Random *random, double low, double high) {
    return low + (high - low) * random_share(&random->state);
}

double random_normal(Random *random) {
    float pair[2];
    random_pair(&random->state, pair);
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
    MAP(noise_loop, count / 2 / NOISE_PAIRS_A_ROW + 1, NOISE_PAIRS_A_ROW, values, count, random.state, deviation);
}
