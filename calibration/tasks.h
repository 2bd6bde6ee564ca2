/* Tasks: one number that a user reads off a volume. docs/certificates.md lists the forms. */
#pragma once

#include "recon/graph.h"
#include "recon/volume.h"

/* A slice's part of the value. Called from several threads at once. NaN means that it has none. */
typedef double TaskFunction(void *context, const float *pixels, int columns, int rows, const double voxel_mm[3]);

typedef enum { TASK_MEAN, TASK_SUM, TASK_MAX } TaskReduction;

typedef struct {
    const char *name; /* what a calibration knows it by: files are named by checksum, not by path */
    TaskFunction *function;
    void *context;
    TaskReduction reduction; /* over slices */
    Graph *classifier;
    void *library;
} Task;

/* From "mean:COLUMN,ROW,RADIUS", "below:VALUE", "above:VALUE", "classifier:FILE.onnx" or "callback:FILE.so".
 * task_close is due even after a failure. */
bool task_open(Task *task, const char *text, Arena *arena, Error *error);
void task_close(Task *task);

double task_on_slice(const Task *task, const Volume *grid, const float *pixels);

/* Over values[0], values[stride], ... */
double task_reduce(const Task *task, const double *values, int slices, size_t stride);
