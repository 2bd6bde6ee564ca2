/* Split conformal prediction. */
#pragma once

/* Alpha is kept in parts per million, so that ranks are exact. */
enum { ALPHA_UNIT = 1000000 };

int conformal_alpha(double alpha);

/* The k-th smallest score, k = ceil((1 - alpha) (count + 1)); infinity where k > count. NaN counts as infinity.
 * Reorders the scores. */
double conformal_quantile(double *scores, int count, int alpha);

/* The fewest scores that give a finite quantile. */
int conformal_minimum(int alpha);

/* Linear interpolation between order statistics, as in NumPy. Reorders the values. */
double interpolated_quantile(double *values, int count, double fraction);

/* A prediction of one value: the interval [low - margin * scale, high + margin * scale], for a margin to be
 * calibrated. A lower bound has high = infinity. */
typedef struct {
    double estimate, low, high, scale;
} Prediction;

/* The margin that would just cover the truth. */
double prediction_score(Prediction prediction, double truth);

/* The margin below which a lower bound exceeds `target`, or an interval is narrower than it. */
double prediction_gate(Prediction prediction, double target);

typedef enum {
    RULE_GATED,     /* valid at the first round that meets a target fixed beforehand */
    RULE_MAX,       /* valid at all rounds together, so at any stop */
    RULE_ONE_ROUND, /* valid only at a round chosen without looking at the scan */
} Rule;

/* One margin a round, from scores[subjects][rounds], and for the gated rule gates of that shape. `work` holds one
 * value a subject. */
void conformal_margins(Rule rule, const double *scores, const double *gates, int subjects, int rounds, int alpha,
                       double *work, double *margins);
