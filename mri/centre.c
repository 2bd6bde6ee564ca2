#include "mri/centre.h"

#include <math.h>
#include <omp.h>
#include <stdlib.h>

#include "recon/linalg.h"
#include "recon/vectors.h"

enum { MOST_SAMPLES = 48, LEAST_REACH = 4, WINDOW_SAMPLES = 16 };

/* A triangle's transform is never negative, so the smooth image has the object's phase, with no flips from ringing. */
static float triangle(int frequency, int reach) { return fmaxf(0, 1 - (float)abs(frequency) / (float)reach); }

static bool is_whole(const Lines *lines, Region region) {
    for (int z = region.first[1]; z < region.first[1] + region.size[1]; z++)
        for (int y = region.first[0]; y < region.first[0] + region.size[0]; y++)
            if (lines_find(lines, y, z) < 0)
                return false;
    return true;
}

/* Grows each of its four sides in turn. */
Region centre_region(const Lines *lines) {
    Region region = {{lines->total / 2, lines->partitions / 2}, {1, 1}};
    if (!is_whole(lines, region))
        return (Region){0};
    for (int side = 0, stuck = 0; stuck < 4; side = (side + 1) % 4) {
        Region grown = region;
        grown.first[side % 2] -= side / 2;
        grown.size[side % 2]++;
        stuck = is_whole(lines, grown) ? 0 : stuck + 1;
        region = stuck ? region : grown;
    }
    return region;
}

static int window_reach(Band band) { return MIN(band.below, band.above) + 1; }

bool centre_init(Centre *centre, int coils, int rows, int columns, const Band bands[2], Arena *arena) {
    int samples = bands[0].below + bands[0].above + 1, lines = bands[1].below + bands[1].above + 1;
    *centre = (Centre){coils,
                       samples,
                       lines,
                       rows,
                       columns,
                       NEW(arena, Complex, (size_t)coils * lines * samples),
                       NEW(arena, Complex, (size_t)rows * samples),
                       NEW(arena, Complex, (size_t)lines * columns)};
    if (arena->failed)
        return false;
    for (int i = 0; i < rows * samples; i++) {
        int frequency = i % samples - bands[0].below;
        centre->row_waves[i] = fft_wave(i / samples - rows / 2, frequency, rows) *
                               triangle(frequency, MIN(WINDOW_SAMPLES, window_reach(bands[0])));
    }
    for (int i = 0; i < lines * columns; i++) {
        int frequency = i / columns - bands[1].below;
        centre->column_waves[i] =
            fft_wave(i % columns - columns / 2, frequency, columns) * triangle(frequency, window_reach(bands[1]));
    }
    return true;
}

static Band band_of(Region region, int axis, int size) {
    return (Band){size / 2 - region.first[axis], region.first[axis] + region.size[axis] - 1 - size / 2};
}

static bool find_in_slab(const Lines *lines, Region region, int plane, Arena *arena, Centre *centre) {
    Band bands[2] = {band_of(region, 1, lines->partitions), band_of(region, 0, lines->total)};
    if (!centre_init(centre, lines->coils, lines->partitions, lines->total, bands, arena))
        return false;
    for (int i = 0, size = centre->lines * centre->samples; i < size; i++) {
        size_t line = lines_find(lines, region.first[0] + i / centre->samples, region.first[1] + i % centre->samples);
        for (size_t coil = 0; coil < (size_t)lines->coils; coil++)
            centre->values[coil * size + i] = lines->values[(coil * lines->count + line) * lines->samples + plane];
    }
    return true;
}

/* A slice's lines go back to k-space along the readout, of which an asymmetric echo has only a part. */
bool centre_find(const Lines *lines, Region region, int plane, Arena *arena, Centre *centre) {
    if (lines->partitions > 1)
        return find_in_slab(lines, region, plane, arena, centre);
    int rows = lines->samples, most = MIN(MOST_SAMPLES, rows),
        shorter = MAX(MIN(lines->bands[0].below, lines->bands[0].above + 1), LEAST_REACH);
    Band bands[2] = {{MIN(most / 2, shorter), MIN(most - most / 2, shorter + rows % 2) - 1},
                     band_of(region, 0, lines->total)};
    int samples = bands[0].below + bands[0].above + 1, first = lines_find(lines, region.first[0], 0);
    Complex *transform = NEW(arena, Complex, (size_t)rows * samples);
    if (!centre_init(centre, lines->coils, rows, lines->total, bands, arena))
        return false;
    for (int i = 0; i < rows * samples; i++)
        transform[i] = conjf(fft_wave(i / samples - rows / 2, i % samples - bands[0].below, rows)) / sqrtf((float)rows);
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
