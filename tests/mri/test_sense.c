#include "tests/support.h"

#include "mri/sense.h"

static Lines every_other_line(int coils, int samples, int total, Arena *arena) {
    Lines lines = {coils, (total + 1) / 2, samples, total, 1, .positions = NEW(arena, int, total)};
    for (int line = 0; line < lines.count; line++)
        lines.positions[line] = 2 * line;
    lines.values = NEW(arena, Complex, (size_t)coils * lines.count * samples);
    return lines;
}

TEST(every_path_matches_a_centred_fourier_sum) {
    const int totals[] = {8, 21, 37, 50};
    for (int trial = 0; trial < COUNT(totals); trial++) {
        SCRATCH(scratch);
        int coils = 1 + 2 * trial, rows = 5, total = totals[trial], centre = total / 2;
        Lines lines = every_other_line(coils, rows, total, &scratch);
        Complex *maps = (Complex *)random_array(&scratch, (size_t)2 * rows * coils * total, 1);
        Complex *image = (Complex *)random_array(&scratch, (size_t)2 * rows * total, 2);
        for (int i = 0; i < coils * lines.count * rows; i++) {
            int row = i % rows, frequency = lines.positions[i / rows % lines.count] - centre,
                coil = i / rows / lines.count;
            for (int y = 0; y < total; y++)
                lines.values[i] += maps[(row * coils + coil) * total + y] * image[row * total + y] *
                                   (Complex)(cexp(-2 * M_PI * I * frequency * (y - centre) / total) / sqrt(total));
        }
        for (int path = 0; use_path(path); path++) {
            Operator *op = sense_create(&lines, maps, &scratch);
            float *data = NEW(&scratch, float, op->data_size);
            op->methods->forward(op, (float *)image, data);
            assert_below(relative_error(data, sense_data(&lines, &scratch), op->data_size), 1e-5);
            check_operator(op);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_path_matches_a_centred_fourier_sum)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
