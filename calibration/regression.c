/* Ridge regression in two stages: slopes that all rounds share, then a small change for each round. A few dozen
 * subjects are too few to fit each round from nothing. */
#include "calibration/regression.h"

#include <math.h>

#include "recon/linalg.h"
#include "recon/vectors.h"

static const double SHARED_RIDGE = 1, ROUND_RIDGE = 1.5; /* squared decibels, against slices of weight 1 */
static const double FARTHEST = 12;       /* dB from the centre; an empty slice's features must not be extrapolated */
static const double RELEVANCE = 5;       /* dB above a subject's worst slice at which a slice's weight falls to 1/e */
static const double MOST_WEIGHT = 4;     /* of one subject, since its slices are alike */
static const double PRIOR_SUBJECTS = 10; /* by which the rounds' scales are drawn together */

static double regressor(const SliceRecord *slice, Metric metric, int index) {
    /* RMSE in the receiver's units differs by subject; as PSNR it does not. */
    return index < FEATURES ? slice->features[index] : slice->sampled[metric == METRIC_RMSE ? METRIC_PSNR : metric];
}

static void centred(const RoundFit *fit, const SliceRecord *slice, Metric metric, double out[REGRESSORS]) {
    for (int i = 0; i < REGRESSORS; i++) {
        double distance = regressor(slice, metric, i) - fit->centre[i];
        out[i] = isnan(distance) ? NAN : CLAMP(distance, -FARTHEST, FARTHEST);
    }
}

static double predict_slice(const RoundFit *fit, const SliceRecord *slice, Metric metric) {
    double x[REGRESSORS], value = slice->sampled[metric] + fit->intercept;
    centred(fit, slice, metric, x);
    for (int i = 0; i < REGRESSORS; i++)
        value += fit->slopes[i] * x[i];
    return value;
}

/* Unlike fmin, keeps a NaN. */
static double lower(double a, double b) { return a < b || isnan(a) ? a : b; }

double subject_worst_slice(const Subject *subject, Metric metric, int round) {
    double worst = INFINITY;
    for (int slice = 0; slice < subject->slice_count; slice++)
        worst = lower(worst, subject_slices(subject, round)[slice].measured[metric]);
    return worst;
}

Prediction regression_predict(const Regression *regression, const Subject *subject, int round) {
    const RoundFit *fit = &regression->rounds[round];
    double worst = INFINITY;
    for (int slice = 0; slice < subject->slice_count; slice++)
        worst = lower(worst, predict_slice(fit, &subject_slices(subject, round)[slice], regression->metric));
    return (Prediction){worst + fit->offset, worst + fit->offset, INFINITY, fit->scale};
}

typedef struct {
    double weight, error, sums[REGRESSORS];
    double gram[REGRESSORS][REGRESSORS], products[REGRESSORS];
} Moments;

/* Weighted sums of the centred regressors and of what the fit still misses. */
static void add_moments(const Regression *regression, const Subject *subject, int round, bool raw, Moments *moments) {
    Metric metric = regression->metric;
    const RoundFit *fit = &regression->rounds[round];
    const SliceRecord *slices = subject_slices(subject, round), *end = slices + subject->slice_count;
    double worst = INFINITY, total = 0;
    for (const SliceRecord *slice = slices; slice < end; slice++)
        worst = fmin(worst, slice->sampled[metric]);
    for (const SliceRecord *slice = slices; slice < end; slice++)
        total += exp((worst - slice->sampled[metric]) / RELEVANCE);
    for (const SliceRecord *slice = slices; slice < end; slice++) {
        double x[REGRESSORS], error = slice->measured[metric] - predict_slice(fit, slice, metric);
        double weight = exp((worst - slice->sampled[metric]) / RELEVANCE) * fmin(1, MOST_WEIGHT / total);
        if (!isfinite(error * weight))
            continue;
        centred(fit, slice, metric, x);
        moments->weight += weight;
        moments->error += weight * error;
        for (int a = 0; a < REGRESSORS; a++) {
            moments->sums[a] += weight * (raw ? regressor(slice, metric, a) : x[a]);
            moments->products[a] += weight * x[a] * error;
            for (int b = 0; b < REGRESSORS; b++)
                moments->gram[a][b] += weight * x[a] * x[b];
        }
    }
}

/* Adds one ridge solution to the slopes of rounds [first, end). */
static void fit_slopes(Regression *regression, const Subject *subjects, int count, int first, int end, double ridge) {
    Moments moments = {0};
    for (int round = first; round < end; round++)
        for (int i = 0; i < count; i++)
            add_moments(regression, &subjects[i], round, false, &moments);
    for (int i = 0; i < REGRESSORS; i++)
        moments.gram[i][i] += ridge;
    if (matrix_solve_positive(REGRESSORS, moments.gram[0], 1, moments.products))
        for (int round = first; round < end; round++)
            for (int i = 0; i < REGRESSORS; i++)
                regression->rounds[round].slopes[i] += moments.products[i];
}

/* Returns the sum of squares that is left. */
static double fit_offset(Regression *regression, const Subject *subjects, int count, int round) {
    double sum = 0, squares = 0;
    for (int i = 0; i < count; i++) {
        double error = subject_worst_slice(&subjects[i], regression->metric, round) -
                       regression_predict(regression, &subjects[i], round).low;
        sum += isfinite(error) ? error : 0;
        squares += isfinite(error) ? error * error : 0;
    }
    regression->rounds[round].offset = sum / count;
    return fmax(squares - sum * sum / count, 0);
}

void regression_fit(Regression *regression, Metric metric, const Subject *subjects, int count, int rounds) {
    *regression = (Regression){.metric = metric};
    for (int round = 0; round < rounds; round++) {
        RoundFit *fit = &regression->rounds[round];
        Moments moments = {0};
        for (int i = 0; i < count; i++)
            add_moments(regression, &subjects[i], round, true, &moments);
        for (int i = 0; i < REGRESSORS && moments.weight > 0; i++)
            fit->centre[i] = moments.sums[i] / moments.weight;
        fit->intercept = moments.weight > 0 ? moments.error / moments.weight : 0;
        fit->scale = 1;
    }
    if (!count)
        return;
    fit_slopes(regression, subjects, count, 0, rounds, SHARED_RIDGE * rounds);
    double squares[MAX_ROUNDS], pooled = 0.01;
    for (int round = 0; round < rounds; round++) {
        fit_slopes(regression, subjects, count, round, round + 1, ROUND_RIDGE);
        squares[round] = fit_offset(regression, subjects, count, round);
        pooled += squares[round] / count / rounds;
    }
    for (int round = 0; round < rounds; round++)
        regression->rounds[round].scale = sqrt((squares[round] + PRIOR_SUBJECTS * pooled) / (count + PRIOR_SUBJECTS));
}
