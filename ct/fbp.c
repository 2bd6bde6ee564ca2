#include "ct/fbp.h"

#include <math.h>

#include "ct/gather.h"
#include "recon/vectors.h"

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

/* The straight pieces between neighbouring cells, with cell c at position c + 1 and zeros beyond the ends. */
static void tabulate(const float *restrict values, int cells, float *restrict offsets, float *restrict slopes) {
    slopes[0] = values[0];
    for (int cell = 1; cell < cells; cell++)
        slopes[cell] = values[cell] - values[cell - 1];
    slopes[cells] = -values[cells - 1];
    for (int cell = 1; cell <= cells; cell++)
        offsets[cell] = values[cell - 1] - slopes[cell] * (float)cell;
}

bool ct_fbp(const CtGeometry *geometry, const float *angles, int views, const float *sinogram, FbpFilter kind,
            double sharpening, float *image) {
    SCRATCH(scratch);
    int cells = geometry->cells;
    size_t table_size = gather_table_size(geometry);
    float *filtered = NEW(&scratch, float, (size_t)views *cells),
          *tables = NEW(&scratch, float, 2 * table_size * views);
    const float *tilts = fbp_tilts(geometry, &scratch);
    GatherView *gathered = NEW(&scratch, GatherView, views);
    Coverage coverage;
    ViewFilter filter;
    if (!coverage_find(geometry->beam, angles, views, &scratch, &coverage) ||
        !fbp_filter_init(&filter, geometry, kind, sharpening, &scratch))
        return false;
#pragma omp parallel for
    for (int view = 0; view < views; view++)
        fbp_weigh(geometry, &coverage, tilts, view, angles[view], sinogram + (size_t)view * cells,
                  filtered + (size_t)view * cells);
    view_filter_apply(&filter, filtered, views);

    PointGrid grid = {geometry, 0, false};
#pragma omp parallel for
    for (int view = 0; view < views; view++) {
        float *table = tables + 2 * table_size * view;
        tabulate(filtered + (size_t)view * cells, cells, table, table + table_size);
        gathered[view] = gather_view(grid, angles[view], 1, table);
    }
    gather_views(grid, gathered, views, image);
    for (int row = 0; row < geometry->rows; row++)
        ct_clear_unmeasured(geometry, row, image + (size_t)row * geometry->columns);
    return true;
}
