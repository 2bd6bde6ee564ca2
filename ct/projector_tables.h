/* What the projector shares with its twin for a device. */
#pragma once

#include "ct/gather.h"
#include "ct/preconditioner.h"

typedef struct {
    int axis;    /* the rays cross lines that run along this axis */
    int slot;    /* in that axis's list of GatherViews */
    float shear; /* parallel: a crossing moves this far from one line to the next */
    float sharpening;
    float *rays;    /* [cells + 1] cell edges: crossings of line 0 (parallel), or slopes from the source (fan) */
    float *lengths; /* [cells] of a ray between two lines */
} View;

typedef struct {
    Operator op;
    CtGeometry geometry;
    int view_count, threads, padded_rays;
    View *views;
    GatherView *gathered[2];
    int gathered_count[2];
    Span *spans[2];
    float *running[2]; /* [lines][length + 1] for each axis */
    float *tables;     /* [views][2][cells + 2] */
    float *work;       /* [threads][2][padded_rays] */
    float *sinogram;
    CtPreconditioner preconditioner;
} Projector;

Operator *ct_projector_to_device(const Operator *op, Arena *arena);
