#include "tests/support.h"

#include <omp.h>

#include "ct/fourier.h"
#include "ct/projector.h"
#include "ct/sinogram.h"

static const double DISC[3] = {14, -9, 30}; /* x, y and radius */

static CtGeometry scanner(Beam beam) {
    return (CtGeometry){beam, 150, beam == BEAM_PARALLEL ? 1 : 1.9, 76.25, 200, 380, 112, 101, {1, 1.1}};
}

static float *spread_angles(Arena *arena, int views, double arc) {
    float *angles = NEW(arena, float, views);
    for (int view = 0; view < views; view++)
        angles[view] = (float)(0.3 + arc * view / views);
    return angles;
}

/* Chords of the disc, from the convention's source and detector points and not from ct/geometry.c. */
static float *disc_sinogram(Arena *arena, const CtGeometry *g, const float *angles, int views) {
    float *sinogram = NEW(arena, float, (size_t)views * g->cells);
    for (int i = 0; i < views * g->cells; i++) {
        double angle = angles[i / g->cells], s = (i % g->cells - g->centre) * g->pitch;
        double side = DISC[0] * cos(angle) + DISC[1] * sin(angle),
               depth = g->source_to_axis - DISC[0] * sin(angle) + DISC[1] * cos(angle);
        double tilt = g->beam == BEAM_FAN_ARC ? s / g->source_to_detector : atan2(s, g->source_to_detector);
        double distance = g->beam == BEAM_PARALLEL ? side - s : side * cos(tilt) - depth * sin(tilt);
        sinogram[i] = (float)(2 * sqrt(fmax(0, DISC[2] * DISC[2] - distance * distance)));
    }
    return sinogram;
}

static double depth_in_disc(const CtGeometry *g, int pixel) {
    int row = pixel / g->columns;
    return DISC[2] - hypot((pixel % g->columns - (g->columns - 1) / 2.0) * g->pixel[0] - DISC[0],
                           (row - (g->rows - 1) / 2.0) * g->pixel[1] - DISC[1]);
}

TEST(projections_match_the_chords_of_a_disc) {
    for (Beam beam = BEAM_PARALLEL; beam <= BEAM_FAN_ARC; beam++) {
        SCRATCH(scratch);
        CtGeometry g = scanner(beam);
        float *angles = spread_angles(&scratch, 17, 2 * M_PI), *image = NEW(&scratch, float, (size_t)g.rows *g.columns);
        for (int i = 0; i < g.rows * g.columns; i++)
            image[i] = (float)(CLAMP(depth_in_disc(&g, i) + 0.5, 0, 1) * ct_length_unit(&g));
        Operator *op = ct_projector_create(&g, angles, 17, &scratch);
        float *data = NEW(&scratch, float, op->data_size);
        op->methods->forward(op, image, data);
        assert_below(relative_error(data, disc_sinogram(&scratch, &g, angles, 17), op->data_size), 0.008);
    }
}

/* Random sizes and pitches reach both the window look-up and the gather behind it. */
TEST(every_path_is_a_true_adjoint_pair_and_matches_the_plain_one) {
    for (int trial = 0; trial < 18; trial++) {
        SCRATCH(scratch);
        Random random = {trial};
        CtGeometry g = scanner(trial % 3);
        g.pitch *= exp(random_uniform(&random, -1.3, 1.3));
        g.cells = (int)(random_uniform(&random, 60, 130) / ct_pitch_at_axis(&g));
        g.centre = g.cells * random_uniform(&random, 0.45, 0.55);
        g.columns = (int)random_uniform(&random, 9, 120);
        g.rows = (int)random_uniform(&random, 9, 120);
        int views = 1 + trial;
        float *angles = random_array(&scratch, views, trial);
        vector_scale(angles, 5, views);
        angles[0] = (float)(trial * M_PI / 4);
        Operator *op = ct_projector_create(&g, angles, views, &scratch);
        size_t size = operator_pixels(op), total = op->data_size + 2 * size;
        float *x = random_array(&scratch, size, 3), *y = random_array(&scratch, op->data_size, 4);
        float *plain = NEW(&scratch, float, total), *fast = NEW(&scratch, float, total);
        for (int path = 0; use_path(path); path++) {
            float *out = path ? fast : plain;
            check_operator(op);
            op->methods->adjoint(op, y, out);
            assert_true(ct_fbp(&g, angles, views, FILTER_HANN, &(FbpSlice){y, 0, out + size}, 1));
            op->methods->forward(op, x, out + 2 * size);
            assert_below(relative_error(out, plain, size), 3e-4);
            assert_below(relative_error(out + size, plain + size, size), 3e-4);
            assert_below(relative_error(out + 2 * size, plain + 2 * size, op->data_size), 3e-4);
        }
    }
}

