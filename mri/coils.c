#include "mri/coils.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "recon/linalg.h"
#include "recon/vectors.h"

enum { MOST_COILS = 16, MOST_COILS_3D = 12 };
enum { SAMPLES_PER_COIL = 8 };      /* fewer would make the whitener itself noisy */
enum { CENTRAL_LINES = 8 };         /* every round of a scan has these, so its virtual coils stay the same */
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

int coils_kept(const MriScan *scan, int channels) {
    return MIN(channels, scan->grid[2] > 1 ? MOST_COILS_3D : MOST_COILS);
}

const Complex *coils_after_whitening(const MriScan *scan, const Complex *matrix, int kept, Arena *arena) {
    Complex *product = scan->whitener ? NEW(arena, Complex, (size_t)kept * scan->coils) : NULL;
    if (product)
        matrix_multiply(kept, scan->coils, scan->coils, matrix, scan->whitener, product);
    return scan->whitener ? product : matrix;
}

const Complex *coils_compress(const Lines *lines, int kept, Arena *arena) {
    int coils = lines->coils;
    Complex *gram = NEW(arena, Complex, (size_t)coils * coils), *vectors = NEW(arena, Complex, (size_t)coils * coils);
    if (arena->failed)
        return NULL;
    Complex *central = NEW(arena, Complex, (size_t)coils * lines->samples);
    for (int line = 0; central && line < lines->count; line++) {
        if (abs(2 * (lines->positions[line] % lines->total - lines->total / 2) + 1) > CENTRAL_LINES)
            continue;
        for (size_t coil = 0; coil < (size_t)coils; coil++)
            memcpy(central + coil * lines->samples, lines->values + (coil * lines->count + line) * lines->samples,
                   lines->samples * sizeof *central);
        matrix_add_gram(coils, lines->samples, central, gram);
    }
    if (!central || matrix_eigenvectors(coils, gram, -1, vectors) < 0)
        return NULL;
    for (int row = 0; row < kept; row++)
        for (int coil = 0; coil < coils; coil++)
            gram[row * coils + coil] = conjf(vectors[coil * coils + row]);
    return gram;
}
