#include "calibration/certifier.h"

#include <math.h>

#include "recon/vectors.h"

static const double CALIBRATING_SHARE = 0.7;

static int effective_alpha(const Goal *goal) { return conformal_alpha(fmax(goal->alpha - goal->shift, 0)); }

int goal_minimum_subjects(const Goal *goal) { return conformal_minimum(effective_alpha(goal)); }

/* A count of 20 k - 1 wastes none of alpha = 0.05 or 0.1 on rounding the rank. */
static int calibrating_count(const Goal *goal, int count) {
    int whole = 20 * MAX(1, (int)lround((CALIBRATING_SHARE * count + 1) / 20)) - 1;
    int usual = count < 19 ? (int)ceil(CALIBRATING_SHARE * count) : whole;
    return MIN(count, MAX(usual, goal_minimum_subjects(goal)));
}

static Prediction predict(const Certifier *certifier, const Subject *subject, int round) {
    return certifier->goal.task == NO_TASK ? regression_predict(&certifier->regression, subject, round)
                                           : interval_predict(&certifier->intervals, subject, round);
}

static double working_truth(const Goal *goal, const Subject *subject, int round) {
    return goal->task == NO_TASK ? subject_worst_slice(subject, goal->metric, round) : subject->task_truths[goal->task];
}

static double working_target(const Goal *goal) {
    return goal->task == NO_TASK ? metric_to_decibels(goal->metric, goal->target) : goal->target;
}

static double in_own_units(const Goal *goal, double value) {
    return goal->task == NO_TASK ? metric_from_decibels(goal->metric, value) : value;
}

bool certifier_init(Certifier *certifier, const Goal *goal, const Subject *subjects, int count, RecordShape shape) {
    SCRATCH(scratch);
    int calibrating = calibrating_count(goal, count), fitting = count - calibrating, rounds = shape.rounds;
    *certifier = (Certifier){.goal = *goal,
                             .calibrating = calibrating,
                             .intervals = {goal->method, shape, goal->task, .alpha = goal->alpha}};
    if (goal->task == NO_TASK)
        regression_fit(&certifier->regression, goal->metric, subjects, fitting, rounds);
    else
        interval_fit(&certifier->intervals, subjects, fitting);
    size_t size = (size_t)calibrating * rounds;
    double *scores = NEW(&scratch, double, size), *gates = NEW(&scratch, double, size),
           *work = NEW(&scratch, double, calibrating);
    if (scratch.failed)
        return false;
    for (int i = 0; i < calibrating * rounds; i++) {
        const Subject *subject = &subjects[fitting + i / rounds];
        Prediction prediction = predict(certifier, subject, i % rounds);
        scores[i] = prediction_score(prediction, working_truth(goal, subject, i % rounds));
        gates[i] = prediction_gate(prediction, working_target(goal));
    }
    conformal_margins(goal->rule, scores, gates, calibrating, rounds, effective_alpha(goal), work, certifier->margins);
    return true;
}

Verdict certifier_judge(const Certifier *certifier, const Subject *subject, int round) {
    const Goal *goal = &certifier->goal;
    Prediction prediction = predict(certifier, subject, round);
    double margin = certifier->margins[round], low = prediction.low - margin * prediction.scale;
    double high = prediction.high + margin * prediction.scale;
    if (low > high) /* CQR's margin can be negative */
        low = high = (low + high) / 2;
    bool sound = isfinite(low) && isfinite(prediction.estimate);
    bool meets = sound && prediction_gate(prediction, working_target(goal)) > margin;
    return (Verdict){in_own_units(goal, prediction.estimate),
                     goal->task == NO_TASK ? in_own_units(goal, low) : high - low,
                     low,
                     high,
                     meets,
                     sound && (meets || goal->rule != RULE_GATED)};
}

double certifier_truth(const Certifier *certifier, const Subject *subject, int round) {
    return in_own_units(&certifier->goal, working_truth(&certifier->goal, subject, round));
}
