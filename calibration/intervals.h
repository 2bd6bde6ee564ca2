/* Intervals for a task's value, from its value on the samples (Wen, Ahmad and Schniter 2024). */
#pragma once

#include "calibration/conformal.h"
#include "calibration/records.h"

typedef enum {
    INTERVAL_AR,  /* absolute residual: one width for all scans of a round */
    INTERVAL_LWR, /* locally weighted residual: in proportion to the samples' deviation */
    INTERVAL_CQR, /* conformalised quantile regression: the samples' quantiles, widened */
} IntervalMethod;

extern const char *const INTERVAL_NAMES[4];

typedef struct {
    IntervalMethod method;
    RecordShape shape;
    int task;
    double alpha;
    struct {
        double offset, least_deviation, scale;
    } rounds[MAX_ROUNDS];
} IntervalFit;

/* The caller sets the fields above `rounds`. The subjects take no part in the calibration proper. */
void interval_fit(IntervalFit *fit, const Subject *subjects, int count);

Prediction interval_predict(const IntervalFit *fit, const Subject *subject, int round);