static void check_disc_by(CtFbp *fbp, Beam beam, FbpFilter filter, const float *angles, int views) {
    SCRATCH(scratch);
    CtGeometry g = scanner(beam);
    float *image = NEW(&scratch, float, (size_t)g.rows *g.columns);
    assert_true(fbp(&g, angles, views, filter, &(FbpSlice){disc_sinogram(&scratch, &g, angles, views), 0, image}, 1));
    double inside = 0, sum = 0, squares = 0, rim = 0, rim_error = 0;
    for (int i = 0; i < g.rows * g.columns; i++) {
        double depth = depth_in_disc(&g, i), error = image[i] - (depth > 0 ? 1.0 : 0);
        inside += depth > 4;
        sum += depth > 4 ? error : 0;
        squares += depth > 4 ? error * error : 0;
        rim += fabs(fabs(depth) - 1.7) < 0.3;
        rim_error += fabs(fabs(depth) - 1.7) < 0.3 ? fabs(error) : 0;
    }
    assert_near(1000 * sum / inside, 0, 2);
    assert_below(1000 * sqrt(squares / inside), 10);
    assert_below(rim_error / rim, 0.09); /* the edge is where it should be */
}

static void check_disc(Beam beam, FbpFilter filter, const float *angles, int views) {
    check_disc_by(ct_fbp, beam, filter, angles, views);
    if (beam == BEAM_PARALLEL)
        check_disc_by(ct_fourier_fbp, beam, filter, angles, views);
}

/* Pixels that are coarse enough to fold the spectrum, and sizes and counts of either parity. */
TEST(fourier_fbp_is_the_direct_one_on_every_path_stack_and_thread_count) {
    enum { SLICES = 3 };
    for (int trial = 0, threads = omp_get_max_threads(); trial < 10; trial++) {
        SCRATCH(scratch);
        Random random = {trial};
        CtGeometry g = scanner(BEAM_PARALLEL);
        g.centre = random_uniform(&random, 70, 80);
        for (int axis = 0; axis < 2; axis++) {
            g.pixel[axis] = random_uniform(&random, 0.6, 1.5);
            *(axis ? &g.rows : &g.columns) = (int)(random_uniform(&random, 95, 170) / g.pixel[axis]);
        }
        int views = 60 + trial;
        size_t size = (size_t)g.rows * g.columns;
        float *angles = spread_angles(&scratch, views, views * 2.39996), *direct = NEW(&scratch, float, size),
              *alone = NEW(&scratch, float, size);
        angles[0] = (float)(trial * M_PI / 2);
        FbpSlice slices[SLICES];
        for (int i = 0; i < SLICES; i++)
            slices[i] = (FbpSlice){i == 1 ? disc_sinogram(&scratch, &g, angles, views)
                                          : random_array(&scratch, (size_t)views * g.cells, i),
                                   i, NEW(&scratch, float, size)};
        for (float *chord = (float *)slices[1].sinogram; chord < slices[1].sinogram + (size_t)views * g.cells; chord++)
            *chord = powf(*chord / 60, 6); /* a smooth object, of which the direct method makes no aliases */
        assert_true(ct_fbp(&g, angles, views, FILTER_HANN, &(FbpSlice){slices[1].sinogram, 1, direct}, 1));
        for (int path = 0; use_path(path); path++) {
            omp_set_num_threads(3);
            assert_true(ct_fourier_fbp(&g, angles, views, FILTER_HANN, slices, SLICES));
            omp_set_num_threads(1);
            assert_true(ct_fourier_fbp(&g, angles, views, FILTER_HANN, &(FbpSlice){slices[1].sinogram, 1, alone}, 1));
            assert_memory_equal(alone, slices[1].image, size * sizeof(float));
            assert_below(relative_error(alone, direct, size), 0.001);
        }
        omp_set_num_threads(threads);
    }
}

