/* The lines are already transformed along the readout, where a kernel's taps along it become waves. */
#include "mri/grappa.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "mri/kernels.h"
#include "recon/linalg.h"
#include "recon/vectors.h"

enum { MOST_SOURCES = 6, REACH = 8, SIDE = 2 * REACH + 1, SPARE_LINES = 3, MOST_PATTERNS = 400, MOST_FITS = 96 };
static const float DAMPING = 2e-5F; /* of the mean source energy */

typedef struct {
    int y, z;
} Offset;

/* Where a missing line's nearest acquired ones lie. */
typedef struct {
    int count;
    Offset sources[MOST_SOURCES];
} Pattern;

typedef struct {
    const Lines *lines, *calibration;
    Lines *filled;
    Region region;
    float noise;
    int taps, most_sources;
    Complex *waves; /* [taps][samples] */
    Offset nearest[SIDE * SIDE];
    Pattern patterns[MOST_PATTERNS];
    int pattern_count;
    int *pattern_of; /* for each filled line; -1 for an acquired one */
} Grappa;

static int by_distance(const void *first, const void *second) {
    const Offset *a = first, *b = second;
    int nearer = a->y * a->y + a->z * a->z - b->y * b->y - b->z * b->z;
    return nearer ? nearer : a->z != b->z ? a->z - b->z : a->y - b->y;
}

static void enclose(Offset offset, Offset *low, Offset *high) {
    *low = (Offset){MIN(low->y, offset.y), MIN(low->z, offset.z)};
    *high = (Offset){MAX(high->y, offset.y), MAX(high->z, offset.z)};
}

/* The pattern must fit in the calibration region with room to slide. */
static Pattern pattern_at(const Grappa *self, Offset target) {
    Pattern pattern = {0};
    Offset low = {0}, high = {0};
    for (int i = 1; i < SIDE * SIDE && pattern.count < self->most_sources; i++) {
        Offset offset = self->nearest[i], lower = low, higher = high;
        enclose(offset, &lower, &higher);
        if (higher.y - lower.y > MAX(0, self->region.size[0] - SPARE_LINES) ||
            higher.z - lower.z > MAX(0, self->region.size[1] - SPARE_LINES) ||
            lines_find(self->lines, target.y + offset.y, target.z + offset.z) < 0)
            continue;
        pattern.sources[pattern.count++] = offset;
        enclose(offset, &low, &high);
    }
    return pattern;
}

static Complex *values_of(const Lines *lines, size_t coil, int index) {
    return lines->values + (coil * lines->count + index) * lines->samples;
}

/* out[sources][taps][coils][samples] */
static void gather_sources(const Grappa *self, const Lines *lines, const Pattern *pattern, Offset target,
                           Complex *out) {
    const MriKernels *kernels = SELECT_KERNELS(mri_kernels);
    for (const Offset *source = pattern->sources; source < pattern->sources + pattern->count; source++) {
        int index = lines_find(lines, target.y + source->y, target.z + source->z);
        for (size_t tap = 0; tap < (size_t)self->taps; tap++)
            for (int coil = 0; coil < lines->coils; coil++, out += lines->samples)
                kernels->multiply(out, values_of(lines, coil, index), self->waves + tap * lines->samples,
                                  lines->samples);
    }
}

/* weights[coils][features]. The few lines at the very centre would outweigh all others, so each place counts alike. */
static bool fit(const Grappa *self, const Pattern *pattern, int features, Complex *sources, Complex *weights) {
    SCRATCH(scratch);
    const Lines *lines = self->calibration;
    size_t size = features + lines->coils, width = lines->samples;
    Complex *gram = NEW(&scratch, Complex, size * size), *system = NEW(&scratch, Complex, (size_t)features * features);
    if (scratch.failed)
        return false;
    Offset low = {0}, high = {0};
    for (int i = 0; i < pattern->count; i++)
        enclose(pattern->sources[i], &low, &high);
    int across = self->region.size[0] - (high.y - low.y), places = across * (self->region.size[1] - (high.z - low.z));
    double noise_energy = 0;
    for (int k = 0, fits = MIN(places, MOST_FITS); k < fits; k++) {
        int place = k * places / fits;
        Offset target = {self->region.first[0] - low.y + place % across,
                         self->region.first[1] - low.z + place / across};
        gather_sources(self, lines, pattern, target, sources);
        for (int coil = 0; coil < lines->coils; coil++)
            memcpy(sources + (features + coil) * width, values_of(lines, coil, lines_find(lines, target.y, target.z)),
                   width * sizeof *sources);
        double scale = 1 / (vector_norm((float *)sources, 2 * size * width) + 1e-20);
        vector_scale((float *)sources, (float)scale, 2 * size * width);
        matrix_add_gram((int)size, (int)width, sources, gram);
        noise_energy += (double)width * pow(self->noise * scale, 2);
    }
    float damping = (float)noise_energy + DAMPING * (float)MIN(places, MOST_FITS) / (float)size;
    for (size_t row = 0; row < size; row++) {
        gram[row * size + row] += damping;
        memcpy(row < (size_t)features ? system + row * features : weights + (row - features) * features,
               gram + row * size, features * sizeof *gram);
    }
    return matrix_divide(features, system, lines->coils, weights);
}

