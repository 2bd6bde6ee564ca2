#include "tests/support.h"

#include "calibration/certifier.h"
#include "calibration/novelty.h"

enum { SUBJECTS = 60, JUDGED = 20, TRIALS = 150 };
static const RecordShape SHAPE = {.rounds = 5, .tasks = 1, .samples = 8};

/* Volumes of unequal height, whose samples misjudge the quality by an amount that one feature explains. */
static Subject *draw_subjects(int count, Random *random, Arena *arena) {
    Subject *subjects = NEW(arena, Subject, count);
    for (Subject *subject = subjects; subject < subjects + count; subject++) {
        assert_true(subject_init(subject, SHAPE, (int)random_uniform(random, 1, 7), arena));
        double level = 28 + 1.5 * random_normal(random), difficulty = exp(0.6 * random_normal(random));
        subject->task_truths[0] = 100 * random_normal(random);
        for (int i = 0; i < DESCRIPTORS; i++)
            subject->descriptors[i] = random_normal(random);
        for (int round = 0; round < SHAPE.rounds; round++) {
            for (SliceRecord *slice = subject_slices(subject, round); slice < subject_slices(subject, round + 1);
                 slice++) {
                slice->features[FEATURE_GRADIENT] = 2 * random_normal(random);
                for (int metric = 0; metric < METRICS; metric++) {
                    slice->measured[metric] = level + 2 * round + random_normal(random);
                    slice->sampled[metric] =
                        slice->measured[metric] + 3 - slice->features[FEATURE_GRADIENT] + 0.3 * random_normal(random);
                }
            }
            double deviation = difficulty * 4 / (1 << round),
                   centre = subject->task_truths[0] + 5 + deviation * random_normal(random);
            for (int sample = 0; sample < SHAPE.samples; sample++)
                subject_task_samples(subject, SHAPE, round, 0)[sample] =
                    centre + 0.7 * deviation * random_normal(random);
        }
    }
    return subjects;
}

typedef struct {
    double coverage, mean_round, slack;
} Outcome;

static Outcome play(Goal goal) {
    Outcome outcome = {0};
    Random random = {3};
    for (int trial = 0; trial < TRIALS; trial++) {
        SCRATCH(scratch);
        Certifier certifier;
        const Subject *subjects = draw_subjects(SUBJECTS + JUDGED, &random, &scratch);
        assert_true(certifier_init(&certifier, &goal, subjects, SUBJECTS, SHAPE));
        for (const Subject *subject = subjects + SUBJECTS; subject < subjects + SUBJECTS + JUDGED; subject++) {
            int round = 0;
            Verdict verdict = {0};
            while (round < SHAPE.rounds && !(verdict = certifier_judge(&certifier, subject, round)).meets_target) {
                assert_int_equal(verdict.guaranteed, goal.rule != RULE_GATED);
                round++;
            }
            double truth = round < SHAPE.rounds ? certifier_truth(&certifier, subject, round) : NAN;
            bool missed = goal.task != NO_TASK         ? truth < verdict.low || truth > verdict.high
                          : goal.metric >= METRIC_RMSE ? truth > verdict.bound
                                                       : truth < verdict.bound;
            outcome.coverage += !missed / (double)(TRIALS * JUDGED);
            outcome.mean_round += round / (double)(TRIALS * JUDGED);
            outcome.slack += isnan(truth) ? 0 : (truth - verdict.bound) / (TRIALS * JUDGED);
        }
    }
    return outcome;
}

TEST(bounds_hold_at_the_stop_and_the_regression_makes_them_tight) {
    for (Metric metric = 0; metric < METRICS; metric++) {
        Outcome outcome =
            play((Goal){RULE_GATED, metric, NO_TASK, .target = metric_from_decibels(metric, 31), .alpha = 0.1});
        assert_below(0.88, outcome.coverage);
        assert_below(outcome.mean_round, 3.2);
        if (metric == METRIC_PSNR)
            assert_below(outcome.slack, 1.2); /* the samples alone err by 2 dB */
    }
}

TEST(intervals_hold_at_the_stop_and_the_adaptive_ones_stop_sooner) {
    Outcome outcomes[3];
    for (IntervalMethod method = INTERVAL_AR; method <= INTERVAL_CQR; method++) {
        outcomes[method] = play((Goal){RULE_GATED, .task = 0, .method = method, .target = 6, .alpha = 0.1});
        assert_below(0.88, outcomes[method].coverage);
        assert_below(outcomes[method].mean_round, 3.5);
    }
    assert_below(outcomes[INTERVAL_LWR].mean_round, outcomes[INTERVAL_AR].mean_round);
}

TEST(a_shift_margin_widens_the_bound_and_needs_more_subjects) {
    Goal plain = {RULE_MAX, METRIC_PSNR, NO_TASK, .target = 31, .alpha = 0.1}, robust = plain;
    robust.shift = 0.07;
    assert_below(0.955, play(robust).coverage);
    assert_int_equal(goal_minimum_subjects(&plain), 9);
    assert_int_equal(goal_minimum_subjects(&robust), 33);
}

TEST(too_few_subjects_or_a_nan_guarantee_nothing) {
    SCRATCH(scratch);
    Random random = {1};
    Subject *subjects = draw_subjects(20, &random, &scratch), *scan = &subjects[19];
    Goal goal = {RULE_MAX, METRIC_PSNR, NO_TASK, .target = 1, .alpha = 0.05};
    Certifier certifier;
    assert_true(certifier_init(&certifier, &goal, subjects, 18, SHAPE));
    assert_false(certifier_judge(&certifier, scan, 0).meets_target || certifier_judge(&certifier, scan, 0).guaranteed);
    assert_true(certifier_init(&certifier, &goal, subjects, 19, SHAPE));
    assert_true(certifier_judge(&certifier, scan, 0).meets_target);
    scan->slices[0].features[FEATURE_SPREAD] = NAN;
    assert_false(certifier_judge(&certifier, scan, 0).meets_target || certifier_judge(&certifier, scan, 0).guaranteed);
    scan->descriptors[0] = NAN;
    assert_true(novelty_is_flagged(novelty_p_value(subjects, 19, scan->descriptors), 19));
}

TEST(one_scan_in_twenty_five_is_flagged_and_nearly_every_strange_one) {
    Random random = {2};
    int flagged[2] = {0}, trials = 2000;
    for (int trial = 0; trial < trials; trial++) {
        Subject subjects[50];
        for (int i = 0; i < 50 * DESCRIPTORS; i++)
            subjects[i / DESCRIPTORS].descriptors[i % DESCRIPTORS] = random_normal(&random);
        for (int strange = 0; strange < 2; strange++) {
            subjects[49].descriptors[3] += 20 * strange;
            flagged[strange] += novelty_is_flagged(novelty_p_value(subjects, 49, subjects[49].descriptors), 49);
        }
    }
    assert_near((double)flagged[0] / trials, 0.04, 0.013);
    assert_below(0.97, (double)flagged[1] / trials);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bounds_hold_at_the_stop_and_the_regression_makes_them_tight),
        cmocka_unit_test(intervals_hold_at_the_stop_and_the_adaptive_ones_stop_sooner),
        cmocka_unit_test(a_shift_margin_widens_the_bound_and_needs_more_subjects),
        cmocka_unit_test(too_few_subjects_or_a_nan_guarantee_nothing),
        cmocka_unit_test(one_scan_in_twenty_five_is_flagged_and_nearly_every_strange_one)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
