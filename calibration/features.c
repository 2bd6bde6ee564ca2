#include "calibration/features.h"

#include <math.h>

#include "recon/vectors.h"

const char *const FEATURE_NAMES[FEATURES] = {"spread",   "floor",  "correction", "from_direct", "noise",
                                             "gradient", "energy", "revealed",   "change"};

/* Logarithms of ratios, so that one floor on their deviation suits all. */
enum {
    LEVEL,
    CONTRAST,
    SHARPNESS,
    ANISOTROPY,
    DARKNESS,
    TOP,
    BOTTOM,
    LEFT,
    RIGHT,
    MIDDLE,
    ROW_PROFILE,
    COLUMN_PROFILE,
    NOISE,
    DIFFICULTY
};
enum { CELLS = 8 };

static double decibels(double mean_square) { return -10 * log10(mean_square + 1e-300); }

/* Mean squares of the differences along rows and along columns. */
static void gradients(const Scorer *scorer, const float *image, double out[2]) {
    out[0] = out[1] = 0;
    for (size_t i = 0; i + scorer->columns < scorer->size; i++) {
        double across = (i + 1) % scorer->columns ? image[i + 1] - image[i] : 0,
               down = image[i + scorer->columns] - image[i];
        out[0] += across * across / (double)scorer->counted;
        out[1] += down * down / (double)scorer->counted;
    }
}

/* Where the signal lies, on a coarse grid. */
static void describe_layout(const Scorer *scorer, const float *image, double total, double *descriptors) {
    double profiles[2][CELLS] = {0}, middle = 0, dark = 0, mean = total / (double)scorer->counted;
    for (int row = 0; row < scorer->rows; row++)
        for (int column = 0; column < scorer->columns; column++) {
            size_t i = (size_t)row * scorer->columns + column;
            int y = row * CELLS / scorer->rows, x = column * CELLS / scorer->columns;
            profiles[0][y] += CELLS * image[i] / total;
            profiles[1][x] += CELLS * image[i] / total;
            middle += MIN(x, y) >= CELLS / 4 && MAX(x, y) < CELLS - CELLS / 4 ? 4 * image[i] / total : 0;
            dark += scorer->mask[i] && image[i] < 0.3 * mean;
        }
    descriptors[DARKNESS] = log(dark / (double)scorer->counted + 0.1);
    descriptors[MIDDLE] = log(middle + 0.1);
    for (int axis = 0; axis < 2; axis++) {
        double squares = 0;
        for (int cell = 0; cell < CELLS; cell++)
            squares += (profiles[axis][cell] - 1) * (profiles[axis][cell] - 1) / CELLS;
        descriptors[axis ? LEFT : TOP] = log(profiles[axis][0] + 0.1);
        descriptors[axis ? RIGHT : BOTTOM] = log(profiles[axis][CELLS - 1] + 0.1);
        descriptors[ROW_PROFILE + axis] = log(sqrt(squares) + 0.1);
    }
}

bool features_measure(const Volume *grid, const Evidence *evidence, SliceRecord *record,
                      double descriptors[DESCRIPTORS]) {
    SCRATCH(scratch);
    Scorer scorer;
    if (!scorer_init(&scorer, grid, &scratch))
        return false;
    const float *image = scorer_prepare(&scorer, evidence->image), *direct = scorer_prepare(&scorer, evidence->direct);
    const float *previous = evidence->previous ? scorer_prepare(&scorer, evidence->previous) : image;
    const float *revised = evidence->previous ? scorer_prepare(&scorer, evidence->revised) : image;
    float *expected = NEW(&scratch, float, scorer.size), *zeros = NEW(&scratch, float, scorer.size);
    if (scratch.failed)
        return false;
    double peak = grid->modality == MODALITY_CT ? CT_PEAK_HU : vector_max(image, scorer.size), spread = 0, ssim = 0,
           total = 1e-300;
    for (int i = 0; i < evidence->sample_count; i++) {
        SCRATCH(copies);
        scorer.arena = &copies;
        float *sample = scorer_prepare(&scorer, evidence->samples + i * scorer.size);
        if (!sample)
            return false;
        spread += scorer_mean_square(&scorer, image, sample) / evidence->sample_count;
        for (size_t j = 0; j < scorer.size; j++)
            sample[j] = hypotf(sample[j], (float)evidence->noise_floor);
        ssim += scorer_ssim(&scorer, image, sample, peak + 1e-30) / evidence->sample_count;
    }
    for (size_t i = 0; i < scorer.size; i++) {
        expected[i] = hypotf(image[i], (float)evidence->noise_floor);
        total += image[i];
    }
    double floor = scorer_mean_square(&scorer, image, expected), energy = scorer_mean_square(&scorer, image, zeros),
           slopes[2];
    floor += evidence->noise_floor > 0 ? evidence->noise * evidence->noise / 2 : 0;
    gradients(&scorer, image, slopes);

    double squares[FEATURES] = {spread,
                                floor,
                                evidence->correction * evidence->correction,
                                scorer_mean_square(&scorer, image, direct),
                                evidence->noise * evidence->noise,
                                slopes[0] + slopes[1],
                                energy,
                                scorer_mean_square(&scorer, previous, revised),
                                scorer_mean_square(&scorer, previous, image)};
    for (int i = 0; i < FEATURES; i++)
        record->features[i] = decibels(squares[i]);
    record->sampled[METRIC_PSNR] = record->sampled[METRIC_RMSE] = decibels(spread + floor);
    record->sampled[METRIC_SSIM] = metric_to_decibels(METRIC_SSIM, ssim);

    double tiny = 1e-6 * energy + 1e-300;
    descriptors[CONTRAST] = log(sqrt(energy) * (double)scorer.counted / total + 0.1);
    descriptors[SHARPNESS] = log((slopes[0] + slopes[1] + tiny) / (energy + tiny)) / 2;
    descriptors[ANISOTROPY] = log((slopes[0] + tiny) / (slopes[1] + tiny)) / 2;
    describe_layout(&scorer, image, total, descriptors);
    return true;
}

