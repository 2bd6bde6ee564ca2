#include "tests/support.h"

#include "recon/components.h"
#include "recon/diffraction.h"
#include "recon/filter.h"
#include "recon/fire.h"

TEST(the_schedule_is_that_of_the_released_code) {
    int evaluations[10];
    assert_near(fire_schedule(10, 4, 6.4e7, 25, evaluations), 27.90, 0.01);
    assert_memory_equal(evaluations, ((int[]){1, 1, 1, 1, 2, 3, 3, 4, 4, 5}), sizeof evaluations);
    for (int budget = 16; budget < 200; budget += 7) {
        int total = 0;
        fire_schedule(10, 4, 400, budget, evaluations);
        for (int k = 0; k < 10; k++)
            total += evaluations[k];
        assert_in_range(total, budget - 6, budget);
    }
}

/* A blur has singular values of every size, where the paper's own approximation adds too little noise. */
TEST(the_renoised_error_is_white) {
    enum { SIDE = 4, SIZE = SIDE * SIDE, TRIALS = 8000 };
    SCRATCH(scratch);
    Operator *op = filter_gaussian((int[]){SIDE, SIDE}, 0.8, &scratch);
    float *truth = random_array(&scratch, SIZE, 1), variances[SIZE], variance = 0.5F, noise = 0.1F;
    double covariance[SIZE][SIZE] = {{0}};
    vector_fill(variances, noise * noise, SIZE);
    for (int trial = 0; trial < TRIALS; trial++) {
        float data[SIZE], image[SIZE];
        Random random = random_split((Random){5}, trial);
        op->methods->forward(op, truth, data);
        random_add_noise(random_split(random, 0), noise, data, SIZE);
        vector_copy_scaled(image, truth, 1, SIZE);
        random_add_noise(random_split(random, 1), sqrtf(variance), image, SIZE);
        assert_true(
            fire_renoise(op, (Measurements){data, variances, noise}, variance, 1, 16, random_split(random, 2), image));
        for (int i = 0; i < SIZE * SIZE; i++)
            covariance[i / SIZE][i % SIZE] +=
                (image[i / SIZE] - truth[i / SIZE]) * (image[i % SIZE] - truth[i % SIZE]) / TRIALS;
    }
    for (int i = 0; i < SIZE * SIZE; i++)
        assert_near(covariance[i / SIZE][i % SIZE], i / SIZE == i % SIZE ? variance : 0, 0.03);
}

static double density(const Likelihood *self, double z) {
    double seen = *self->observed, mean = self->flux ? *self->flux * exp(-self->scale * z) : 0;
    return self->flux ? exp(seen * log(mean / fmax(seen, 1)) - mean + seen) : fabs(z - seen) < self->scale / 2;
}

/* The Gaussian stand-in, times the belief, has the true posterior's mean and deviation. */
static void check_moments(Likelihood likelihood, float belief, float variance) {
    double sums[3] = {0};
    for (int i = -4000; i <= 4000; i++) {
        double z = belief + i * 1.5e-3 * sqrtf(variance),
               weight = exp(-(z - belief) * (z - belief) / (2 * variance)) * density(&likelihood, z);
        for (int power = 0; power < 3; power++)
            sums[power] += weight * pow(z, power);
    }
    double mean = sums[1] / sums[0], deviation = sqrt(sums[2] / sums[0] - mean * mean);
    float data = belief, own, plain = 1;
    likelihood_linearise(&likelihood, variance, &(Measurements){&plain, &plain, 1}, 1, &data, &own);
    assert_near((data * variance + belief * own) / (variance + own), mean, 0.25 * deviation);
    assert_near(sqrtf(variance * own / (variance + own)), deviation, 0.06 * deviation);
}

TEST(expectation_propagation_matches_quadrature) {
    static const float COUNTS[] = {0, 1, 7, 40};
    for (int i = 0; i < COUNT(COUNTS); i++)
        check_moments((Likelihood){LIKELIHOOD_POISSON, &COUNTS[i], &(float){1000}, 1, 1e-4F, 1}, 6.2F - (float)i, 0.2F);
    for (int i = 0; i < 3; i++)
        check_moments((Likelihood){LIKELIHOOD_QUANTISED, &(float){2}, NULL, 1, 1e-3F, 1}, 2.1F + 0.3F * (float)i, 0.1F);
}

TEST(every_image_operator_has_its_adjoint_and_solve) {
    SCRATCH(scratch);
    int size[2] = {18, 12};
    Operator *operators[] = {filter_average(size, 3, &scratch),       filter_gaussian(size, 1.2, &scratch),
                             filter_motion(size, 7, 0.5, &scratch),   filter_hole(size, (int[]){2, 3, 5, 4}, &scratch),
                             diffraction_create(12, 18, 0, &scratch), diffraction_create(12, 18, 3, &scratch)};
    for (int i = 0; i < COUNT(operators); i++)
        check_operator(operators[i]);
}

TEST(components_are_the_planted_directions) {
    enum { SAMPLES = 4 };
    float samples[SAMPLES][3] = {{5, 1, 7}, {5, -1, 7}, {-1, 1, 7}, {-1, -1, 7}}, first[3], second[3];
    assert_true(components_find(samples[0], SAMPLES, 3, 2, (float *[]){first, second}));
    assert_below(relative_error(first, (float[]){sqrtf(12), 0, 0}, 3), 1e-5);
    assert_below(relative_error(second, (float[]){0, sqrtf(4.F / 3), 0}, 3), 1e-5);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_schedule_is_that_of_the_released_code),
                                       cmocka_unit_test(the_renoised_error_is_white),
                                       cmocka_unit_test(expectation_propagation_matches_quadrature),
                                       cmocka_unit_test(every_image_operator_has_its_adjoint_and_solve),
                                       cmocka_unit_test(components_are_the_planted_directions)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
