#include "mri/coils.h"

#include <math.h>

#include "recon/linalg.h"
#include "recon/vectors.h"

enum { SAMPLES_PER_COIL = 8 };      /* fewer would make the whitener itself noisy */
static const float LOADING = 1e-3F; /* keeps a dead channel from being amplified */

bool coils_whiten(MriScan *scan, const NoiseReadout *readouts, int count, Arena *arena) {
    SCRATCH(scratch);
    int coils = scan->coils, longest = 0;
    double samples = 0, peak = 0;
    for (int i = 0; i < count; i++) {
        longest = MAX(longest, readouts[i].count);
        samples += readouts[i].count;
        peak = fmax(peak, vector_max(readouts[i].samples, (size_t)2 * coils * readouts[i].count));
    }
    if (samples < SAMPLES_PER_COIL * coils || peak < 1e-30)
        return true;
    size_t entries = (size_t)coils * coils;
    Complex *covariance = NEW(&scratch, Complex, entries), *scaled = NEW(&scratch, Complex, (size_t)coils * longest);
    Complex *whitener = NEW(arena, Complex, entries), *colourer = NEW(arena, Complex, entries);
    if (scratch.failed || arena->failed)
        return false;
    for (const NoiseReadout *readout = readouts; readout < readouts + count; readout++) {
        float gain = (float)(sqrtf(readout->variance_ratio) / peak);
        for (int i = 0; i < coils * readout->count; i++)
            scaled[i] = gain * ((const Complex *)readout->samples)[i];
        matrix_add_gram(coils, readout->count, scaled, covariance);
    }
    double mean = 0;
    for (int coil = 0; coil < coils; coil++)
        mean += crealf(covariance[coil * coils + coil]) / (double)coils;
    vector_scale((float *)covariance, (float)(1 / mean), 2 * entries);
    for (int coil = 0; coil < coils; coil++)
        covariance[coil * coils + coil] += LOADING;
    if (matrix_cholesky(coils, covariance, colourer, whitener)) {
        scan->whitener = whitener;
        scan->colourer = colourer;
        scan->noise = (float)(peak * sqrt(mean / samples));
    }
    return true;
}

const Complex *coils_compress(const Lines *lines, int kept, Arena *arena) {
    int coils = lines->coils;
    Complex *gram = NEW(arena, Complex, (size_t)coils * coils), *vectors = NEW(arena, Complex, (size_t)coils * coils);
    if (arena->failed)
        return NULL;
    matrix_add_gram(coils, lines->count * lines->samples, lines->values, gram);
    if (matrix_eigenvectors(coils, gram, -1, vectors) < 0)
        return NULL;
    for (int row = 0; row < kept; row++)
        for (int coil = 0; coil < coils; coil++)
            gram[row * coils + coil] = conjf(vectors[coil * coils + row]);
    return gram;
}
