#include "recon/components.h"

#include <math.h>

#include "recon/arena.h"
#include "recon/linalg.h"
#include "recon/vectors.h"

/* The samples are few, so the eigenvectors are those of their Gram matrix. */
bool components_find(const float *samples, int count, size_t size, int wanted, float *const *out) {
    SCRATCH(scratch);
    float *centred = NEW(&scratch, float, count *size), *mean = NEW(&scratch, float, size);
    Complex *gram = NEW(&scratch, Complex, (size_t)count * count),
            *vectors = NEW(&scratch, Complex, (size_t)count * count);
    if (scratch.failed)
        return false;
    for (size_t i = 0; i < (size_t)count; i++)
        vector_add_scaled(mean, mean, 1 / (float)count, samples + i * size, size);
    for (size_t i = 0; i < (size_t)count; i++)
        vector_add_scaled(centred + i * size, samples + i * size, -1, mean, size);
    double length = vector_norm(centred, count * size);
    vector_scale(centred, length > 0 ? (float)(1 / length) : 0, count * size);
    for (size_t i = 0; i < (size_t)count * count; i++)
        gram[i] = (float)vector_dot(centred + i / count * size, centred + i % count * size, size);
    if (matrix_eigenvectors(count, gram, 1e-6F, vectors) < 0)
        return false;
    for (int k = 0; k < wanted; k++) {
        float *components = out[k];
        Complex largest = 0;
        for (int i = 0; i < count; i++)
            largest = cabsf(vectors[i * count + k]) > cabsf(largest) ? vectors[i * count + k] : largest;
        vector_fill(components, 0, size);
        for (size_t i = 0; largest != 0 && i < (size_t)count; i++)
            vector_add_scaled(components, components, crealf(vectors[i * count + k] * conjf(largest)) / cabsf(largest),
                              centred + i * size, size);
        float extreme = 0;
        for (size_t i = 0; i < size; i++)
            extreme = fabsf(components[i]) > fabsf(extreme) ? components[i] : extreme;
        vector_scale(components, (float)copysign(length / sqrt(count - 1.0), extreme), size);
    }
    return true;
}
