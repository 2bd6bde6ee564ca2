#include "calibration/metrics.h"

#include <math.h>

#include "recon/vectors.h"

const char *const METRIC_NAMES[METRICS + 1] = {"psnr", "ssim", "rmse", "perceptual", NULL};

enum { REACH = 3, WINDOW = 2 * REACH + 1, MOMENTS = 5 };
static const double SMALLEST_ERROR = 1e-6; /* of the peak; keeps identical images finite */

double metric_to_decibels(Metric metric, double value) {
    return metric == METRIC_SSIM         ? -10 * log10(1 - value)
           : metric == METRIC_RMSE       ? -20 * log10(value)
           : metric == METRIC_PERCEPTUAL ? -10 * log10(value)
                                         : value;
}

double metric_from_decibels(Metric metric, double decibels) {
    return metric == METRIC_SSIM         ? fmax(-1, 1 - pow(10, -decibels / 10))
           : metric == METRIC_RMSE       ? pow(10, -decibels / 20)
           : metric == METRIC_PERCEPTUAL ? pow(10, -decibels / 10)
                                         : decibels;
}

bool scorer_init(Scorer *scorer, const Volume *grid, Arena *arena) {
    bool ct = grid->modality == MODALITY_CT;
    size_t size = volume_slice_size(grid);
    *scorer = (Scorer){grid->columns,
                       grid->rows,
                       size,
                       0,
                       ct ? 1000 : 0,
                       NEW(arena, float, size),
                       NEW(arena, double, (size_t)MOMENTS * grid->columns),
                       arena};
    if (arena->failed)
        return false;
    double radius = fmin((grid->columns - 4) * grid->pixel[0], (grid->rows - 4) * grid->pixel[1]) / 2;
    for (int row = 0; row < grid->rows; row++)
        for (int column = 0; column < grid->columns; column++) {
            double x = (column - (grid->columns - 1) / 2.0) * grid->pixel[0],
                   y = (row - (grid->rows - 1) / 2.0) * grid->pixel[1];
            bool scored = !ct || x * x + y * y <= radius * radius;
            scorer->mask[(size_t)row * grid->columns + column] = scored;
            scorer->counted += scored;
        }
    return true;
}

float *scorer_prepare(const Scorer *scorer, const float *pixels) {
    float *copy = NEW(scorer->arena, float, scorer->size);
    for (size_t i = 0; copy && i < scorer->size; i++)
        copy[i] = scorer->mask[i] * MAX(pixels[i] + scorer->offset, 0);
    return copy;
}

double scorer_mean_square(const Scorer *scorer, const float *a, const float *b) {
    double total = 0;
    for (size_t i = 0; i < scorer->size; i++) /* in double, since the receiver's units may be tiny */
        total += ((double)a[i] - b[i]) * ((double)a[i] - b[i]);
    return total / (double)scorer->counted;
}

static int reflect(int index, int length) {
    return index < 0 ? -1 - index : index < length ? index : 2 * length - 1 - index;
}

/* Adds one image row to each column's moments, or takes it out. */
static void add_row(const Scorer *scorer, const float *a, const float *b, int row, double sign) {
    size_t start = (size_t)reflect(row, scorer->rows) * scorer->columns;
    for (size_t column = 0; column < (size_t)scorer->columns; column++) {
        double x = a[start + column], y = b[start + column], moments[MOMENTS] = {x, y, x * x, y * y, x * y};
        for (int i = 0; i < MOMENTS; i++)
            scorer->work[MOMENTS * column + i] += sign * moments[i];
    }
}

static void add_column(const Scorer *scorer, int column, double sign, double window[MOMENTS]) {
    for (int i = 0; i < MOMENTS; i++)
        window[i] += sign / (WINDOW * WINDOW) * scorer->work[MOMENTS * reflect(column, scorer->columns) + i];
}

double scorer_ssim(const Scorer *scorer, const float *a, const float *b, double peak) {
    double c1 = 1e-4 * peak * peak, c2 = 9e-4 * peak * peak, unbiased = WINDOW * WINDOW / (WINDOW * WINDOW - 1.0),
           total = 0;
    for (int i = 0; i < MOMENTS * scorer->columns; i++)
        scorer->work[i] = 0;
    for (int row = -REACH; row < REACH; row++)
        add_row(scorer, a, b, row, 1);
    for (int row = 0; row < scorer->rows; row++) {
        add_row(scorer, a, b, row + REACH, 1);
        double m[MOMENTS] = {0};
        for (int column = -REACH; column < REACH; column++)
            add_column(scorer, column, 1, m);
        for (int column = 0; column < scorer->columns; column++) {
            add_column(scorer, column + REACH, 1, m);
            double product = m[0] * m[1], squares = m[0] * m[0] + m[1] * m[1];
            total += scorer->mask[(size_t)row * scorer->columns + column] * (2 * product + c1) *
                     (2 * unbiased * (m[4] - product) + c2) /
                     ((squares + c1) * (unbiased * (m[2] + m[3] - squares) + c2));
            add_column(scorer, column - REACH, -1, m);
        }
        add_row(scorer, a, b, row - REACH, -1);
    }
    return fmin(total / (double)scorer->counted, 1 - SMALLEST_ERROR);
}

bool metrics_measure(const Volume *grid, const float *pixels, const float *reference, double peak,
                     double decibels[METRICS]) {
    SCRATCH(scratch);
    Scorer scorer;
    if (!scorer_init(&scorer, grid, &scratch))
        return false;
    const float *image = scorer_prepare(&scorer, pixels), *truth = scorer_prepare(&scorer, reference);
    if (scratch.failed)
        return false;
    double error = sqrt(scorer_mean_square(&scorer, image, truth)) + SMALLEST_ERROR * peak;
    decibels[METRIC_PSNR] = 20 * log10(peak / error);
    decibels[METRIC_SSIM] = metric_to_decibels(METRIC_SSIM, scorer_ssim(&scorer, image, truth, peak));
    decibels[METRIC_RMSE] = metric_to_decibels(METRIC_RMSE, error);
    return true;
}

double metrics_peak(const Volume *volume) {
    return volume->modality == MODALITY_CT ? CT_PEAK_HU
                                           : vector_max(volume->values, volume->slices * volume_slice_size(volume));
}
