/* Flat functions for conrecon/binding.py, through which the training code, the tests and the studies reach the
 * operators and the engine. With the public interface they make the Python package's module. */
#include <dlfcn.h>
#include <omp.h>
#include <stdlib.h>
#include <string.h>

#include "calibration/certifier.h"
#include "calibration/file.h"
#include "calibration/novelty.h"
#include "ct/fourier.h"
#include "ct/projector.h"
#include "plugin/input/input.h"
#include "plugin/session.h"
#include "recon/degradation.h"
#include "recon/engine.h"
#include "recon/winograd.h"

#define EXPORTED __attribute__((visibility("default")))

EXPORTED Scan *binding_scan(const char *path, int size[3], Error *error) {
    Scan *scan = input_read(path, (InputOptions){.corrections = NO_CORRECTIONS}, error);
    if (scan)
        memcpy(size, (int[]){scan_images(scan), scan_grid(scan)->rows, scan_grid(scan)->columns}, 3 * sizeof *size);
    return scan;
}

EXPORTED void binding_scan_free(Scan *scan) { scan_free(scan); }

/* `facts` gets the rows of all planes, the columns, channels, data size, noise and density. */
static Problem *describe(Problem *problem, double facts[6], const float **data) {
    if (problem) {
        const Operator *op = problem->op;
        memcpy(facts,
               (double[]){op->planes * op->rows, op->columns, op->channels, (double)op->data_size,
                          problem->measured.noise, problem->density},
               6 * sizeof *facts);
        *data = problem->measured.data;
    }
    return problem;
}

EXPORTED Problem *binding_problem(const Scan *scan, int slice, double facts[6], const float **data, Error *error) {
    return describe(
        scan_problem(scan, slice, scan_readouts(scan, slice), (DirectOptions){.filter = FILTER_RAMP}, false, error),
        facts, data);
}

/* A CT operator with no data. */
EXPORTED Problem *binding_projector(const CtGeometry *geometry, const float *angles, int views) {
    Arena arena = {0};
    Problem *problem = NEW(&arena, Problem, 1);
    if (!problem)
        return NULL;
    problem->arena = arena;
    if ((problem->op = ct_projector_create(geometry, angles, views, &problem->arena)))
        return problem;
    problem_free(problem);
    return NULL;
}

EXPORTED void binding_problem_free(Problem *problem) { problem_free(problem); }

EXPORTED void binding_forward(const Problem *problem, const float *image, float *data) {
    problem->op->methods->forward(problem->op, image, data);
}

EXPORTED void binding_adjoint(const Problem *problem, const float *data, float *image) {
    problem->op->methods->adjoint(problem->op, data, image);
}

EXPORTED bool binding_solve(const Problem *problem, const float *spread, int iterations, float *image) {
    return problem_solve_each(problem, spread, iterations, image);
}

/* This and the next take up to CT_STACK slices. */
EXPORTED bool binding_fbp(const Scan *scan, const float *angles, int views, int count, const float *sinograms,
                          float *images) {
    const CtGeometry *geometry = &scan_ct(scan)->geometry;
    FbpSlice slices[CT_STACK];
    for (size_t i = 0; i < (size_t)count; i++)
        slices[i] =
            (FbpSlice){sinograms + i * views * geometry->cells, 0, images + i * geometry->rows * geometry->columns};
    return ct_choose_fbp(geometry, views)(geometry, angles, views, FILTER_RAMP, slices, count);
}

EXPORTED bool binding_project(const Problem *problem, int count, const float *images, float *sinograms) {
    const float *from[CT_STACK];
    float *to[CT_STACK];
    for (size_t i = 0; i < (size_t)count; i++) {
        from[i] = images + i * operator_pixels(problem->op);
        to[i] = sinograms + i * problem->op->data_size;
    }
    return ct_project_stack(problem->op, from, count, to);
}

/* Series 2 without samples, and with the hard step optional. */
EXPORTED bool binding_cosign(const Scan *scan, const char *model_path, int steps, float guidance, bool hard_step,
                             float *pixels, Error *error) {
    Model *model = model_load(model_path, error);
    Settings settings = {.method = METHOD_COSIGN, .model = model, .sampler = {steps, guidance, false, !hard_step}};
    Session *session = model ? session_reconstruct(scan, &settings, error) : NULL;
    const Result *result = session ? session_result(session) : NULL;
    bool done = result;
    if (done)
        memcpy(pixels, result->made.image.values,
               result->made.image.slices * volume_slice_size(&result->made.image) * sizeof *pixels);
    session_free(session);
    model_free(model);
    return done;
}

