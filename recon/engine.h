/* Runs a Graph on oneDNN: plan once for a set of input shapes, then run many times. An engine serves one thread.
 * Arrays are [rows][columns][channels] floats. */
#pragma once

#include "recon/graph.h"

typedef struct {
    int channels, rows, columns;
} Shape;

static inline bool shape_equals(Shape a, Shape b) {
    return a.channels == b.channels && a.rows == b.rows && a.columns == b.columns;
}

typedef struct Engine Engine;

/* One shape for each input of the graph, which must outlive the engine. It runs where the thread now works. */
Engine *engine_plan(const Graph *graph, const Shape *inputs, Error *error);
void engine_free(Engine *engine);

/* The engine's own arrays, at fixed addresses. Inputs start as zeros and keep their values across runs. */
float *engine_input(Engine *engine, int index);
const float *engine_output(const Engine *engine, int index, Shape *shape);

bool engine_run(Engine *engine, Error *error);
