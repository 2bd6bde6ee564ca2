#include "recon/problem.h"

#include <math.h>

#include "recon/vectors.h"

void problem_warn(Problem *problem, const char *text) {
    for (int i = 0; text && i < PROBLEM_WARNINGS; i++)
        if (!problem->warnings[i]) {
            problem->warnings[i] = text;
            return;
        }
}

void problem_free(Problem *problem) {
    if (problem)
        arena_free(&problem->arena);
}

static double relative_to_data(const Problem *problem, double norm) {
    double data = vector_norm(problem->measured.data, problem->op->data_size);
    return data > 0 ? norm / data : 0;
}

double problem_residual(const Problem *problem, const float *image) {
    SCRATCH(scratch);
    Operator *op = problem->op;
    float *predicted = NEW(&scratch, float, op->data_size);
    if (!predicted)
        return NAN;
    op->methods->forward(op, image, predicted);
    for (size_t i = 0; problem->is_filler && i < op->data_size; i++)
        predicted[i] = problem->is_filler[i] ? problem->measured.data[i] : predicted[i];
    return relative_to_data(problem, vector_distance(predicted, problem->measured.data, op->data_size));
}

double problem_noise_level(const Problem *problem) {
    double measurements = (double)problem->op->data_size / problem->op->channels;
    for (size_t i = 0; problem->is_filler && i < problem->op->data_size; i++)
        measurements -= problem->is_filler[i];
    return relative_to_data(problem, problem->measured.noise * sqrt(measurements));
}

bool problem_solve(const Problem *problem, float spread, int iterations, float *image) {
    SCRATCH(scratch);
    Operator *op = problem->op;
    float *spreads = NEW(&scratch, float, operator_pixels(op));
    if (!spreads)
        return false;
    vector_fill(spreads, spread, operator_pixels(op));
    return op->methods->solve(op, &problem->measured, spreads, iterations, image);
}
