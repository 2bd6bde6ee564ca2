#include "tests/support.h"

#include "calibration/conformal.h"

static double quantile_of_ranks(int count, double alpha) {
    double scores[200];
    for (int i = 0; i < count; i++)
        scores[i] = count - i;
    return conformal_quantile(scores, count, conformal_alpha(alpha));
}

TEST(the_quantile_is_the_exact_order_statistic) {
    assert_true(quantile_of_ranks(19, 0.05) == 19);
    assert_true(quantile_of_ranks(40, 0.05) == 39);
    assert_true(quantile_of_ranks(99, 0.01) == 99);
    assert_true(quantile_of_ranks(149, 0.18) == 123); /* ceil((1 - 0.18) * 150) is 124 in doubles */
    for (int percent = 1; percent <= 50; percent++)
        for (int count = 0; count < 200; count++) {
            int rank = 1;
            while (100 * rank < (100 - percent) * (count + 1))
                rank++;
            assert_true(quantile_of_ranks(count, percent / 100.0) == (rank > count ? INFINITY : (double)rank));
            assert_int_equal(rank <= count, count >= conformal_minimum(conformal_alpha(percent / 100.0)));
        }
}

TEST(a_failed_case_counts_as_infinity) {
    double scores[] = {1, NAN, 3, 2, 4, 5, 6, 7, 8};
    assert_true(conformal_quantile(scores, 9, conformal_alpha(0.1)) == INFINITY);
    assert_true(conformal_quantile(scores, 9, conformal_alpha(0.2)) == 8);
    assert_true(prediction_score((Prediction){1, 1, INFINITY, 1}, NAN) == INFINITY);
    assert_true(prediction_score((Prediction){NAN, NAN, INFINITY, 1}, 1) == INFINITY);
}

TEST(inner_quantiles_interpolate_as_numpy_does) {
    double values[] = {4, 1, 2, 8};
    assert_near(interpolated_quantile(values, 4, 0.025), 1.075, 1e-12);
    assert_near(interpolated_quantile(values, 4, 0.975), 7.7, 1e-12);
    assert_near(interpolated_quantile(values, 4, 1), 8, 1e-12);
}

enum { SUBJECTS = 39, ROUNDS = 8, TRIALS = 8000 };

typedef struct {
    double coverage, stops, mean_round;
} Outcome;

/* Quality rises slowly and predictions err independently, so a scan tends to stop on a lucky error. */
static Outcome stop_many_scans(Rule rule, double target) {
    Outcome outcome = {0};
    Random random = {7};
    for (int trial = 0; trial < TRIALS; trial++) {
        double scores[SUBJECTS + 1][ROUNDS], gates[SUBJECTS + 1][ROUNDS], work[SUBJECTS], margins[ROUNDS];
        for (int subject = 0; subject <= SUBJECTS; subject++) {
            double level = 30 + 0.5 * random_normal(&random);
            for (int round = 0; round < ROUNDS; round++) {
                double truth = level + 0.6 * round, guess = truth + random_normal(&random);
                Prediction prediction = {guess, guess, INFINITY, 1};
                scores[subject][round] = prediction_score(prediction, truth);
                gates[subject][round] = prediction_gate(prediction, target);
            }
        }
        conformal_margins(rule, scores[0], gates[0], SUBJECTS, ROUNDS, conformal_alpha(0.05), work, margins);
        int round = 0;
        while (round < ROUNDS && gates[SUBJECTS][round] <= margins[round])
            round++;
        outcome.coverage += (round == ROUNDS || scores[SUBJECTS][round] <= margins[round]) / (double)TRIALS;
        outcome.stops += (round < ROUNDS) / (double)TRIALS;
        outcome.mean_round += round / (double)TRIALS;
    }
    return outcome;
}

TEST(calibrating_each_round_alone_fails_at_the_stop_and_our_rules_hold) {
    Outcome alone = stop_many_scans(RULE_ONE_ROUND, 31), gated = stop_many_scans(RULE_GATED, 31),
            max = stop_many_scans(RULE_MAX, 31);
    assert_below(alone.coverage, 0.85);
    assert_below(0.9425, gated.coverage); /* 0.95, less three standard errors */
    assert_below(0.9425, max.coverage);
    assert_below(gated.mean_round, max.mean_round);
}

TEST(the_one_round_rule_is_exact_at_a_fixed_round) {
    assert_near(stop_many_scans(RULE_ONE_ROUND, 0).coverage, 0.95, 0.0075);
}

TEST(an_unreachable_target_stops_no_scan) { assert_true(stop_many_scans(RULE_GATED, 60).stops == 0); }

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_quantile_is_the_exact_order_statistic),
        cmocka_unit_test(a_failed_case_counts_as_infinity),
        cmocka_unit_test(inner_quantiles_interpolate_as_numpy_does),
        cmocka_unit_test(calibrating_each_round_alone_fails_at_the_stop_and_our_rules_hold),
        cmocka_unit_test(the_one_round_rule_is_exact_at_a_fixed_round),
        cmocka_unit_test(an_unreachable_target_stops_no_scan)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
