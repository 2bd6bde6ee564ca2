/* The two inner loops of CT, compiled for each vector path. Both sum linear interpolations of tables. */
#pragma once

#include <stddef.h>

#include "ct/geometry.h"
#include "recon/cpu.h"

enum { CT_LINES = 16 }; /* running sums are differenced this often, before they grow and lose precision */
enum { CT_BLOCK = 32 }; /* back-projection works on squares of this many points */

/* Slices that share a geometry go through the kernels together, one in each lane, and so share the work of finding
 * where a ray falls. Such a stack's tables and images have this many floats wherever a slice's have one. */
enum { CT_STACK = 8 };

/* One view, as seen from the points (i, j) of a grid. With side = side[0] + side[1] i + side[2] j, and depth likewise,
 * a point falls on the detector at `side` (parallel), or at centre + gain * side / depth (through atan, for an arc).
 * There it takes offsets[cell] + slopes[cell] * t. */
typedef struct {
    float side[3], depth[3], centre, gain;
    float source[2]; /* in grid units; for a fan's adjoint */
    const float *offsets, *slopes;
} GatherView;

typedef enum {
    GATHER_WEIGHTED, /* t is the detector position, and a fan's values fall with distance squared: FBP */
    GATHER_ADJOINT,  /* a fan's t is the slope of the ray through the point */
} GatherMode;

typedef struct {
    Beam beam;
    GatherMode mode;
    float last_position;
    const GatherView *views;
    int view_count;
    const CtGeometry *geometry;
    bool resumes; /* for a stack: the sums start from `out` */
} Gather;

/* One image line, as seen from the rays of a view: ray e crosses it at shift + scale * rays[e]. */
typedef struct {
    const float *table;
    float shift, scale, weight;
} CrossedLine;

typedef struct {
    /* Sums the views over the points from (i, j), at most CT_BLOCK each way, into out[row * stride + column]. */
    void (*gather_block)(const Gather *gather, int i, int j, int width, int height, float *out, size_t stride);

    /* sums[e] = the weighted sum over lines of table(crossing), for tables on [0, length]. The rays are monotonic;
     * they and the sums are padded to a multiple of CT_BLOCK. */
    void (*sum_lines)(const CrossedLine *lines, int line_count, int length, const float *rays, int ray_count,
                      float *sums);

    /* The same for stacks. The first gives each slice exactly the sums that it would get alone; a view's table then has
     * the offsets and the slopes of a cell side by side, at `offsets`. */
    void (*gather_stack_block)(const Gather *gather, int i, int j, int width, int height, float *out, size_t stride);
    void (*sum_stack_lines)(const CrossedLine *lines, int line_count, int length, const float *rays, int ray_count,
                            float *sums);
} CtKernels;

DECLARE_KERNELS(CtKernels, ct_kernels);
