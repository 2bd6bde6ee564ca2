#include "ct/fbp.h"

#include <math.h>
#include <omp.h>

#include "ct/gather.h"
#include "recon/vectors.h"

enum { STACK_VIEWS = 120 }; /* tabulated at once: a stack's tables are large */

const char *const FILTER_NAMES[7] = {"auto", "ramp", "shepp-logan", "cosine", "hamming", "hann", NULL};

static double window(FbpFilter filter, double frequency) {
    double x = M_PI * frequency;
    switch (filter) {
    case FILTER_SHEPP_LOGAN:
        return x > 0 ? sin(x) / x : 1;
    case FILTER_COSINE:
        return cos(x);
    case FILTER_HAMMING:
        return 0.54 + 0.46 * cos(2 * x);
    case FILTER_HANN:
        return 0.5 + 0.5 * cos(2 * x);
    default:
        return 1;
    }
}

/* Sampled in space, not in frequency, which would shift every value by a constant (Kak and Slaney, chapter 3). */
bool fbp_filter_init(ViewFilter *filter, const CtGeometry *geometry, FbpFilter kind, double sharpening, Arena *arena) {
    if (!view_filter_init(filter, geometry->cells, arena))
        return false;
    Complex *kernel = filter->work, *spectrum = kernel + filter->length;
    kernel[0] = 0.25F;
    for (int lag = 1; lag < geometry->cells; lag += 2) {
        double distance = lag;
        if (geometry->beam == BEAM_FAN_ARC) {
            double step = geometry->pitch / geometry->source_to_detector;
            distance = sin(lag * step) / step;
        }
        kernel[lag] = kernel[filter->length - lag] = (float)(-1 / (M_PI * M_PI * distance * distance));
    }
    fft_forward(filter->fft, kernel, spectrum);
    for (int i = 0; i < filter->length; i++) {
        double frequency = view_filter_frequency(filter, i), sinc = window(FILTER_SHEPP_LOGAN, frequency);
        filter->response[i] =
            (float)(crealf(spectrum[i]) * window(kind, frequency) / pow(sinc, sharpening) / ct_pitch_at_axis(geometry));
    }
    return true;
}

float *fbp_tilts(const CtGeometry *geometry, Arena *arena) {
    float *tilts = NEW(arena, float, (size_t)2 * geometry->cells);
    for (int cell = 0; tilts && cell < geometry->cells; cell++) {
        tilts[cell] = (float)ct_ray_tilt(geometry, cell);
        tilts[geometry->cells + cell] = cosf(tilts[cell]);
    }
    return tilts;
}

void fbp_weigh(const CtGeometry *geometry, const Coverage *coverage, const float *tilts, int view, float angle,
               const float *in, float *out) {
    bool fan = geometry->beam != BEAM_PARALLEL;
    float share = coverage->shares[view] * (fan && !coverage->has_hole ? 0.5F : 1);
    for (int cell = 0; cell < geometry->cells; cell++)
        out[cell] = in[cell] * tilts[geometry->cells + cell] * share;
    for (int cell = 0; fan && coverage->has_hole && cell < geometry->cells; cell++)
        out[cell] *= (float)coverage_redundancy(coverage, angle, tilts[cell]);
}

/* The straight pieces between neighbouring cells, with cell c at position c + 1 and zeros beyond the ends. `values`
 * is [cells + 2][depth], with those zeros. */
static inline void tabulate(const float *restrict values, size_t cells, size_t depth, size_t step,
                            float *restrict offsets, float *restrict slopes) {
    for (size_t cell = 0; cell <= cells; cell++)
        for (size_t lane = 0; lane < depth; lane++) {
            float here = values[cell * depth + lane], slope = values[(cell + 1) * depth + lane] - here;
            slopes[cell * step + lane] = slope;
            offsets[cell * step + lane] = here - slope * (float)(int)cell;
        }
}

typedef struct {
    const CtGeometry *geometry;
    const float *angles, *tilts;
    const FbpSlice *slices;
    int count, depth;
    Coverage coverage;
    ViewFilter filters[CT_STACK];
    float *work;
} Fbp;

/* A filter takes two views at once. */
static void tabulate_views(const Fbp *self, int first, int views, float *tables) {
    size_t cells = self->geometry->cells, depth = self->depth, size = gather_table_size(self->geometry) * depth;
    float *values = self->work + 4 * size * omp_get_thread_num(), *filtered = values + 2 * size;
    for (int slice = 0; slice < self->count; slice++) {
        for (int k = 0; k < views; k++)
            fbp_weigh(self->geometry, &self->coverage, self->tilts, first + k, self->angles[first + k],
                      self->slices[slice].sinogram + (first + k) * cells, filtered + k * cells);
        view_filter_apply_alone(&self->filters[slice], filtered, views, omp_get_thread_num());
        for (size_t k = 0; k < (size_t)views; k++)
            for (size_t cell = 0; cell < cells; cell++)
                values[k * size + (cell + 1) * depth + slice] = filtered[k * cells + cell];
    }
    for (size_t k = 0; k < (size_t)views; k++) {
        float *table = tables + 2 * size * k;
        if (depth > 1)
            tabulate(values + k * size, cells, CT_STACK, (size_t)2 * CT_STACK, table, table + CT_STACK);
        else
            tabulate(values + k * size, cells, 1, 1, table, table + size);
    }
}

bool ct_fbp(const CtGeometry *geometry, const float *angles, int views, FbpFilter kind, const FbpSlice *slices,
            int count) {
    SCRATCH(scratch);
    size_t depth = count > 1 ? CT_STACK : 1, size = gather_table_size(geometry) * depth, columns = geometry->columns;
    Fbp self = {geometry,
                angles,
                fbp_tilts(geometry, &scratch),
                slices,
                count,
                (int)depth,
                .work = NEW(&scratch, float, 4 * size * omp_get_max_threads())};
    float *sums = count > 1 ? NEW(&scratch, float, depth *columns * geometry->rows) : slices->image;
    int part = count > 1 ? MIN(views, STACK_VIEWS) : views;
    float *tables = NEW(&scratch, float, 2 * size * part);
    GatherView *gathered = NEW(&scratch, GatherView, part);
    for (int slice = 0; slice < count; slice++)
        if (!fbp_filter_init(&self.filters[slice], geometry, kind, slices[slice].sharpening, &scratch))
            return false;
    if (!coverage_find(geometry->beam, angles, views, &scratch, &self.coverage))
        return false;
    PointGrid grid = {geometry, 0, false};
    for (int first = 0; first < views; first += part) {
        int taken = MIN(part, views - first);
        for (int view = 0; view < taken; view++)
            gathered[view] = gather_view(grid, angles[first + view], 1, tables + 2 * size * view);
#pragma omp parallel for
        for (int view = 0; view < taken; view += 2)
            tabulate_views(&self, first + view, MIN(2, taken - view), tables + 2 * size * view);
        gather_views(grid, gathered, taken, (int)depth, first > 0, sums);
    }
#pragma omp parallel for
    for (int row = 0; row < geometry->rows; row++)
        for (int slice = 0; slice < count; slice++) {
            float *pixels = slices[slice].image + row * columns;
            for (size_t column = 0; count > 1 && column < columns; column++)
                pixels[column] = sums[(row * columns + column) * depth + slice];
            ct_clear_unmeasured(geometry, row, pixels);
        }
    return true;
}
