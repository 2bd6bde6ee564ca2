/* 3 x 3 convolutions in float by Winograd's F(4 x 4, 3 x 3) (Lavin and Gray 2016), with a quarter of the products.
 * They are most of a network's time, and oneDNN has no such algorithm for AVX2. Stride 1, padding 1. */
#pragma once

#include "recon/arena.h"
#include "recon/cpu.h"

enum { WINOGRAD_POINTS = 36, WINOGRAD_PANEL = 16, WINOGRAD_BATCH = 12 }; /* output channels, and tiles, at once */

/* Arrays are [rows][columns][channels], and come from an arena. */
typedef struct {
    int rows, columns, inputs, outputs; /* `outputs` is a multiple of WINOGRAD_PANEL */
    const float *source;
    float *target;
    const float *bias, *shift; /* optional, one value a channel; both are added */
    const float *residual;     /* optional, like the target; added */
    bool relu;                 /* applied last */

    const float *weights; /* set by winograd_prepare: [points][panels][inputs][WINOGRAD_PANEL] */
} Winograd;

/* From weights[outputs][inputs][3][3]. False when memory runs out. */
bool winograd_prepare(Winograd *layer, const float *weights, Arena *arena);

/* Floats of working memory that each thread needs. */
size_t winograd_work_size(const Winograd *layer);

void winograd_run(const Winograd *layer, float *work, size_t work_stride, int threads);

/* For training, on the calling thread. `target` holds a loss's gradient, and `inputs` is a multiple of WINOGRAD_PANEL
 * too. Adds the gradient of `weights` to `sums`, in their layout. */
void winograd_add_gradient(const Winograd *layer, float *sums, float *work);

typedef struct {
    void (*winograd_batch)(const Winograd *layer, int first_tile, int count, float *work);
    void (*winograd_gradient)(const Winograd *layer, int first_tile, int count, float *sums, float *work);
} ReconKernels;

DECLARE_KERNELS(ReconKernels, recon_kernels);

/* Floats between the planes of two points. The odd extra line spreads the planes over the cache's sets. */
static inline size_t winograd_plane(int channels) { return (size_t)WINOGRAD_BATCH * ((channels + 15) & ~15) + 16; }
