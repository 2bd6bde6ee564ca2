#include "mri/centre.h"

#include <math.h>
#include <omp.h>
#include <stdlib.h>

#include "recon/linalg.h"
#include "recon/vectors.h"

enum { MOST_SAMPLES = 48, WINDOW_SAMPLES = 16 };

/* A triangle's transform is never negative, so the smooth image has the object's phase, with no flips from ringing. */
static float triangle(int frequency, int reach) { return fmaxf(0, 1 - (float)abs(frequency) / (float)reach); }

bool centre_find(const Lines *lines, Arena *arena, Centre *centre) {
    *centre = (Centre){.coils = lines->coils,
                       .samples = MIN(MOST_SAMPLES, lines->samples),
                       .rows = lines->samples,
                       .columns = lines->total};
    int middle = 0;
    while (middle < lines->count && lines->positions[middle] != lines->total / 2)
        middle++;
    if (middle == lines->count)
        return true;
    int first = middle, end = middle + 1;
    while (first > 0 && lines->positions[first - 1] == lines->positions[first] - 1)
        first--;
    while (end < lines->count && lines->positions[end] == lines->positions[end - 1] + 1)
        end++;
    centre->lines = end - first;

    int rows = centre->rows, samples = centre->samples, columns = centre->columns;
    Complex *transform = NEW(arena, Complex, (size_t)rows * samples);
    centre->values = NEW(arena, Complex, (size_t)centre->coils * centre->lines * samples);
    centre->row_waves = NEW(arena, Complex, (size_t)rows * samples);
    centre->column_waves = NEW(arena, Complex, (size_t)centre->lines * columns);
    if (arena->failed)
        return false;
    for (int i = 0; i < rows * samples; i++) {
        int frequency = i % samples - samples / 2;
        Complex wave = fft_wave(i / samples - rows / 2, frequency, rows);
        transform[i] = conjf(wave) / sqrtf((float)rows);
        centre->row_waves[i] = wave * triangle(frequency, MIN(WINDOW_SAMPLES, samples / 2));
    }
    for (int i = 0; i < centre->lines * columns; i++) {
        int frequency = first + i / columns - middle;
        centre->column_waves[i] = fft_wave(i % columns - columns / 2, frequency, columns) *
                                  triangle(frequency, MIN(middle - first + 1, end - middle));
    }
    for (int coil = 0; coil < centre->coils; coil++)
        matrix_multiply(centre->lines, rows, samples, lines->values + ((size_t)coil * lines->count + first) * rows,
                        transform, centre->values + (size_t)coil * centre->lines * samples);
    return true;
}

void centre_image_row(const Centre *centre, int row, Complex *work, Complex *out) {
    matrix_multiply(centre->coils * centre->lines, centre->samples, 1, centre->values,
                    centre->row_waves + (size_t)row * centre->samples, work);
    matrix_multiply(centre->coils, centre->lines, centre->columns, work, centre->column_waves, out);
}

bool centre_shading(const Centre *centre, const Complex *matrix, float *shading) {
    SCRATCH(scratch);
    int coils = centre->coils, columns = centre->columns, threads = omp_get_max_threads();
    size_t size = (size_t)coils * columns;
    Complex *work = NEW(&scratch, Complex, 2 * size * threads);
    if (!work)
        return false;
#pragma omp parallel for num_threads(threads)
    for (int row = 0; row < centre->rows; row++) {
        Complex *before = work + 2 * size * omp_get_thread_num(), *after = before + size;
        centre_image_row(centre, row, after, before);
        matrix_multiply(coils, coils, columns, matrix, before, after);
        for (int column = 0; column < columns; column++) {
            float energy_before = 1e-30F, energy_after = 1e-30F;
            for (size_t i = column; i < size; i += columns) {
                energy_before += crealf(before[i] * conjf(before[i]));
                energy_after += crealf(after[i] * conjf(after[i]));
            }
            shading[(size_t)row * columns + column] = sqrtf(energy_after / energy_before);
        }
    }
    return true;
}
