#include "tests/support.h"

#include "calibration/schedule.h"

static void check_permutation(const Schedule *schedule, int first_step) {
    SCRATCH(scratch);
    int *seen = NEW(&scratch, int, schedule->count);
    for (int i = 0; i < schedule->count; i++) {
        assert_in_range(schedule->steps[i] - first_step, 0, schedule->count - 1);
        assert_int_equal(seen[schedule->steps[i] - first_step]++, 0);
    }
    for (int round = 0; round < schedule->rounds; round++)
        assert_true(schedule->ends[round] < schedule->ends[round + 1]);
    assert_int_equal(schedule->ends[schedule->rounds], schedule->count);
}

static Schedule of_views(int count, const char *text, Arena *arena) {
    double accelerations[MAX_ROUNDS], *angles = NEW(arena, double, count);
    int *steps = NEW(arena, int, count);
    for (int view = 0; view < count; view++)
        angles[view] = M_PI * (steps[view] = view) / count;
    Schedule schedule;
    Error error;
    assert_true(schedule_views(&schedule, count, steps, angles, M_PI, accelerations,
                               schedule_parse(text, accelerations, &error), arena, &error));
    return schedule;
}

TEST(every_line_and_view_comes_once_and_the_centre_first) {
    for (int count = 24; count < 800; count += 37) {
        SCRATCH(scratch);
        double accelerations[MAX_ROUNDS];
        Schedule schedule;
        Error error;
        assert_true(schedule_lines(&schedule, (LineRange){count, 5, 0, count - 1}, accelerations,
                                   schedule_parse("fine", accelerations, &error), &scratch, &error));
        check_permutation(&schedule, 5);
        for (int line = count / 2 - 4; line < count / 2 + 4; line++)
            assert_in_range(schedule_rank(&schedule, false, line, 0), 0, schedule.ends[0] - 1);
        schedule = of_views(count, "fine", &scratch);
        check_permutation(&schedule, 0);
    }
}

TEST(doubling_rounds_of_views_are_evenly_spaced) {
    SCRATCH(scratch);
    Schedule schedule = of_views(368, "doubling", &scratch);
    assert_int_equal(schedule.rounds, 4);
    for (int round = 0; round < 4; round++) {
        assert_int_equal(schedule.ends[round], 23 << round);
        for (int i = 0; i < schedule.ends[round]; i++)
            assert_int_equal(schedule.steps[i] % (16 >> round), 0);
    }
    assert_int_equal(schedule_rank(&schedule, true, schedule.positions[30] - 2 * M_PI, 0), 30);
    assert_int_equal(schedule_rank(&schedule, true, schedule.positions[30] + 0.003, 0), -1);
}

TEST(a_schedule_must_fall) {
    double accelerations[MAX_ROUNDS];
    Error error;
    assert_int_equal(schedule_parse("8, 2.5,1", accelerations, &error), 2);
    const char *refused[] = {"", "1", "4,8", "4,4", "8,", "8;4", "8,0.5", "fast"};
    for (int i = 0; i < COUNT(refused); i++)
        assert_int_equal(schedule_parse(refused[i], accelerations, &error), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_line_and_view_comes_once_and_the_centre_first),
                                       cmocka_unit_test(doubling_rounds_of_views_are_evenly_spaced),
                                       cmocka_unit_test(a_schedule_must_fall)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
