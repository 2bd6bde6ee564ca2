#include "calibration/intervals.h"

#include <math.h>
#include <string.h>

#include "recon/sampler.h"

const char *const INTERVAL_NAMES[4] = {"ar", "lwr", "cqr", NULL};

/* A few samples give a noisy deviation, which may be zero; this share of the usual one goes under it. */
static const double DEVIATION_FLOOR = 0.5;
static const double TINY = 1e-30;

static double deviation(const double *values, int count, double *mean) {
    double squares = *mean = 0;
    for (int i = 0; i < count; i++)
        *mean += values[i] / count;
    for (int i = 0; i < count; i++)
        squares += (values[i] - *mean) * (values[i] - *mean);
    return sqrt(squares / count);
}

Prediction interval_predict(const IntervalFit *fit, const Subject *subject, int round) {
    int count = fit->shape.samples;
    double values[MAX_SAMPLES], mean, offset = fit->rounds[round].offset;
    memcpy(values, subject_task_samples(subject, fit->shape, round, fit->task), count * sizeof *values);
    double spread = deviation(values, count, &mean);
    Prediction prediction = {mean + offset, mean + offset, mean + offset, fit->rounds[round].scale};
    if (fit->method == INTERVAL_LWR)
        prediction.scale *= hypot(spread, fit->rounds[round].least_deviation);
    if (fit->method == INTERVAL_CQR && !isnan(mean)) {
        prediction.low = offset + interpolated_quantile(values, count, fit->alpha / 2);
        prediction.high = offset + interpolated_quantile(values, count, 1 - fit->alpha / 2);
    }
    return prediction;
}

static double finite_or_zero(double value) { return isfinite(value) ? value : 0; }

/* The offset removes the samples' bias, and the scale puts all rounds' scores on one footing. */
void interval_fit(IntervalFit *fit, const Subject *subjects, int count) {
    for (int round = 0; round < fit->shape.rounds; round++) {
        double offset = 0, usual = 0, mean, scale = 0;
        for (const Subject *subject = subjects; subject < subjects + count; subject++) {
            usual += finite_or_zero(deviation(subject_task_samples(subject, fit->shape, round, fit->task),
                                              fit->shape.samples, &mean)) /
                     count;
            offset += finite_or_zero(subject->task_truths[fit->task] - mean) / count;
        }
        fit->rounds[round].offset = offset;
        fit->rounds[round].least_deviation = DEVIATION_FLOOR * usual + TINY;
        fit->rounds[round].scale = 1;
        for (const Subject *subject = subjects; subject < subjects + count; subject++) {
            Prediction prediction = interval_predict(fit, subject, round);
            scale +=
                finite_or_zero(fabs(subject->task_truths[fit->task] - prediction.estimate) / prediction.scale) / count;
        }
        fit->rounds[round].scale = count > 1 ? scale + TINY : 1;
    }
}
