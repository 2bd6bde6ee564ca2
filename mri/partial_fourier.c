#include "mri/partial_fourier.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "recon/vectors.h"

enum { ITERATIONS = 6, LEAST_OVERLAP = 2 };
static const double ONE_SIDED = 0.92; /* the shorter side over the longer */

struct PartialFourier {
    int size[3];
    const Fft *ffts[3]; /* NULL along an axis that is whole */
    float *missing[3], *window[3];
    Complex *measured, *phase;
};

PartialFourier *partial_fourier_create(const int size[3], const Band bands[3], Arena *arena) {
    PartialFourier plan = {{size[0], size[1], size[2]}, .measured = NULL};
    bool needed = false;
    for (int axis = 0; axis < 3; axis++) {
        int shorter = MIN(bands[axis].below, bands[axis].above), longer = MAX(bands[axis].below, bands[axis].above);
        bool one_sided = shorter >= LEAST_OVERLAP && shorter + 2 < ONE_SIDED * longer;
        plan.missing[axis] = NEW(arena, float, size[axis]);
        plan.window[axis] = NEW(arena, float, size[axis]);
        if (arena->failed || (one_sided && !(plan.ffts[axis] = fft_plan(size[axis]))))
            return NULL;
        for (int i = 0; i < size[axis]; i++) {
            int k = i - size[axis] / 2;
            plan.missing[axis][i] =
                (float)(one_sided && abs(k) <= longer && (k < -bands[axis].below || k > bands[axis].above));
            plan.window[axis][i] = one_sided ? fmaxf(0, 1 - (float)abs(k) / (float)(shorter + 1)) : 1;
        }
        needed |= one_sided;
    }
    if (!needed)
        return NULL;
    plan.measured = NEW(arena, Complex, (size_t)size[0] * size[1] * size[2]);
    plan.phase = NEW(arena, Complex, (size_t)size[0] * size[1] * size[2]);
    return arena->failed ? NULL : arena_copy(arena, &plan, 1, sizeof plan);
}

static void transform(const PartialFourier *self, Complex *image, bool inverse) {
    size_t x = self->size[0], y = self->size[1], z = self->size[2], outer[3] = {1, x * z, x}, inner[3] = {y * z, 1, y};
    for (int axis = 0; axis < 3; axis++)
        if (self->ffts[axis])
            fft_axis(self->ffts[axis], image, outer[axis], inner[axis], inner[axis], inverse);
}

void partial_fourier_fill(const PartialFourier *self, Complex *image) {
    if (!self)
        return;
    size_t columns = self->size[1], depth = self->size[2], rows = self->size[0] * depth, count = rows * columns;
    transform(self, memcpy(self->measured, image, count * sizeof *image), false);
#pragma omp parallel for
    for (size_t row = 0; row < rows; row++)
        for (size_t y = 0; y < columns; y++)
            self->phase[row * columns + y] =
                self->measured[row * columns + y] *
                (self->window[0][row / depth] * self->window[2][row % depth] * self->window[1][y]);
    transform(self, self->phase, true);
    for (int iteration = 0; iteration < ITERATIONS; iteration++) {
#pragma omp parallel for
        for (size_t i = 0; i < count; i++) {
            Complex phase = self->phase[i];
            image[i] = phase * (crealf(image[i] * conjf(phase)) / (crealf(phase * conjf(phase)) + 1e-30F));
        }
        transform(self, image, false);
#pragma omp parallel for
        for (size_t row = 0; row < rows; row++) {
            bool row_is_missing = self->missing[0][row / depth] + self->missing[2][row % depth] > 0;
            for (size_t y = 0; y < columns && !row_is_missing; y++)
                image[row * columns + y] =
                    self->missing[1][y] > 0 ? image[row * columns + y] : self->measured[row * columns + y];
        }
        transform(self, image, true);
    }
}
