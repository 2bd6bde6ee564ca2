/* Where arrays live. A thread works on the CPU unless it has entered a device; until it leaves, array_new gives that
 * device's memory, and recon/vectors.h, MAP and the engine work there. Solvers and samplers use nothing else, and so
 * are written once. */
#pragma once

#include "recon/arena.h"
#include "recon/error.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Arrays are [rows][columns][channels], and weights [outputs][height][width][inputs]. */
typedef struct {
    int rows, columns, inputs, outputs, height, width, strides[2], pads[2];
    int result_rows, result_columns;
    const float *source, *weights;
    float *target;
} DeviceConvolution;

/* Each thread's work runs in order, but perhaps later. After a failure all of it is skipped, until `finish`. */
typedef struct {
    void *(*allocate)(size_t bytes); /* zeroed, or NULL */
    void (*release)(void *memory);
    void (*copy)(void *to, const void *from, size_t bytes); /* either may be the host's, and is then done on return */
    void (*map)(const char *loop, const void *arguments, size_t rows, size_t width);
    void (*dots)(const float *a, const float *b, size_t parts, size_t length, double *out);
    void (*transform)(float *rows, size_t count, int length, bool inverse); /* complex, in place, unscaled */
    void (*convolve)(const DeviceConvolution *convolution);

    /* Does `work`. With the same `recording`, which starts as NULL, it may repeat what the work did last time. */
    void (*repeat)(void **recording, void (*work)(void *context), void *context);
    void (*forget)(void *recording);

    bool (*finish)(Error *error);
} Device;

/* What a device's module exports as device_open. */
typedef const Device *DeviceOpener(Error *error);

#ifndef __cplusplus
extern _Thread_local const Device *current_device;
#endif

/* NULL is the CPU. Returns the one before. */
const Device *device_enter(const Device *device);

/* Zeroed floats, where the thread now works. */
float *array_new(Arena *arena, size_t count);
void *array_from(Arena *arena, const void *source, size_t bytes);

/* A copy in the host's memory. */
float *array_to_host(Arena *arena, const float *array, size_t count);

/* Either may be the host's. Returns `to`. */
float *array_copy(float *to, const float *from, size_t count);

#ifdef __cplusplus
}
#endif
