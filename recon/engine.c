#include <dnnl_debug.h>
#include <omp.h>

#include "recon/engine_plan.h"

static const double MAX_VALUES = 1 << 30;

void plan_check(Engine *engine, dnnl_status_t status) {
    if (status != dnnl_success)
        PLAN_FAIL(engine, "oneDNN answers %s", dnnl_status2str(status));
}

dnnl_memory_desc_t plan_describe(Engine *engine, const Value *value) {
    dnnl_memory_desc_t layout = {0};
    dnnl_dims_t dims = {1, value->shape.channels, value->shape.rows, value->shape.columns};
    plan_check(engine, dnnl_memory_desc_init_by_tag(&layout, 4, dims, dnnl_f32, dnnl_nhwc));
    return layout;
}

static size_t bytes_needed(Engine *engine, Shape shape) {
    double count = (double)shape.channels * shape.rows * shape.columns;
    if (shape.channels < 1 || shape.rows < 1 || shape.columns < 1 || count > MAX_VALUES)
        PLAN_FAIL(engine, "a layer would be %d x %d x %d", shape.channels, shape.rows, shape.columns);
    return engine->failed ? 0 : (size_t)count * sizeof(float);
}

Value *plan_result(Engine *engine, int tensor, Shape shape) {
    Value *value = &engine->values[tensor];
    value->shape = shape;
    size_t bytes = bytes_needed(engine, shape);
    Buffer *best = NULL;
    for (Buffer *buffer = engine->buffers; buffer < engine->buffers + engine->buffer_count; buffer++)
        if (!buffer->in_use && buffer->bytes >= bytes && (!best || buffer->bytes < best->bytes))
            best = buffer;
    if (!best) {
        best = &engine->buffers[engine->buffer_count++];
        *best = (Buffer){arena_allocate(&engine->arena, bytes, 1), bytes, false};
    }
    best->in_use = true;
    value->buffer = best;
    value->data = best->data;
    return value;
}

void plan_step(Engine *engine, dnnl_primitive_desc_t descriptor) {
    if (engine->arena.failed)
        PLAN_FAIL(engine, "out of memory");
    if (!engine->failed)
        plan_check(engine, dnnl_primitive_create(&engine->steps[engine->step_count++].primitive, descriptor));
    dnnl_primitive_desc_destroy(descriptor);
}

void plan_argument(Engine *engine, int role, const dnnl_memory_desc_t *layout, const void *data) {
    if (engine->failed)
        return;
    Step *step = &engine->steps[engine->step_count - 1];
    dnnl_exec_arg_t *argument = &step->arguments[step->argument_count++];
    argument->arg = role;
    plan_check(engine, dnnl_memory_create(&argument->memory, layout, engine->device, (void *)data));
}

void plan_copy(Engine *engine, const dnnl_memory_desc_t *from, const void *source, const dnnl_memory_desc_t *to,
               void *target) {
    dnnl_primitive_desc_t descriptor = NULL;
    if (!engine->failed)
        plan_check(engine,
                   dnnl_reorder_primitive_desc_create(&descriptor, from, engine->device, to, engine->device, NULL));
    plan_step(engine, descriptor);
    plan_argument(engine, DNNL_ARG_SRC, from, source);
    plan_argument(engine, DNNL_ARG_DST, to, target);
}

static dnnl_status_t run_step(const Engine *engine, const Step *step) {
    if (!step->primitive) {
        winograd_run(&step->winograd, engine->work, engine->work_size, engine->threads);
        return dnnl_success;
    }
    return dnnl_primitive_execute(step->primitive, engine->stream, step->argument_count, step->arguments);
}

static void drop_last_step(Engine *engine) {
    Step *step = &engine->steps[--engine->step_count];
    for (int i = 0; i < step->argument_count; i++)
        dnnl_memory_destroy(step->arguments[i].memory);
    dnnl_primitive_destroy(step->primitive);
    *step = (Step){0};
}

void plan_run_once(Engine *engine) {
    if (engine->failed)
        return;
    plan_check(engine, run_step(engine, &engine->steps[engine->step_count - 1]));
    plan_check(engine, dnnl_stream_wait(engine->stream));
    drop_last_step(engine);
}

void plan_finish_node(Engine *engine, const Node *node) {
    engine->planned[node - engine->graph->nodes] = true;
    for (int i = 0; i < node->input_count; i++) {
        Value *value = node->inputs[i] == NO_TENSOR ? NULL : &engine->values[node->inputs[i]];
        if (value && --value->uses_left == 0 && value->buffer)
            value->buffer->in_use = false;
    }
}

