/* What engine.c, which owns memory and primitives, shares with layers.c, which turns nodes into primitives. */
#pragma once

#include <dnnl.h>

#include "recon/device_engine.h"
#include "recon/winograd.h"

enum { STEP_MAX_ARGUMENTS = 16 };

typedef struct {
    void *data;
    size_t bytes;
    bool in_use;
} Buffer;

typedef struct {
    Shape shape;
    void *data;     /* NULL until it is planned */
    Buffer *buffer; /* NULL unless the memory is reused after the value's last use */
    int uses_left;
} Value;

typedef struct {
    dnnl_primitive_t primitive; /* or else: */
    Winograd winograd;
    int argument_count;
    dnnl_exec_arg_t arguments[STEP_MAX_ARGUMENTS];
} Step;

struct Engine {
    Arena arena;
    const Graph *graph;
    Error *error; /* while planning */
    bool failed;  /* planning goes on harmlessly after a failure, and is checked once a node */
    dnnl_engine_t device;
    dnnl_stream_t stream;
    Value *values;
    bool *planned; /* for each node */
    Buffer *buffers;
    Step *steps;
    int buffer_count, step_count, threads;
    float *work; /* [threads][work_size], for the Winograd steps */
    size_t work_size;
    DeviceEngine twin; /* in place of all that, where it has a device */
};

#define PLAN_FAIL(engine, ...) ((void)((engine)->failed || FAIL((engine)->error, __VA_ARGS__)), (engine)->failed = true)

void plan_check(Engine *engine, dnnl_status_t status);
dnnl_memory_desc_t plan_describe(Engine *engine, const Value *value);

/* Gives memory to the result of a node. */
Value *plan_result(Engine *engine, int tensor, Shape shape);

/* Appends a step and takes over its descriptor; plan_argument then adds to that step. */
void plan_step(Engine *engine, dnnl_primitive_desc_t descriptor);
void plan_argument(Engine *engine, int role, const dnnl_memory_desc_t *layout, const void *data);
void plan_copy(Engine *engine, const dnnl_memory_desc_t *from, const void *source, const dnnl_memory_desc_t *to,
               void *target);

/* Runs the last step now and forgets it. */
void plan_run_once(Engine *engine);

/* Marks a node as planned, and frees the values that only it still needed. */
void plan_finish_node(Engine *engine, const Node *node);

/* Plans this node, and any later ones that fuse into it. */
void layers_plan(Engine *engine, const Node *node);
