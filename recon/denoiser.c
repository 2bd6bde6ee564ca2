#include "recon/denoiser.h"

#include <math.h>
#include <stdlib.h>

#include "recon/sampler_loops.h"
#include "recon/vectors.h"

void *denoiser_create(const Model *model, SamplerSettings settings) {
    Denoiser *self = malloc(sizeof *self);
    if (self)
        *self = (Denoiser){model, .settings = settings};
    return self;
}

static void drop_plan(Denoiser *self) {
    engine_free(self->engine);
    arena_free(&self->arena);
    *self = (Denoiser){self->model, .settings = self->settings};
}

void denoiser_free(void *denoiser) {
    drop_plan(denoiser);
    free(denoiser);
}

bool denoiser_plan(Denoiser *self, const Operator *op, Error *error) {
    Shape shape = {op->channels, op->rows, op->columns}, found;
    if (shape_equals(shape, self->shape) && op->planes == self->planes)
        return true;
    drop_plan(self);
    const Graph *graph = self->model->graph;
    int multiple = self->model->size_multiple;
    Shape padded = {(int)CLAMP(graph->tensors[graph->inputs[0]].dims[1], op->channels, 2), round_up(op->rows, multiple),
                    round_up(op->columns, multiple)};
    if (!(self->engine = engine_plan(graph, (Shape[]){padded, {1, 1, 1}}, error)))
        return false;
    engine_output(self->engine, 0, &found);
    if (!shape_equals(found, padded))
        return FAIL(error, "the model's output has the wrong shape");
    self->size = operator_image_size(op);
    for (int i = 0; i < COUNT(self->images); i++)
        if (!(self->images[i] = array_new(&self->arena, self->size)))
            return OUT_OF_MEMORY(error);
    self->shape = shape;
    self->padded = padded;
    self->planes = op->planes;
    return true;
}

bool denoiser_apply(Denoiser *self, const Problem *problem, float level, Random random, float *image, Error *error) {
    Shape shape = self->shape, padded = self->padded, ignored;
    float *input = engine_input(self->engine, 0), in = 1 / hypotf(level, DATA_DEVIATION), root = DATA_DEVIATION * in;
    const float *output = engine_output(self->engine, 0, &ignored);
    size_t count = (size_t)padded.rows * padded.columns * padded.channels,
           width = (size_t)shape.columns * shape.channels;
    size_t stride = (size_t)padded.columns * padded.channels, step = padded.channels / shape.channels;
    vector_fill(engine_input(self->engine, 1), logf(level) / 2, 1);
    for (int plane = 0; plane < self->planes; plane++, image += shape.rows * width) {
        if (!shape_equals(shape, padded)) {
            vector_fill(input, 0, count);
            random_add_noise(random_split(random, plane), in * level, input, count);
        }
        MAP(pad_loop, shape.rows, width, input, image, width, stride, step, in);
        if (is_cancelled(problem->cancelled) ? !FAIL(error, "cancelled") : !engine_run(self->engine, error))
            return false;
        if (vector_norm(output, count) == 0)
            return FAIL(error, "the model gave only zeros");
        MAP(denoised_loop, shape.rows, width, image, output, width, stride, step, root * root, level * root,
            problem->op->nonnegative ? 0 : -INFINITY);
    }
    return true;
}

float denoiser_error(float level) { return 0.13F * level; }
