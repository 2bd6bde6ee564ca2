/* The engine's twin for a device. It runs only what conrecon's own networks use, and refuses the rest by name. */
#pragma once

#include "recon/device.h"
#include "recon/engine.h"

typedef struct {
    Shape shape;
    float *data;
} DeviceValue;

typedef struct {
    const Device *device;
    const Graph *graph;
    DeviceValue *values; /* for each tensor */
    struct DeviceStep *steps;
    int step_count;
    void *recording;
} DeviceEngine;

/* On the thread's device; it lives in the arena. */
bool device_engine_plan(DeviceEngine *self, const Graph *graph, const Shape *inputs, Arena *arena, Error *error);
void device_engine_run(DeviceEngine *self);
