/* A ControlNet and the hard consistency step, in turn: cosign, and the GAN's generator. training/sampler.py is the
 * twin. */
#include <math.h>
#include <stdlib.h>

#include "recon/denoiser.h"
#include "recon/sampler_loops.h"
#include "recon/tv.h"
#include "recon/vectors.h"

/* Training fixes these. */
static const float RENOISE_SPREAD = 0.03F;
static const float CORRECTION_GAIN = 4, SPREAD_OVER_LEVEL = 0.3F;
enum { IN_IMAGE, IN_LEVEL, IN_HINTS, IN_SCAN, IN_MEMORY, IN_GUIDANCE, INPUTS };
enum { OUT_IMAGE, OUT_TRUST, OUT_MEMORY, OUTPUTS };

typedef struct {
    const Model *model;
    SamplerSettings settings;

    Arena arena; /* the rest, for images of `shape` */
    Engine *engine;
    Shape shape, padded;
    int planes;
    size_t size, memory_size; /* of all planes */
    const float *outputs[OUTPUTS];
    float *hint, *estimate, *correction, *noisy, *result, *spread, *memory;
} Cosign;

static void *create(const Model *model, SamplerSettings settings) {
    Cosign *cosign = calloc(1, sizeof *cosign);
    if (cosign)
        *cosign = (Cosign){.model = model, .settings = settings};
    return cosign;
}

static void drop_plan(Cosign *cosign) {
    engine_free(cosign->engine);
    arena_free(&cosign->arena);
    *cosign = (Cosign){.model = cosign->model, .settings = cosign->settings};
}

static void destroy(void *cosign) {
    drop_plan(cosign);
    free(cosign);
}

static bool plan(Cosign *cosign, const Operator *op, Error *error) {
    Shape shape = {op->channels, op->rows, op->columns};
    if (shape_equals(shape, cosign->shape) && op->planes == cosign->planes)
        return true;
    drop_plan(cosign);
    const Graph *graph = cosign->model->graph;
    int rows = round_up(op->rows, cosign->model->size_multiple),
        columns = round_up(op->columns, cosign->model->size_multiple);
    Shape padded = {op->channels, rows, columns};
    Shape memory = {(int)graph->tensors[graph->inputs[IN_MEMORY]].dims[1], rows / 2, columns / 2};
    Shape inputs[INPUTS] = {padded,    {1, 1, 1}, {HINT_IMAGES * op->channels, rows, columns},
                            {2, 1, 1}, memory,    {1, 1, 1}};
    if (!(cosign->engine = engine_plan(graph, inputs, error)))
        return false;
    Shape expected[OUTPUTS] = {padded, {1, rows, columns}, memory}, found;
    for (int i = 0; i < OUTPUTS; i++) {
        cosign->outputs[i] = engine_output(cosign->engine, i, &found);
        if (!shape_equals(found, expected[i]))
            return FAIL(error, "output %d of the model has the wrong shape", i);
    }
    cosign->size = operator_image_size(op);
    cosign->memory_size = (size_t)op->planes * memory.channels * memory.rows * memory.columns;
    cosign->memory = array_new(&cosign->arena, cosign->memory_size);
    float **images[] = {&cosign->hint,  &cosign->estimate, &cosign->correction,
                        &cosign->noisy, &cosign->result,   &cosign->spread};
    for (int i = 0; i < COUNT(images); i++)
        *images[i] = array_new(&cosign->arena, cosign->size);
    if (cosign->arena.failed)
        return OUT_OF_MEMORY(error);
    cosign->shape = shape;
    cosign->planes = op->planes;
    cosign->padded = padded;
    return true;
}

static void copy_image(const Cosign *cosign, float *target, const float *source) {
    array_copy(target, source, cosign->size);
}

static float input_scale(float level) { return 1 / hypotf(level, DATA_DEVIATION); }

