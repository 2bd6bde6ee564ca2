/* How a set of view angles covers the circle, and so what each ray counts for in FBP. */
#pragma once

#include "ct/geometry.h"
#include "recon/arena.h"

typedef struct {
    float *shares;      /* [views] the angle that each view stands for */
    bool has_hole;      /* the views span an arc, not a whole turn (half a turn, for parallel rays) */
    bool is_whole_turn; /* even for parallel rays */
    double start, arc;
    int distinct; /* views at different angles */
} Coverage;

bool coverage_find(Beam beam, const float *angles, int views, Arena *arena, Coverage *coverage);

/* In a short scan, a fan ray's part of the line that it shares with the opposite ray; the two parts add up to 1. */
double coverage_redundancy(const Coverage *coverage, double angle, double tilt);

/* Some lines through a circle of this radius lie in no view's arc. */
bool coverage_is_limited(const Coverage *coverage, const CtGeometry *geometry, double radius);

/* The angles span over a turn, and neighbouring views are much more alike if they are read as degrees. */
bool angles_look_like_degrees(const float *angles, const float *sinogram, int views, int cells);