static bool perceptual_decibels(const Perceptual *perceptual, const Scorer *scorer, const float *a, const float *b,
                                double peak, double *out, Error *error) {
    bool done = perceptual_distance(perceptual, scorer->rows, scorer->columns, a, b, peak + 1e-30, out, error);
    *out = metric_to_decibels(METRIC_PERCEPTUAL, *out < 1e-9 ? 1e-9 : *out);
    return done;
}

bool features_measure_perceptual(const Perceptual *perceptual, const Volume *grid, const Evidence *evidence,
                                 const float *reference, double peak, SliceRecord *record, Error *error) {
    SCRATCH(scratch);
    Scorer scorer;
    if (!scorer_init(&scorer, grid, &scratch))
        return OUT_OF_MEMORY(error);
    float *image = scorer_prepare(&scorer, evidence->image), *sample = scorer_prepare(&scorer, evidence->samples),
          *truth = reference ? scorer_prepare(&scorer, reference) : NULL;
    if (scratch.failed)
        return OUT_OF_MEMORY(error);
    for (size_t i = 0; i < scorer.size; i++)
        sample[i] = hypotf(sample[i], (float)evidence->noise_floor);
    double own_peak = grid->modality == MODALITY_CT ? CT_PEAK_HU : vector_max(image, scorer.size);
    return perceptual_decibels(perceptual, &scorer, image, sample, own_peak, &record->sampled[METRIC_PERCEPTUAL],
                               error) &&
           (!truth ||
            perceptual_decibels(perceptual, &scorer, image, truth, peak, &record->measured[METRIC_PERCEPTUAL], error));
}

void features_finish(SliceRecord *records, int slices, double peak, const double *descriptors,
                     double average[DESCRIPTORS]) {
    const double peak_decibels = 20 * log10(peak), negligible = 100, to_log = -M_LN10 / 20;
    double total = 0;
    for (int i = 0; i < DESCRIPTORS; i++)
        average[i] = 0;
    for (SliceRecord *record = records; record < records + slices; record++, descriptors += DESCRIPTORS) {
        for (int i = 0; i < FEATURES; i++)
            record->features[i] = MIN(record->features[i] + peak_decibels, negligible);
        record->sampled[METRIC_PSNR] = MIN(record->sampled[METRIC_PSNR] + peak_decibels, negligible);
        record->sampled[METRIC_RMSE] = record->sampled[METRIC_PSNR] - peak_decibels;

        double weight = pow(10, -record->features[FEATURE_ENERGY] / 20); /* so that empty slices do not count */
        for (int i = CONTRAST; i <= COLUMN_PROFILE; i++)
            average[i] += weight * descriptors[i];
        average[LEVEL] += weight * to_log * record->features[FEATURE_ENERGY];
        average[NOISE] += weight * to_log * record->features[FEATURE_NOISE];
        average[DIFFICULTY] += weight * to_log * record->features[FEATURE_SPREAD];
        total += weight;
    }
    for (int i = 0; i < DESCRIPTORS; i++)
        average[i] /= total;
}
