/* The inner loops for cone beams, compiled for each vector path. All work on a tile of image columns, with vectors
 * along the axis: a column falls on one place across the detector, and evenly along its rows. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "recon/cpu.h"

enum { CONE_TILE = 16, CONE_COLUMNS = CONE_TILE * CONE_TILE, CONE_PADDING = 16 };

typedef struct {
    bool is_arc;
    float source, detector;    /* distances from the axis and from the source */
    float per_cell, centre;    /* 1 / pitch; the central column */
    float per_row, centre_row; /* likewise */
    float corner[2], pixel[2]; /* of the first pixel */
    float thickness, radius;   /* no pixel beyond the radius is measured */
    int cells, rows, planes;
    int stride, depth; /* of a detector column's rows and of an image column's planes, with padding */
} ConeOptics;

typedef struct {
    float cosine, sine;
    float z;              /* of the source, from the first plane */
    float shift[3];       /* of the focal spot: sideways, along the axis, outwards */
    const float *columns; /* [cells][stride] */
} ConeView;

/* A helix rebinned to parallel views, which come in groups that differ by half turns. */
typedef struct {
    float feed, per_cell, centre;
    int cells;
    const ConeView *views; /* their z is where the source is for the central ray */
    const int *starts;     /* [groups + 1] */
    int groups, largest_group;
} Wedges;

typedef struct {
    float cell[CONE_COLUMNS], first_row[CONE_COLUMNS], row_step[CONE_COLUMNS], weight[CONE_COLUMNS],
        width[CONE_COLUMNS];
} Sights;

/* `sums` is [CONE_COLUMNS][depth], followed by work memory of cone_work_size floats. */
typedef struct {
    void (*fdk)(const ConeOptics *optics, const ConeView *views, int count, int column, int row, float *sums);
    void (*helix)(const ConeOptics *optics, const Wedges *wedges, int column, int row, float *sums);

    /* The views hold running sums along their rows. */
    void (*adjoint)(const ConeOptics *optics, const ConeView *views, int count, int column, int row, float *sums);

    /* Adds a tile's running sums along its planes to out[cells][stride]. */
    void (*forward)(const ConeOptics *optics, const ConeView *view, int column, int row, const float *running,
                    float *out, float *work);
} ConeKernels;

static inline size_t cone_work_size(const ConeOptics *optics, int views_at_once) {
    return (size_t)2 * (optics->stride + optics->depth) + 8 * (size_t)CONE_PADDING +
           views_at_once * sizeof(Sights) / sizeof(float);
}

DECLARE_KERNELS(ConeKernels, cone_kernels);