/* Shows the network a plane of `noisy` at this level, beside the hint, `estimate` and the last correction. */
static bool evaluate(Cosign *cosign, const Problem *problem, size_t plane, const float *estimate, float level,
                     Error *error) {
    Engine *engine = cosign->engine;
    Shape shape = cosign->shape;
    size_t start = plane * cosign->size / cosign->planes;
    MAP(show_loop, shape.rows, shape.columns, engine_input(engine, IN_IMAGE), engine_input(engine, IN_HINTS),
        cosign->noisy + start, cosign->hint + start, estimate + start, cosign->correction + start, shape.columns,
        cosign->padded.columns, shape.channels, input_scale(level), CORRECTION_GAIN);
    vector_fill(engine_input(engine, IN_LEVEL), logf(level) / 2, 1);
    vector_fill(engine_input(engine, IN_GUIDANCE), cosign->settings.guidance, 1);
    /* Beyond the range of training, the nearest trained value is the safer one. */
    vector_fill(engine_input(engine, IN_SCAN), logf(CLAMP(problem->measured.noise, 1e-3F, 1)) / 2 + 2, 1);
    vector_fill(engine_input(engine, IN_SCAN) + 1, logf(CLAMP(problem->density, 0.025F, 1)) + 2, 1);
    return is_cancelled(problem->cancelled) ? FAIL(error, "cancelled") : engine_run(engine, error);
}

/* out = skip * base + gain * the network's image; `spread` gets what its trust means at this gain. */
static void propose(Cosign *cosign, size_t plane, float skip, const float *base, float gain, float *out) {
    Shape shape = cosign->shape;
    size_t start = plane * cosign->size / cosign->planes;
    MAP(propose_loop, shape.rows, shape.columns, out + start, cosign->spread + start / shape.channels, base + start,
        cosign->outputs[OUT_IMAGE], cosign->outputs[OUT_TRUST], shape.columns, cosign->padded.columns, shape.channels,
        skip, gain, SPREAD_OVER_LEVEL * gain);
}

typedef struct {
    const float *estimate, *base;
    float level, skip, gain;
    bool remember; /* the network's memory goes on to the next evaluation */
} Evaluation;

/* The network is 2D, so it sees a volume plane by plane; the hard step then ties them together. */
static bool run_network(Cosign *cosign, const Problem *problem, Evaluation how, float *out, Error *error) {
    size_t memory_size = cosign->memory_size / cosign->planes;
    for (size_t plane = 0; plane < (size_t)cosign->planes; plane++) {
        float *memory = cosign->memory + plane * memory_size;
        array_copy(engine_input(cosign->engine, IN_MEMORY), memory, memory_size);
        if (!evaluate(cosign, problem, plane, how.estimate, how.level, error))
            return false;
        if (vector_norm(cosign->outputs[OUT_IMAGE],
                        (size_t)cosign->padded.rows * cosign->padded.columns * cosign->padded.channels) == 0)
            return FAIL(error, "the model gave only zeros");
        propose(cosign, plane, how.skip, how.base, how.gain, out);
        if (how.remember)
            array_copy(memory, cosign->outputs[OUT_MEMORY], memory_size);
    }
    return true;
}

static bool hard_step(Cosign *cosign, const Problem *problem, float *image, Error *error) {
    return cosign->settings.skip_hard_step ||
           problem_solve_each(problem, cosign->spread, cosign->model->solver_iterations, image) || OUT_OF_MEMORY(error);
}

/* The paper's sampler. */
static bool run_renoising(Cosign *cosign, const Problem *problem, Random random, Error *error) {
    copy_image(cosign, cosign->result, cosign->hint);
    for (int step = 0; step < cosign->settings.steps; step++) {
        float level = cosign->model->levels[step], skip_root = DATA_DEVIATION * input_scale(level);
        copy_image(cosign, cosign->noisy, cosign->result);
        random_add_noise(random_split(random, step), level, cosign->noisy, cosign->size);
        Evaluation how = {cosign->hint, cosign->noisy, level, skip_root * skip_root, level * skip_root, false};
        if (!run_network(cosign, problem, how, cosign->result, error))
            return false;
        vector_fill(cosign->spread, RENOISE_SPREAD, cosign->size);
        if (!hard_step(cosign, problem, cosign->result, error))
            return false;
    }
    return true;
}

