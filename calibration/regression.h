/* Predicts the worst slice's quality at each round, from subjects that take no part in the calibration proper. */
#pragma once

#include "calibration/conformal.h"
#include "calibration/records.h"

enum { REGRESSORS = FEATURES + 1 }; /* and the sampled metric */

typedef struct {
    double centre[REGRESSORS], slopes[REGRESSORS], intercept; /* correct a slice's sampled metric */
    double offset, scale;                                     /* of the worst slice's remaining error */
} RoundFit;

typedef struct {
    Metric metric;
    RoundFit rounds[MAX_ROUNDS];
} Regression;

/* With no subjects the prediction is the sampled metric itself. */
void regression_fit(Regression *regression, Metric metric, const Subject *subjects, int count, int rounds);

/* In decibels, as a lower bound to be calibrated. */
Prediction regression_predict(const Regression *regression, const Subject *subject, int round);

double subject_worst_slice(const Subject *subject, Metric metric, int round);
