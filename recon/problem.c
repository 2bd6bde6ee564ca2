#include "recon/problem.h"

#include <math.h>

#include "recon/tv.h"
#include "recon/vectors.h"

static const float GUESS_SPREAD = 0.3F; /* training fixes these */
enum { GUESS_ITERATIONS = 8 };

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

static void to_pixels_at_home(const Problem *problem, const float *image, float *pixels) {
    SCRATCH(scratch);
    const float *copy = array_to_host(&scratch, image, operator_image_size(problem->op));
    const Device *device = device_enter(NULL);
    if (copy)
        problem->home->to_pixels(problem->home, copy, pixels);
    else
        *pixels = NAN;
    device_enter(device);
}

Problem *problem_to_device(const Problem *problem, Arena *arena, Error *error) {
    const Operator *op = problem->op;
    if (!op->methods->to_device) {
        error_set(error, "the device takes only 2D CT and 2D Cartesian MRI; use the CPU for this scan");
        return NULL;
    }
    Problem *moved = arena_copy(arena, problem, 1, sizeof *problem);
    if (moved) {
        moved->home = problem;
        moved->op = op->methods->to_device(op, arena);
        moved->measured.data = array_from(arena, problem->measured.data, op->data_size * sizeof(float));
        moved->measured.variance = array_from(arena, problem->measured.variance, op->data_size * sizeof(float));
        moved->backprojection = array_from(arena, problem->backprojection, operator_image_size(op) * sizeof(float));
        moved->to_pixels = to_pixels_at_home;
    }
    return (moved && moved->op && !arena->failed) || OUT_OF_MEMORY(error) ? moved : NULL;
}

static double relative_to_data(const Problem *problem, double norm) {
    double data = vector_norm(problem->measured.data, problem->op->data_size);
    return data > 0 ? norm / data : 0;
}

double problem_residual(const Problem *problem, const float *image) {
    SCRATCH(scratch);
    Operator *op = problem->op;
    float *predicted = array_new(&scratch, op->data_size);
    if (!predicted || problem->is_blind)
        return NAN;
    op->methods->forward(op, image, predicted);
    if (!problem->home)
        return problem_misfit(problem, predicted);
    predicted = array_to_host(&scratch, predicted, op->data_size);
    const Device *device = device_enter(NULL);
    double misfit = predicted ? problem_misfit(problem->home, predicted) : NAN;
    device_enter(device);
    return misfit;
}

double problem_misfit(const Problem *problem, float *predicted) {
    const Operator *op = problem->op;
    if (likelihood_is_nonlinear(&problem->likelihood)) {
        likelihood_misfit(&problem->likelihood, op->data_size, predicted);
        return relative_to_data(problem, vector_norm(predicted, op->data_size));
    }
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

bool problem_linearise(const Problem *problem, const float *image, float variance, bool exactly, Arena *arena,
                       Measurements *measured) {
    const Likelihood *likelihood = &problem->likelihood;
    Operator *op = problem->op;
    *measured = problem->measured;
    if (!likelihood_is_nonlinear(likelihood) && !(exactly && likelihood->kind != LIKELIHOOD_GAUSSIAN))
        return true;
    float *predicted = array_new(arena, op->data_size), *variances = NEW(arena, float, op->data_size);
    if (!predicted || !variances)
        return false;
    op->methods->forward(op, image, predicted);
    float *data = array_to_host(arena, predicted, op->data_size);
    if (!data)
        return false;
    likelihood_linearise(likelihood, variance * likelihood->row_power,
                         &(problem->home ? problem->home : problem)->measured, op->data_size, data, variances);
    measured->data = array_copy(predicted, data, op->data_size);
    return (measured->variance = array_from(arena, variances, op->data_size * sizeof *variances));
}

bool problem_solve_each(const Problem *problem, const float *spread, int iterations, float *image) {
    SCRATCH(scratch);
    Measurements measured;
    return problem->is_blind ||
           (problem_linearise(problem, image, likelihood_is_nonlinear(&problem->likelihood) ? *spread * *spread : 0,
                              false, &scratch, &measured) &&
            problem->op->methods->solve(problem->op, &measured, spread, iterations, image));
}

static float *filled(const Operator *op, float value, Arena *arena) {
    float *values = array_new(arena, operator_pixels(op));
    if (values)
        vector_fill(values, value, operator_pixels(op));
    return values;
}

bool problem_solve(const Problem *problem, float spread, int iterations, float *image) {
    SCRATCH(scratch);
    const float *spreads = filled(problem->op, spread, &scratch);
    return spreads && problem_solve_each(problem, spreads, iterations, image);
}

bool operator_solve(Operator *op, const Measurements *measured, float spread, int iterations, float *image) {
    SCRATCH(scratch);
    const float *spreads = filled(op, spread, &scratch);
    return spreads && op->methods->solve(op, measured, spreads, iterations, image);
}

bool problem_first_guess(const Problem *problem, float *image) {
    if (problem->guess == GUESS_TV)
        return tv_reconstruct(problem, image);
    if (problem->guess == GUESS_BACKPROJECTION)
        return array_copy(image, problem->backprojection, operator_image_size(problem->op));
    vector_fill(image, 0, operator_image_size(problem->op));
    return problem_solve(problem, GUESS_SPREAD, GUESS_ITERATIONS, image);
}