/* `take` is called with each output, after `runs` evaluations. `module` is that of a device, or NULL. */
EXPORTED bool binding_network(const char *path, const char *module, const Shape *shapes, const float *const *inputs,
                              int runs, void (*take)(const Shape *shape, const float *values), Error *error) {
    SCRATCH(scratch);
    void *handle = module ? dlopen(module, RTLD_NOW) : NULL;
    const Device *device = handle ? ((DeviceOpener *)dlsym(handle, "device_open"))(error) : NULL;
    if (module && !device)
        return !handle && FAIL(error, "%s", dlerror());
    device_enter(device);
    Graph *graph = graph_load(path, error);
    Engine *engine = graph ? engine_plan(graph, shapes, error) : NULL;
    bool done = engine;
    for (int i = 0; done && i < graph->input_count; i++)
        array_copy(engine_input(engine, i), inputs[i], (size_t)shapes[i].channels * shapes[i].rows * shapes[i].columns);
    for (int run = 0; done && run < runs; run++)
        done = engine_run(engine, error);
    for (int i = 0; done && i < graph->output_count; i++) {
        Shape shape;
        const float *values = engine_output(engine, i, &shape);
        size_t count = (size_t)shape.channels * shape.rows * shape.columns;
        float *copy = NEW(&scratch, float, count);
        if ((done = copy))
            take(&shape, array_copy(copy, values, count));
    }
    done = (!device || device->finish(error)) && done;
    device_enter(NULL);
    engine_free(engine);
    graph_free(graph);
    return done;
}

/* Runs the layer, or with `sums` adds its weights' gradient to them. */
EXPORTED bool binding_winograd(const Winograd *layer, float *sums) {
    SCRATCH(scratch);
    size_t size = winograd_work_size(layer);
    int threads = sums ? 1 : omp_get_max_threads();
    float *work = NEW(&scratch, float, threads *size);
    if (work && sums)
        winograd_add_gradient(layer, sums, work);
    else if (work)
        winograd_run(layer, work, size, threads);
    return work;
}

EXPORTED void binding_calibration_free(Calibration *calibration) {
    if (calibration)
        calibration_close(calibration);
    free(calibration);
}

EXPORTED Calibration *binding_calibration(const char *path, Error *error) {
    Calibration *calibration = calloc(1, sizeof *calibration);
    if (calibration && calibration_read(path, calibration, error))
        return calibration;
    binding_calibration_free(calibration);
    return NULL;
}

/* Calibrates on the first `count` subjects that `order` lists, and judges the next `judged` of them.
 * `values` gets [judged][rounds][truth, estimate, bound, low, high, meets the target, flagged]. */
EXPORTED bool binding_judge(const Calibration *calibration, const Goal *goal, const int *order, int count, int judged,
                            bool test_novelty, double *values) {
    SCRATCH(scratch);
    Subject *subjects = NEW(&scratch, Subject, count + judged);
    Certifier certifier;
    for (int i = 0; subjects && i < count + judged; i++)
        subjects[i] = calibration->subjects[order[i]];
    if (!subjects || !certifier_init(&certifier, goal, subjects, count, calibration->shape))
        return false;
    for (const Subject *subject = subjects + count; subject < subjects + count + judged; subject++) {
        bool flagged =
            test_novelty && novelty_is_flagged(novelty_p_value(subjects, count, subject->descriptors), count);
        for (int round = 0; round < calibration->shape.rounds; round++) {
            Verdict verdict = certifier_judge(&certifier, subject, round);
            double row[] = {certifier_truth(&certifier, subject, round),
                            verdict.estimate,
                            verdict.bound,
                            verdict.low,
                            verdict.high,
                            verdict.meets_target,
                            flagged};
            values = mempcpy(values, row, sizeof row);
        }
    }
    return true;
}

EXPORTED bool binding_perceptual(const char *path, int rows, int columns, const float *a, const float *b,
                                 double *distance, Error *error) {
    Perceptual *perceptual = perceptual_load(path, error);
    bool done = perceptual && perceptual_distance(perceptual, rows, columns, a, b, 1, distance, error);
    perceptual_free(perceptual);
    return done;
}

/* As binding_problem, for an image of size[2] that is measured in the networks' units. */
EXPORTED Problem *binding_degradation(const char *text, const int *size, const float *measured, double noise,
                                      double facts[6], const float **data, Error *error) {
    Degradation degradation = {.noise = noise, .unit = 1};
    return describe(
        degradation_parse(text, &degradation, error) ? degradation_problem(&degradation, size, measured, error) : NULL,
        facts, data);
}
