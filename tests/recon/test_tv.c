#include "tests/support.h"

#include <string.h>

#include "recon/tv.h"

static void copy(Operator *op, const float *in, float *out) { memcpy(out, in, op->data_size * sizeof *out); }

static bool blend(Operator *op, const Measurements *measured, const float *spread, int iterations, float *image) {
    (void)iterations;
    for (size_t i = 0; i < op->data_size; i++) {
        float prior_variance = spread[i / op->channels] * spread[i / op->channels];
        image[i] +=
            (measured->data[i] - image[i]) * prior_variance / (prior_variance + measured->noise * measured->noise);
    }
    return true;
}

/* Denoising a step has a closed form: each side moves weight * noise^2 / width towards the other. */
TEST(a_step_shrinks_by_the_known_amount) {
    static const OperatorMethods IDENTITY = {copy, copy, copy, blend, NULL, NULL, NULL};
    enum { SIDE = 16, WIDTH = SIDE / 2 };
    for (int channels = 1; channels <= 2; channels++) {
        SCRATCH(scratch);
        size_t size = (size_t)SIDE * SIDE * channels;
        Operator op = {&IDENTITY, SIDE, SIDE, channels, size, .planes = 1};
        float *data = NEW(&scratch, float, size), *image = NEW(&scratch, float, size);
        for (size_t i = 0; i < size; i++)
            data[i] = (channels == 1 ? i % SIDE : i / 2 / SIDE) < WIDTH ? 0 : 1 / sqrtf((float)channels);
        Problem problem = {.op = &op, .measured = {data, NULL, 0.2F}, .tv_weight = 10};
        assert_in_range(tv_reconstruct(&problem, image), 1, TV_MAX_ITERATIONS - 1);
        double shift = 10 * 0.04 / WIDTH;
        assert_near(vector_norm(image, channels), shift, 2e-3);
        assert_near(vector_norm(image + size - channels, channels), 1 - shift, 2e-3);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_step_shrinks_by_the_known_amount)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
