/* A CT problem while it is made: prepared, back-projected, then finished. */
#pragma once

#include "ct/cone.h"
#include "ct/problem.h"

enum { MAX_GRID = 4096 };

typedef struct {
    Problem problem;
    CtGeometry image; /* the pixels, which are the middle of the operator's grid */
    int planes;
    double seen_radius; /* where less was seen than the operator holds; otherwise infinite */
    float air;
} CtProblem;

typedef struct {
    CtProblem *self;
    const CtScan *scan;
    CtOptions options;
    Arena *scratch;
    Detector detector;
    Coverage coverage;
    Helix helix;
    CtGeometry grid;
    float *data; /* [views][detector rows][cells]: line integrals */
    Span *rows;  /* of each view that the operator has; NULL for all */
    double views_a_turn;
    bool holds_object; /* or there is no residual */
    Error *error;
} Build;

/* Reads the views and chooses the grid. `self` is then the caller's to free, even after a failure. */
bool build_prepare(Build *build, Readouts readouts);

/* The slices have one geometry, and share the first one's operator. A direct image needs that only for its residual,
 * for which some of the views are enough. */
bool build_project_slices(Build *const *builds, int count);
bool build_project_cone(Build *build);

/* From the back-projection in attenuation, to the problem in the operator's units. */
bool build_finish(Build *build);

/* All after build_prepare, for one problem. */
bool build_alone(Build *build);