static void plan_input(Engine *engine, int index, Shape shape) {
    int tensor = engine->graph->inputs[index], given[4] = {1, shape.channels, shape.rows, shape.columns};
    const Tensor *declared = &engine->graph->tensors[tensor];
    for (int axis = 0; axis < 4; axis++)
        if (declared->dims[axis] && declared->dims[axis] != given[axis])
            PLAN_FAIL(engine, "axis %d of the input '%s' must be %ld, not %d", axis, declared->name,
                      (long)declared->dims[axis], given[axis]);
    engine->values[tensor].shape = shape;
    engine->values[tensor].data = arena_allocate(&engine->arena, bytes_needed(engine, shape), 1);
}

static bool plan_graph(Engine *engine, const Shape *inputs) {
    const Graph *graph = engine->graph;
    size_t most = (size_t)graph->tensor_count + graph->output_count + 1;
    engine->values = NEW(&engine->arena, Value, graph->tensor_count);
    engine->planned = NEW(&engine->arena, bool, graph->node_count);
    engine->buffers = NEW(&engine->arena, Buffer, most);
    engine->steps = NEW(&engine->arena, Step, most);
    if (engine->arena.failed)
        return OUT_OF_MEMORY(engine->error);
    plan_check(engine, dnnl_engine_create(&engine->device, dnnl_cpu, 0));
    if (!engine->failed)
        plan_check(engine, dnnl_stream_create(&engine->stream, engine->device, dnnl_stream_default_flags));
    for (int i = 0; i < graph->tensor_count; i++)
        engine->values[i].uses_left = graph->tensors[i].uses;
    for (int i = 0; i < graph->input_count; i++)
        plan_input(engine, i, inputs[i]);
    for (int i = 0; i < graph->node_count && !engine->failed; i++) {
        const Node *node = &graph->nodes[i];
        if (!engine->planned[i])
            layers_plan(engine, node);
        if (engine->failed)
            error_prefix(engine->error, "the %s node '%s'", NODE_NAMES[node->kind], graph->tensors[node->output].name);
    }
    for (int i = 0; i < graph->output_count && !engine->failed; i++)
        if (!engine->values[graph->outputs[i]].data)
            PLAN_FAIL(engine, "output %d does not depend on the inputs", i);
    engine->threads = omp_get_max_threads();
    engine->work = NEW(&engine->arena, float, engine->threads * engine->work_size);
    return !engine->failed && (!engine->arena.failed || OUT_OF_MEMORY(engine->error));
}

Engine *engine_plan(const Graph *graph, const Shape *inputs, Error *error) {
    Arena arena = {0};
    Engine *engine = NEW(&arena, Engine, 1);
    if (engine)
        *engine = (Engine){.arena = arena, .graph = graph, .error = error};
    if (!engine          ? OUT_OF_MEMORY(error)
        : current_device ? device_engine_plan(&engine->twin, graph, inputs, &engine->arena, error)
                         : plan_graph(engine, inputs))
        return engine;
    error_prefix(error, "cannot run the model");
    engine_free(engine);
    return NULL;
}

void engine_free(Engine *engine) {
    if (!engine)
        return;
    while (engine->step_count)
        drop_last_step(engine);
    if (engine->twin.device)
        engine->twin.device->forget(engine->twin.recording);
    dnnl_stream_destroy(engine->stream);
    dnnl_engine_destroy(engine->device);
    arena_free(&engine->arena);
}

float *engine_input(Engine *engine, int index) {
    int tensor = engine->graph->inputs[index];
    return engine->twin.device ? engine->twin.values[tensor].data : engine->values[tensor].data;
}

const float *engine_output(const Engine *engine, int index, Shape *shape) {
    int tensor = engine->graph->outputs[index];
    *shape = engine->twin.device ? engine->twin.values[tensor].shape : engine->values[tensor].shape;
    return engine->twin.device ? engine->twin.values[tensor].data : engine->values[tensor].data;
}

bool engine_run(Engine *engine, Error *error) {
    if (engine->twin.device) {
        device_engine_run(&engine->twin);
        return true;
    }
    dnnl_status_t status = dnnl_success;
    for (int i = 0; i < engine->step_count && status == dnnl_success; i++)
        status = run_step(engine, &engine->steps[i]);
    if (status == dnnl_success)
        status = dnnl_stream_wait(engine->stream);
    return status == dnnl_success || FAIL(error, "the network failed: oneDNN answers %s", dnnl_status2str(status));
}
