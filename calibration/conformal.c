#include "calibration/conformal.h"

#include <math.h>
#include <stdint.h>
#include <stdlib.h>

int conformal_alpha(double alpha) { return (int)floor(alpha * ALPHA_UNIT + 1e-6); }

static double or_infinity(double value) { return isnan(value) ? INFINITY : value; }

static int rising(const void *first, const void *second) {
    double a = or_infinity(*(const double *)first), b = or_infinity(*(const double *)second);
    return (a > b) - (a < b);
}

double conformal_quantile(double *scores, int count, int alpha) {
    int64_t rank = count + 1 - (int64_t)alpha * (count + 1) / ALPHA_UNIT;
    if (rank > count)
        return INFINITY;
    qsort(scores, count, sizeof *scores, rising);
    return or_infinity(scores[rank - 1]);
}

int conformal_minimum(int alpha) { return alpha > 0 ? (ALPHA_UNIT + alpha - 1) / alpha - 1 : INT32_MAX; }

double interpolated_quantile(double *values, int count, double fraction) {
    qsort(values, count, sizeof *values, rising);
    double position = fraction * (count - 1), weight = position - floor(position);
    const double *below = values + (int)position;
    return weight > 0 ? below[0] + weight * (below[1] - below[0]) : below[0];
}

double prediction_score(Prediction prediction, double truth) {
    double under = prediction.low - truth, over = truth - prediction.high;
    return isnan(under) || isnan(over) ? INFINITY : or_infinity(fmax(under, over) / prediction.scale);
}

double prediction_gate(Prediction prediction, double target) {
    double room = isinf(prediction.high) ? prediction.low - target : (target - (prediction.high - prediction.low)) / 2;
    return room / prediction.scale;
}

void conformal_margins(Rule rule, const double *scores, const double *gates, int subjects, int rounds, int alpha,
                       double *work, double *margins) {
    /* A miss at the stop needs the margin to lie below both that round's score and its gate. */
    for (int subject = 0; subject < subjects; subject++) {
        work[subject] = -INFINITY;
        for (int i = subject * rounds; i < (subject + 1) * rounds; i++) {
            double score = or_infinity(scores[i]);
            work[subject] = fmax(work[subject], rule == RULE_GATED && !isinf(score) ? fmin(score, gates[i]) : score);
        }
    }
    double shared = rule == RULE_ONE_ROUND ? -INFINITY : conformal_quantile(work, subjects, alpha);
    /* Gating alone would spend all of alpha on an unreachable target, and stop the best few scans with a bound that is
     * certain to be false. So no round's margin is less than its own one-round margin. */
    for (int round = 0; round < rounds; round++) {
        for (int subject = 0; subject < subjects; subject++)
            work[subject] = scores[subject * rounds + round];
        margins[round] = fmax(shared, conformal_quantile(work, subjects, alpha));
    }
}
