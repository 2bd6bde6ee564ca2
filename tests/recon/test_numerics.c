#include "tests/support.h"

#include <omp.h>
#include <string.h>

#include "recon/linalg.h"
#include "recon/numbers.h"
#include "recon/winograd.h"

TEST(quantiles_match_counting) {
    for (size_t count = 1; count < 60; count += 7) {
        SCRATCH(scratch);
        float *values = random_array(&scratch, count, count);
        values[0] = values[count / 2];
        for (int tenth = 0; tenth <= 10; tenth++) {
            float found = vector_quantile(values, count, tenth / 10.0);
            size_t below = 0, up_to = 0, rank = lround(tenth / 10.0 * (double)(count - 1));
            for (size_t i = 0; i < count; i++) {
                below += values[i] < found;
                up_to += values[i] <= found;
            }
            assert_in_range(rank, below, up_to - 1);
        }
    }
}

TEST(long_sums_keep_their_precision) {
    SCRATCH(scratch);
    size_t count = 3000017;
    float *values = NEW(&scratch, float, count);
    vector_fill(values, 0.1F, count);
    assert_near(vector_dot(values, values, count) / (double)count, 0.01, 1e-8);
    values[count - 1] = NAN;
    assert_false(vector_is_finite(values, count));
    assert_true(vector_is_finite(values, count - 1));
}

TEST(noise_is_normal_and_ignores_the_thread_count) {
    SCRATCH(scratch);
    size_t count = 200001;
    omp_set_num_threads(1);
    float *alone = random_array(&scratch, count, 5);
    omp_set_num_threads(3);
    float *shared = random_array(&scratch, count, 5), *other = random_array(&scratch, count, 6);
    assert_memory_equal(alone, shared, count * sizeof *alone);
    assert_near(vector_dot(alone, alone, count) / (double)count, 1, 0.01);
    assert_near(vector_dot(alone, other, count) / (double)count, 0, 0.01);
    assert_near(vector_dot(alone, alone + 1, count - 1) / (double)count, 0, 0.01);
    assert_near(vector_quantile(alone, count, 0.975), 1.96, 0.02);
}

TEST(poisson_draws_have_their_mean_as_variance) {
    const double means[] = {0.3, 7, 49, 51, 1e4};
    for (int i = 0; i < COUNT(means); i++) {
        Random random = {i};
        double sum = 0, squares = 0, draws = 40000;
        for (int draw = 0; draw < draws; draw++) {
            double deviation = random_poisson(&random, means[i]) - means[i];
            sum += deviation;
            squares += deviation * deviation;
        }
        assert_near(sum / sqrt(draws * means[i]), 0, 4);
        assert_near(squares / draws / means[i], 1, 0.05);
    }
}

TEST(eigenvectors_and_cholesky_factors_meet_their_definitions) {
    SCRATCH(scratch);
    enum { SIZE = 7, ENTRIES = SIZE * SIZE, LENGTH = 20 };
    Complex gram[ENTRIES + SIZE] = {0}, vectors[ENTRIES], product[ENTRIES], inverse[ENTRIES], square[ENTRIES] = {0};
    matrix_add_gram(SIZE, LENGTH, (Complex *)random_array(&scratch, (size_t)2 * SIZE * LENGTH, 1), gram);
    assert_int_equal(matrix_eigenvectors(SIZE, gram, 0, vectors), SIZE);
    matrix_multiply(SIZE, SIZE, SIZE, gram, vectors, product);
    for (int i = 0; i < ENTRIES; i++)
        assert_below(cabsf(product[i] - vectors[i] * product[i % SIZE] / vectors[i % SIZE]), 1e-2);
    assert_int_equal(matrix_eigenvectors(SIZE, gram, 0.999F * crealf(product[2] / vectors[2]), vectors), 3);

    assert_true(matrix_cholesky(SIZE, gram, vectors, inverse));
    matrix_add_gram(SIZE, SIZE, vectors, square);
    assert_below(relative_error((float *)square, (float *)gram, (size_t)2 * ENTRIES), 1e-5);
    matrix_multiply(SIZE, SIZE, SIZE, inverse, vectors, product);
    for (int i = 0; i < ENTRIES; i++)
        assert_below(cabsf(product[i] - (i % (SIZE + 1) == 0)), 1e-5);
}

TEST(numbers_are_whole_texts) {
    double value;
    assert_true(number_parse(" +1.5E2\r\n", &value) && value == 150);
    const char *refused[] = {"", "1,5", "1.5 mm", "nan", "inf", "1e999"};
    for (int i = 0; i < COUNT(refused); i++)
        assert_false(number_parse(refused[i], &value));
}

/* A convolution is linear in its weights: <conv(x, w), g> = <w, gradient>. */
TEST(the_gradient_of_a_convolution_is_its_adjoint) {
    enum { ROWS = 18, COLUMNS = 15, INPUTS = 32, OUTPUTS = 48 };
    size_t pixels = (size_t)ROWS * COLUMNS, size = (size_t)WINOGRAD_POINTS * INPUTS * OUTPUTS;
    for (int path = 0; use_path(path); path++) {
        SCRATCH(scratch);
        Winograd layer = {ROWS,
                          COLUMNS,
                          INPUTS,
                          OUTPUTS,
                          random_array(&scratch, pixels * INPUTS, 1),
                          NEW(&scratch, float, pixels *OUTPUTS),
                          .weights = random_array(&scratch, size, 2)};
        float *work = NEW(&scratch, float, winograd_work_size(&layer)), *sums = NEW(&scratch, float, size);
        winograd_run(&layer, work, 0, 1);
        winograd_add_gradient(&layer, sums, work);
        assert_near(vector_dot(layer.weights, sums, size) / vector_dot(layer.target, layer.target, pixels * OUTPUTS), 1,
                    1e-5);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(quantiles_match_counting),
                                       cmocka_unit_test(long_sums_keep_their_precision),
                                       cmocka_unit_test(noise_is_normal_and_ignores_the_thread_count),
                                       cmocka_unit_test(poisson_draws_have_their_mean_as_variance),
                                       cmocka_unit_test(eigenvectors_and_cholesky_factors_meet_their_definitions),
                                       cmocka_unit_test(the_gradient_of_a_convolution_is_its_adjoint),
                                       cmocka_unit_test(numbers_are_whole_texts)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