/* `correction` holds the image from before the hard step. */
static void measure_correction(Cosign *cosign, float level) {
    vector_add_scaled(cosign->correction, cosign->estimate, -1, cosign->correction, cosign->size);
    vector_scale(cosign->correction, 1 / level, cosign->size);
}

/* Makes a start look like the state after `step` steps. */
static bool resume(Cosign *cosign, const Problem *problem, const SamplerStart *start, int step) {
    copy_image(cosign, cosign->estimate, start->image);
    if (!problem_solve(problem, RENOISE_SPREAD, cosign->model->solver_iterations, cosign->estimate))
        return false;
    copy_image(cosign, cosign->correction, start->image);
    measure_correction(cosign, cosign->model->levels[step - 1]);
    array_copy(cosign->memory, start->memory, cosign->memory_size);
    return true;
}

static bool run_refining(Cosign *cosign, const Problem *problem, const SamplerStart *start, Error *error) {
    float *estimate = cosign->estimate, *correction = cosign->correction;
    int first = start && start->memory_size == cosign->memory_size ? cosign->settings.steps / 2 : 0;
    if (first && !resume(cosign, problem, start, first))
        return OUT_OF_MEMORY(error);
    for (int step = first; step < cosign->settings.steps; step++) {
        float level = cosign->model->levels[step];
        copy_image(cosign, cosign->noisy, estimate);
        if (!run_network(cosign, problem, (Evaluation){estimate, estimate, level, 1, level, true}, estimate, error))
            return false;
        copy_image(cosign, correction, estimate);
        if (!hard_step(cosign, problem, estimate, error))
            return false;
        measure_correction(cosign, level);
    }
    return true;
}

static bool make_hint(Cosign *cosign, const Problem *problem) {
    if (cosign->model->hint == HINT_TV)
        return tv_reconstruct(problem, cosign->hint);
    if (cosign->model->hint == HINT_BACKPROJECTION) {
        copy_image(cosign, cosign->hint, problem->backprojection);
        return true;
    }
    return problem_first_guess(problem, cosign->hint);
}

/* A generator has no estimate: its samples start from the hint. */
static bool begin(void *state, const Problem *problem, const SamplerStart *start, Random random,
                  SamplerOutcome *outcome, Error *error) {
    Cosign *cosign = state;
    const Model *model = cosign->model;
    if (!plan(cosign, problem->op, error) || !(make_hint(cosign, problem) || OUT_OF_MEMORY(error)))
        return false;
    vector_fill(cosign->correction, 0, cosign->size);
    vector_fill(cosign->memory, 0, cosign->memory_size);
    copy_image(cosign, cosign->estimate, cosign->hint);
    if (model->role == ROLE_GENERATOR)
        return true;
    if (!(model->renoise ? run_renoising(cosign, problem, random, error) : run_refining(cosign, problem, start, error)))
        return false;
    *outcome =
        (SamplerOutcome){{model->renoise ? cosign->result : cosign->estimate, cosign->memory, cosign->memory_size},
                         model->levels[cosign->settings.steps - 1] * vector_norm(cosign->correction, cosign->size) /
                             sqrt((double)cosign->size)};
    return true;
}

static float *draw(void *state, const Problem *problem, Random random, Error *error) {
    Cosign *cosign = state;
    const Model *model = cosign->model;
    if (model->renoise)
        return run_renoising(cosign, problem, random, error) ? cosign->result : NULL;
    copy_image(cosign, cosign->noisy, cosign->estimate);
    random_add_noise(random, model->sample_level, cosign->noisy, cosign->size);
    Evaluation how = {
        cosign->estimate, cosign->estimate, model->sample_level, 1, model->levels[model->steps - 1], false};
    return run_network(cosign, problem, how, cosign->result, error) && hard_step(cosign, problem, cosign->result, error)
               ? cosign->result
               : NULL;
}

const SamplerMethods CONTROLLED_METHODS = {create, destroy, begin, draw};
