#include "recon/device_engine.h"

#include "recon/network_loops.h"

typedef struct DeviceStep {
    enum { STEP_CONVOLVE, STEP_COMBINE, STEP_BLOCKS } kind;
    size_t rows, width;
    DeviceConvolution convolution;
    combine_loop_Fields combine;
    block_loop_Fields blocks;
} DeviceStep;

static size_t size_of(Shape shape) { return (size_t)shape.channels * shape.rows * shape.columns; }

static const Tensor *constant(const DeviceEngine *self, int tensor) {
    return tensor != NO_TENSOR && self->graph->tensors[tensor].constant ? &self->graph->tensors[tensor] : NULL;
}

static float *result(DeviceEngine *self, const Node *node, Shape shape, Arena *arena) {
    self->values[node->output] = (DeviceValue){shape, array_new(arena, size_of(shape))};
    return self->values[node->output].data;
}

static bool plan_convolution(DeviceEngine *self, const Node *node, DeviceValue source, Arena *arena) {
    SCRATCH(scratch);
    const Tensor *weights = constant(self, node->inputs[1]), *bias = constant(self, node->inputs[2]);
    if (!weights || weights->rank != 4 || weights->dims[1] != source.shape.channels || node->group != 1 ||
        node->dilations[0] * node->dilations[1] != 1 || node->pads[0] != node->pads[2] ||
        node->pads[1] != node->pads[3] ||
        (bias ? bias->rank != 1 || bias->dims[0] != weights->dims[0] : node->inputs[2] != NO_TENSOR))
        return false;
    const int64_t *dims = weights->dims;
    int64_t rows = source.shape.rows + 2 * node->pads[0] - dims[2],
            columns = source.shape.columns + 2 * node->pads[1] - dims[3];
    size_t inputs = dims[1], taps = dims[2] * dims[3], count = dims[0] * inputs * taps;
    float *ordered = NEW(&scratch, float, count);
    if (rows < 0 || columns < 0 || !ordered)
        return false;
    for (size_t i = 0; i < count; i++)
        ordered[(i / taps / inputs * taps + i % taps) * inputs + i / taps % inputs] = weights->constant[i];
    Shape shape = {(int)dims[0], (int)(rows / node->strides[0] + 1), (int)(columns / node->strides[1] + 1)};
    float *target = result(self, node, shape, arena);
    self->steps[self->step_count++] =
        (DeviceStep){STEP_CONVOLVE, .convolution = {source.shape.rows,
                                                    source.shape.columns,
                                                    (int)inputs,
                                                    shape.channels,
                                                    (int)dims[2],
                                                    (int)dims[3],
                                                    {(int)node->strides[0], (int)node->strides[1]},
                                                    {(int)node->pads[0], (int)node->pads[1]},
                                                    shape.rows,
                                                    shape.columns,
                                                    source.data,
                                                    array_from(arena, ordered, count * sizeof(float)),
                                                    target}};
    if (bias)
        self->steps[self->step_count++] =
            (DeviceStep){STEP_COMBINE, 1, size_of(shape),
                         .combine = {target, target, array_from(arena, bias->constant, shape.channels * sizeof(float)),
                                     shape.channels, false, false}};
    return true;
}

static bool plan_arithmetic(DeviceEngine *self, const Node *node, DeviceValue first, Arena *arena) {
    DeviceValue second = self->values[node->inputs[1]];
    DeviceValue large = size_of(second.shape) > size_of(first.shape) ? second : first,
                small = large.data == first.data ? second : first;
    size_t period = size_of(small.shape);
    if (!second.data || !(period == 1 || shape_equals(small.shape, large.shape) ||
                          shape_equals(small.shape, (Shape){large.shape.channels, 1, 1})))
        return false;
    self->steps[self->step_count++] = (DeviceStep){STEP_COMBINE, 1, size_of(large.shape),
                                                   .combine = {result(self, node, large.shape, arena), large.data,
                                                               small.data, period, node->kind == NODE_MUL, false}};
    return true;
}

/* It joins the step before, where nothing else reads that step's result. */
static bool plan_relu(DeviceEngine *self, const Node *node, DeviceValue source, Arena *arena) {
    DeviceStep *last = self->steps + self->step_count - (self->step_count > 0);
    if (self->step_count && last->combine.out == source.data && self->graph->tensors[node->inputs[0]].uses == 1) {
        last->combine.relu = true;
        self->values[node->output] = source;
    } else {
        self->steps[self->step_count++] =
            (DeviceStep){STEP_COMBINE, 1, size_of(source.shape),
                         .combine = {result(self, node, source.shape, arena), source.data, .relu = true}};
    }
    return true;
}

static bool plan_blocks(DeviceEngine *self, const Node *node, DeviceValue source, Arena *arena) {
    bool folding = node->kind == NODE_SPACE_TO_DEPTH;
    int block = (int)node->block, area = block * block;
    Shape in = source.shape, out = folding ? (Shape){in.channels * area, in.rows / block, in.columns / block}
                                           : (Shape){in.channels / area, in.rows * block, in.columns * block};
    Shape fine = folding ? in : out;
    self->steps[self->step_count++] = (DeviceStep){STEP_BLOCKS, fine.rows, (size_t)fine.columns * fine.channels,
                                                   .blocks = {result(self, node, out, arena), source.data, fine.columns,
                                                              fine.channels, block, folding, node->channels_outermost}};
    return size_of(in) == size_of(out);
}

bool device_engine_plan(DeviceEngine *self, const Graph *graph, const Shape *inputs, Arena *arena, Error *error) {
    static bool (*const PLANS[NODE_KINDS])(DeviceEngine *, const Node *, DeviceValue, Arena *) = {
        [NODE_CONV] = plan_convolution,      [NODE_RELU] = plan_relu,
        [NODE_ADD] = plan_arithmetic,        [NODE_MUL] = plan_arithmetic,
        [NODE_SPACE_TO_DEPTH] = plan_blocks, [NODE_DEPTH_TO_SPACE] = plan_blocks};
    *self = (DeviceEngine){current_device, graph, NEW(arena, DeviceValue, graph->tensor_count),
                           .steps = NEW(arena, DeviceStep, (size_t)2 * graph->node_count)};
    for (int i = 0; i < graph->input_count && !arena->failed; i++)
        self->values[graph->inputs[i]] = (DeviceValue){inputs[i], array_new(arena, size_of(inputs[i]))};
    for (const Node *node = graph->nodes; node < graph->nodes + graph->node_count && !arena->failed; node++) {
        DeviceValue source = self->values[node->inputs[0]];
        if (!source.data || !PLANS[node->kind] || !PLANS[node->kind](self, node, source, arena))
            return FAIL(error, "the %s node '%s' runs only on the CPU", NODE_NAMES[node->kind],
                        graph->tensors[node->output].name);
    }
    return !arena->failed || OUT_OF_MEMORY(error);
}

static void run_steps(void *context) {
    const DeviceEngine *self = context;
    for (const DeviceStep *step = self->steps; step < self->steps + self->step_count; step++)
        if (step->kind == STEP_CONVOLVE)
            self->device->convolve(&step->convolution);
        else if (step->kind == STEP_COMBINE)
            self->device->map("combine_loop", &step->combine, step->rows, step->width);
        else
            self->device->map("block_loop", &step->blocks, step->rows, step->width);
}

void device_engine_run(DeviceEngine *self) { self->device->repeat(&self->recording, run_steps, self); }
