#include "mri/espirit.h"

#include <math.h>
#include <omp.h>
#include <string.h>

#include "mri/kernels.h"
#include "recon/linalg.h"
#include "recon/vectors.h"

enum { KERNEL = 5, LAGS = 2 * KERNEL - 1, POWER_ITERATIONS = 6 };
static const double SUBSPACE_THRESHOLD = 0.01; /* on singular values, relative to the largest */
static const double NOISE_MARGIN = 1.2;        /* over the largest singular value that noise alone would give */

/* A patch is [coils][height lines][KERNEL samples]. */
typedef struct {
    int height, size, count;
} Patches;

static void fill_patches(const Centre *centre, Patches patches, Complex *matrix) {
    int across = centre->samples - KERNEL + 1;
    for (int entry = 0; entry < patches.size; entry++) {
        int sample = entry % KERNEL, line = entry / KERNEL % patches.height, coil = entry / KERNEL / patches.height;
        for (int shift = 0; shift < patches.count / across; shift++, matrix += across)
            memcpy(matrix, centre->values + ((size_t)coil * centre->lines + line + shift) * centre->samples + sample,
                   across * sizeof *matrix);
    }
}

static double largest_eigenvalue(int size, const Complex *gram, Complex *vector, Complex *next) {
    double largest = 0;
    for (int i = 0; i < size; i++)
        vector[i] = 1;
    for (int iteration = 0; iteration < 9; iteration++) {
        matrix_multiply(size, size, 1, gram, vector, next);
        largest = vector_norm((float *)next, 2 * (size_t)size);
        for (int i = 0; i < size; i++)
            vector[i] = next[i] / (float)(largest + 1e-30);
    }
    return largest;
}

/* spectrum[coil][coil][line lag][sample lag]: the projector onto the signal's patches, summed along its diagonals.
 * Its Fourier transform is each pixel's coil-by-coil matrix. */
static bool find_spectrum(const Centre *centre, float noise, Complex *spectrum) {
    SCRATCH(scratch);
    int height = CLAMP((centre->lines + 1) / 3, 2, KERNEL), size = centre->coils * height * KERNEL,
        taps = height * KERNEL;
    Patches patches = {height, size, (centre->lines - height + 1) * (centre->samples - KERNEL + 1)};
    size_t entries = (size_t)size * size;
    Complex *matrix = NEW(&scratch, Complex, (size_t)size * patches.count), *gram = NEW(&scratch, Complex, entries);
    Complex *vectors = NEW(&scratch, Complex, entries);
    if (scratch.failed)
        return false;
    fill_patches(centre, patches, matrix);
    matrix_add_gram(size, patches.count, matrix, gram);
    double largest = largest_eigenvalue(size, gram, vectors, vectors + size);
    double noise_edge = pow(NOISE_MARGIN * noise * (sqrt(patches.count) + sqrt(size)), 2);
    double threshold = fmin(fmax(SUBSPACE_THRESHOLD * SUBSPACE_THRESHOLD * largest, noise_edge), largest / 4);
    if (matrix_eigenvectors(size, gram, (float)threshold, vectors) < 0)
        return false;
    memset(gram, 0, entries * sizeof *gram);
    matrix_add_gram(size, size, vectors, gram);
    for (int a = 0; a < size; a++)
        for (int b = 0; b < size; b++) {
            int line_lag = a % taps / KERNEL - b % taps / KERNEL, sample_lag = a % KERNEL - b % KERNEL;
            int pair = a / taps * centre->coils + b / taps;
            spectrum[(pair * LAGS + line_lag + KERNEL - 1) * LAGS + sample_lag + KERNEL - 1] +=
                gram[a * size + b] / (float)taps;
        }
    return true;
}

static void normalise(int coils, int columns, Complex *maps) {
    for (int column = 0; column < columns; column++) {
        float energy = 0;
        for (int i = column; i < coils * columns; i += columns)
            energy += crealf(maps[i] * conjf(maps[i]));
        float scale = energy > 1e-30F ? 1 / sqrtf(energy) : 0;
        for (int i = column; i < coils * columns; i += columns)
            maps[i] *= scale;
        if (scale == 0)
            maps[column] = 1;
    }
}

/* Power iterations find each pixel's leading eigenvector and keep the phase of their start, the smooth coil images. */
static void refine_row(const Centre *centre, const Complex *matrices, Complex *maps, Complex *next) {
    const MriKernels *kernels = SELECT_KERNELS(mri_kernels);
    size_t coils = centre->coils, columns = centre->columns;
    for (int iteration = 0; iteration < POWER_ITERATIONS; iteration++) {
        memset(next, 0, coils * columns * sizeof *next);
        for (size_t pair = 0; pair < coils * coils; pair++)
            kernels->add_product(next + pair / coils * columns, matrices + pair * columns,
                                 maps + pair % coils * columns, (int)columns);
        memcpy(maps, next, coils * columns * sizeof *next);
    }
}

bool espirit_maps(const Centre *centre, float noise, Complex *maps) {
    SCRATCH(scratch);
    int coils = centre->coils, pairs = coils * coils, columns = centre->columns, threads = omp_get_max_threads();
    size_t row_size = (size_t)coils * columns, work_size = (size_t)pairs * (LAGS + columns) + row_size;
    Complex *spectrum = NEW(&scratch, Complex, (size_t)pairs * LAGS * LAGS),
            *work = NEW(&scratch, Complex, work_size * threads);
    Complex *column_waves = NEW(&scratch, Complex, (size_t)LAGS * columns);
    if (scratch.failed || (coils > 1 && !find_spectrum(centre, noise, spectrum)))
        return false;
    for (int i = 0; i < LAGS * columns; i++)
        column_waves[i] = fft_wave(i % columns - columns / 2, i / columns - (KERNEL - 1), columns);
#pragma omp parallel for num_threads(threads)
    for (int row = 0; row < centre->rows; row++) {
        Complex *matrices = work + work_size * omp_get_thread_num(), *next = matrices + (size_t)pairs * columns;
        Complex *lags = next + row_size, *out = maps + row * row_size, row_waves[2 * LAGS];
        centre_image_row(centre, row, next, out);
        if (coils > 1) {
            for (int lag = 0; lag < LAGS; lag++)
                row_waves[lag] = fft_wave(row - centre->rows / 2, lag - (KERNEL - 1), centre->rows);
            matrix_multiply(pairs * LAGS, LAGS, 1, spectrum, row_waves, lags);
            matrix_multiply(pairs, LAGS, columns, lags, column_waves, matrices);
            refine_row(centre, matrices, out, next);
        }
        normalise(coils, columns, out);
    }
    return true;
}
