#include "ct/fourier_kernels.h"

#include <math.h>

#include "ct/kernels.h"
#include "recon/simd.h"

/* Four complex numbers: of four slices in a stack, or of the four taps of one slice. */
typedef float Quad __attribute__((vector_size(32), aligned(4), may_alias));
typedef double Whole __attribute__((may_alias)); /* a complex number, to move it at once */
typedef Whole Wholes __attribute__((vector_size(32)));
typedef float Taps __attribute__((vector_size(16), aligned(4), may_alias));
enum { MOST_QUADS = CT_STACK / 4 };

#define GATHER(from, step)                                                                              \
    (Quad)(Wholes) {                                                                                    \
        ((const Whole *)(from))[0], ((const Whole *)(from))[step], ((const Whole *)(from))[2 * (step)], \
            ((const Whole *)(from))[3 * (step)]                                                         \
    }

ALWAYS_INLINE size_t find_taps(const FourierGrid *grid, float place, Taps *taps) {
    float steps = place * TAP_STEPS;
    int whole = (int)steps;
    const Taps *near = (const Taps *)grid->taps + (unsigned)whole % TAP_STEPS;
    *taps = near[0] + (steps - (float)whole) * (near[1] - near[0]);
    return (unsigned)whole / TAP_STEPS - 1;
}

ALWAYS_INLINE void add_point(const FourierGrid *grid, Complex *cells, size_t line_size, const FourierRay *ray,
                             int frequency, const Quad *values, size_t depth) {
    Taps down, along;
    cells += find_taps(grid, grid->centre[0] + ray->step[0] * (float)frequency, &down) * line_size +
             find_taps(grid, grid->centre[1] + ray->step[1] * (float)frequency, &along) * depth;
#pragma GCC unroll 4
    for (int line = 0; line < GRID_TAPS; line++) {
        Quad *out = (Quad *)(cells + line * line_size);
        if (depth == 1) {
            *out += values[0] * down[line] * __builtin_shufflevector(along, along, 0, 0, 1, 1, 2, 2, 3, 3);
            continue;
        }
#pragma GCC unroll 8
        for (int i = 0; i < GRID_TAPS * MOST_QUADS; i++)
            out[i] += values[i % MOST_QUADS] * down[line] * along[i / MOST_QUADS];
    }
}

ALWAYS_INLINE void spread_at(const FourierGrid *grid, const FourierRay rays[2], const Complex *spectra, int first,
                             int end, size_t depth) {
    size_t step = depth > 1 ? grid->spectrum_size : 0, quads = (depth + 3) / 4, line_size = grid->line_size;
    Complex *cells = grid->cells;
    for (int view = 0; view < 2; view++) {
        FourierRay ray = rays[view];
        float part = view ? -1 : 1, side = ray.side;
        Quad mirror = {part, -part, part, -part, part, -part, part, -part};
        Quad same = {1, side, 1, side, 1, side, 1, side}, crossed = {-1, side, -1, side, -1, side, -1, side};
        Complex phase = ray.weight * (view ? -I : 1) * cexpf(I * ray.turn * (float)first), turn = cexpf(I * ray.turn);
        for (int frequency = first; frequency < end; frequency++, phase *= turn) {
            const Complex *positive = spectra + frequency,
                          *negative = spectra + (frequency ? grid->length - frequency : 0);
            Quad values[MOST_QUADS];
#pragma GCC unroll 2
            for (size_t i = 0; i < quads; i++) {
                Quad value = (GATHER(positive + 4 * i * step, step) + GATHER(negative + 4 * i * step, step) * mirror) *
                             ((const Quad *)grid->responses)[(size_t)frequency * MOST_QUADS + i];
                values[i] = value * (same * crealf(phase)) +
                            __builtin_shufflevector(value, value, 1, 0, 3, 2, 5, 4, 7, 6) * (crossed * cimagf(phase));
            }
            add_point(grid, cells, line_size, &ray, frequency, values, depth);
        }
    }
}

static void spread(const FourierGrid *grid, const FourierRay rays[2], const Complex *spectra, int first, int end) {
    if (grid->depth > 1)
        spread_at(grid, rays, spectra, first, end, CT_STACK);
    else
        spread_at(grid, rays, spectra, first, end, 1);
}

const FourierKernels THESE_KERNELS(fourier_kernels) = {spread};