static bool fill_pattern(const Grappa *self, int index) {
    SCRATCH(scratch);
    const Pattern *pattern = &self->patterns[index];
    const Lines *filled = self->filled;
    int coils = filled->coils, features = pattern->count * self->taps * coils;
    size_t width = filled->samples;
    Complex *sources = NEW(&scratch, Complex, (features + coils) * width),
            *weights = NEW(&scratch, Complex, (size_t)coils * features);
    if (!features)
        return true;
    if (scratch.failed || !fit(self, pattern, features, sources, weights))
        return false;
    for (int line = 0; line < filled->count; line++) {
        if (self->pattern_of[line] != index)
            continue;
        Complex *made = sources + features * width;
        gather_sources(self, self->lines, pattern,
                       (Offset){filled->positions[line] % filled->total, filled->positions[line] / filled->total},
                       sources);
        matrix_multiply(coils, features, (int)width, weights, sources, made);
        for (int coil = 0; coil < coils; coil++)
            memcpy(values_of(filled, coil, line), made + coil * width, width * sizeof *made);
    }
    return true;
}

/* Lists the lines, copies the acquired ones, and gives the others their patterns. */
static bool sort_lines(Grappa *self) {
    const Lines *lines = self->lines;
    Lines *filled = self->filled;
    int across = lines->bands[1].below + lines->bands[1].above + 1;
    for (int line = 0; line < filled->count; line++) {
        Offset target = {lines->total / 2 - lines->bands[1].below + line % across,
                         lines->partitions / 2 - lines->bands[2].below + line / across};
        int acquired = lines_find(lines, target.y, target.z), index = 0;
        filled->positions[line] = target.z * lines->total + target.y;
        self->pattern_of[line] = -1;
        for (int coil = 0; acquired >= 0 && coil < lines->coils; coil++)
            memcpy(values_of(filled, coil, line), values_of(lines, coil, acquired), lines->samples * sizeof(Complex));
        if (acquired >= 0)
            continue;
        Pattern pattern = pattern_at(self, target);
        while (index < self->pattern_count && memcmp(&pattern, &self->patterns[index], sizeof pattern) != 0)
            index++;
        if (index == MOST_PATTERNS)
            return false;
        self->patterns[self->pattern_of[line] = index] = pattern;
        self->pattern_count = MAX(self->pattern_count, index + 1);
    }
    return true;
}

bool grappa_fill(const Lines *lines, const Lines *calibration, float noise, Arena *arena, Lines *filled, Error *error) {
    SCRATCH(scratch);
    bool slab = lines->partitions > 1;
    Grappa self = {lines,
                   calibration,
                   filled,
                   centre_region(calibration),
                   noise,
                   slab ? 3 : 5,
                   .most_sources = slab ? MOST_SOURCES : 4};
    *filled = *lines;
    filled->has_gaps = false;
    filled->count =
        (lines->bands[1].below + lines->bands[1].above + 1) * (lines->bands[2].below + lines->bands[2].above + 1);
    filled->positions = NEW(arena, int, filled->count);
    filled->values = NEW(arena, Complex, (size_t)filled->coils * filled->count * filled->samples);
    self.pattern_of = NEW(&scratch, int, filled->count);
    self.waves = NEW(&scratch, Complex, (size_t)self.taps * lines->samples);
    if (arena->failed || scratch.failed)
        return OUT_OF_MEMORY(error);
    for (int i = 0; i < self.taps * lines->samples; i++)
        self.waves[i] = fft_wave(i % lines->samples, i / lines->samples - self.taps / 2, lines->samples);
    for (int i = 0; i < SIDE * SIDE; i++)
        self.nearest[i] = (Offset){i % SIDE - REACH, i / SIDE - REACH};
    qsort(self.nearest, COUNT(self.nearest), sizeof *self.nearest, by_distance);
    if (!sort_lines(&self))
        return FAIL(error, "the sampling is too irregular for GRAPPA: it would need more than %d kernels",
                    MOST_PATTERNS);
    bool done = true;
#pragma omp parallel for schedule(dynamic) reduction(&& : done)
    for (int index = 0; index < self.pattern_count; index++)
        done = fill_pattern(&self, index) && done;
    return done || FAIL(error, "the GRAPPA kernels cannot be fitted");
}
