#include "tests/support.h"

#include <stdlib.h>

void check_below(double value, double limit, const char *text, const char *file, int line) {
    if (!(value < limit)) {
        print_error("%s is %g, not below %g, on the path %s\n", text, value, limit, CPU_PATH_NAMES[cpu_path()]);
        _fail(file, line);
    }
}

bool use_path(int path) {
    unsetenv("CONRECON_CPU");
    if (path > (int)cpu_path())
        return false;
    setenv("CONRECON_CPU", CPU_PATH_NAMES[path], 1);
    return true;
}

float *random_array(Arena *arena, size_t count, uint64_t seed) {
    float *values = NEW(arena, float, count);
    random_add_noise((Random){seed}, 1, values, count);
    return values;
}

double relative_error(const float *value, const float *reference, size_t count) {
    return vector_distance(value, reference, count) / vector_norm(reference, count);
}

void check_operator(Operator *op) {
    SCRATCH(scratch);
    size_t size = operator_image_size(op);
    float *x = random_array(&scratch, size, 1), *y = random_array(&scratch, op->data_size, 2);
    float *ax = NEW(&scratch, float, op->data_size), *back = NEW(&scratch, float, size),
          *normal = NEW(&scratch, float, size);
    op->methods->forward(op, x, ax);
    vector_add_scaled(y, y, 1, ax, op->data_size); /* so that the products are not near zero */
    op->methods->adjoint(op, y, back);
    assert_near(vector_dot(ax, y, op->data_size) / vector_dot(x, back, size), 1, 2e-5);

    op->methods->adjoint(op, ax, back);
    op->methods->normal(op, x, normal);
    assert_below(relative_error(normal, back, size), 1e-5);

    /* At the minimum, x - prior = spread^2 A^T (y - A x) / variance. */
    float *spread = NEW(&scratch, float, operator_pixels(op)), *variance = NEW(&scratch, float, op->data_size);
    for (size_t i = 0; i < operator_pixels(op); i++)
        spread[i] = 0.2F + 0.1F * (float)(i % 5);
    vector_fill(variance, 0.25F, op->data_size);
    float *solved = arena_copy(&scratch, normal, size, sizeof *solved);
    assert_true(op->methods->solve(op, &(Measurements){y, variance, 0.5F}, spread, 60, solved));
    op->methods->forward(op, solved, ax);
    vector_add_scaled(ax, y, -1, ax, op->data_size);
    op->methods->adjoint(op, ax, back);
    for (size_t i = 0; i < size; i++) {
        solved[i] -= normal[i];
        back[i] *= spread[i / op->channels] * spread[i / op->channels] / variance[0];
    }
    assert_below(relative_error(solved, back, size), 1e-2);
}
