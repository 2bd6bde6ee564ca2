/* From a calibration's records and a goal chosen at scan time, to a verdict on each round of a new scan. */
#pragma once

#include "calibration/intervals.h"
#include "calibration/regression.h"

enum { NO_TASK = -1 };

typedef struct {
    Rule rule;
    Metric metric; /* a bound on this, or */
    int task;      /* an interval for this */
    IntervalMethod method;
    double target; /* the metric's value or the interval's width; NaN for none, except under the gated rule */
    double alpha;
    double shift; /* the total-variation distance from the calibration that the guarantee must survive */
} Goal;

typedef struct {
    Goal goal;
    int calibrating; /* subjects; the others fit the prediction */
    Regression regression;
    IntervalFit intervals;
    double margins[MAX_ROUNDS];
} Certifier;

/* How many subjects a goal needs at the least. */
int goal_minimum_subjects(const Goal *goal);

/* The subjects' order must not depend on their results. With too few of them no round is ever guaranteed.
 * False when memory runs out. */
bool certifier_init(Certifier *certifier, const Goal *goal, const Subject *subjects, int count, RecordShape shape);

typedef struct {
    double estimate;  /* of the metric or the task's value; no guarantee */
    double bound;     /* on the metric, or the interval's width */
    double low, high; /* of the interval */
    bool meets_target;
    bool guaranteed; /* otherwise the bound and the interval must not be reported */
} Verdict;

Verdict certifier_judge(const Certifier *certifier, const Subject *subject, int round);

/* What the verdict is about, in its units, for a subject whose reference is known. */
double certifier_truth(const Certifier *certifier, const Subject *subject, int round);