TEST(fbp_gives_true_values_for_full_short_and_uneven_scans) {
    SCRATCH(scratch);
    for (Beam beam = BEAM_PARALLEL; beam <= BEAM_FAN_ARC; beam++) {
        for (FbpFilter filter = FILTER_RAMP; filter <= FILTER_HANN; filter++)
            check_disc(beam, filter, spread_angles(&scratch, 90, 2 * M_PI), 90);
        check_disc(beam, FILTER_RAMP, spread_angles(&scratch, 100, beam == BEAM_PARALLEL ? M_PI : M_PI + 0.75), 100);
        check_disc(beam, FILTER_RAMP, spread_angles(&scratch, 100, -1.6 * M_PI), 100);
        check_disc(beam, FILTER_RAMP, spread_angles(&scratch, 150, 150 * 2.39996), 150);
        float *bunched = spread_angles(&scratch, 120, 2 * M_PI);
        for (int view = 0; view < 120; view++)
            bunched[view] += 0.3F * sinf(2 * bunched[view]);
        check_disc(beam, FILTER_RAMP, bunched, 120);
    }
}

TEST(noise_is_found_from_the_data) {
    SCRATCH(scratch);
    CtGeometry g = scanner(BEAM_PARALLEL);
    float *angles = spread_angles(&scratch, 60, M_PI);
    size_t size = (size_t)60 * g.cells;
    for (int kind = 0; kind < 3; kind++) {
        float *sinogram = disc_sinogram(&scratch, &g, angles, 60);
        Random random = {kind};
        for (size_t i = 0; i < size; i++) {
            double p = 0.05 * sinogram[i];
            sinogram[i] = (float)(kind == 2 ? log(1e4 / random_poisson(&random, 1e4 * exp(-p)))
                                            : p + kind * 0.02 * random_normal(&random));
        }
        CtNoise noise;
        assert_true(ct_estimate_noise(sinogram, 60, g.cells, &noise));
        for (int p = 0; p <= 3; p += 3) {
            double deviation = kind == 2 ? sqrt(exp(p) / 1e4) : kind * 0.02;
            assert_near(sqrt(ct_noise_variance(noise, p)), deviation, 0.3 * deviation + 1e-6);
        }
    }
}

TEST(a_stack_is_its_slices) {
    enum { VIEWS = 127, SLICES = 5 }; /* more views than FBP tabulates at once */
    for (int path = 0; use_path(path); path++)
        for (Beam beam = BEAM_PARALLEL; beam <= BEAM_FAN_ARC; beam++) {
            SCRATCH(scratch);
            CtGeometry g = {beam, 70, beam ? 2 : 1, 33.3, 120, 240, 45, 37, {1, 1.2}};
            size_t pixels = (size_t)g.columns * g.rows, size = (size_t)VIEWS * g.cells;
            float angles[VIEWS], *alone = NEW(&scratch, float, size + pixels), *images[SLICES], *sinograms[SLICES];
            FbpSlice slices[SLICES];
            for (int i = 0; i < VIEWS; i++)
                angles[i] = 0.049F * (float)i;
            for (int i = 0; i < SLICES; i++) {
                images[i] = NEW(&scratch, float, pixels);
                sinograms[i] = NEW(&scratch, float, size);
                slices[i] = (FbpSlice){random_array(&scratch, size, i), 0.2 * i, images[i]};
            }
            Operator *op = ct_projector_create(&g, angles, VIEWS, &scratch);
            assert_true(ct_fbp(&g, angles, VIEWS, FILTER_RAMP, slices, SLICES));
            assert_true(ct_project_stack(op, (const float **)images, SLICES, sinograms));
            for (int i = 0; i < SLICES; i++) {
                assert_true(ct_fbp(&g, angles, VIEWS, FILTER_RAMP, &(FbpSlice){slices[i].sinogram, 0.2 * i, alone}, 1));
                assert_memory_equal(alone, images[i], pixels * sizeof(float));
                op->methods->forward(op, images[i], alone);
                assert_below(relative_error(sinograms[i], alone, size), 1e-4);
            }
        }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stack_is_its_slices),
        cmocka_unit_test(fourier_fbp_is_the_direct_one_on_every_path_stack_and_thread_count),
        cmocka_unit_test(projections_match_the_chords_of_a_disc),
        cmocka_unit_test(every_path_is_a_true_adjoint_pair_and_matches_the_plain_one),
        cmocka_unit_test(fbp_gives_true_values_for_full_short_and_uneven_scans),
        cmocka_unit_test(noise_is_found_from_the_data)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
