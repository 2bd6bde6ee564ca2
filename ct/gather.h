/* Back-projection onto a grid of points, which FBP and the projector's adjoint share. */
#pragma once

#include "ct/kernels.h"

/* Points (i, j) with i along `axis`: pixel centres, or the edges between pixels along that axis. */
typedef struct {
    const CtGeometry *geometry;
    int axis;
    bool edges;
} PointGrid;

static inline int grid_width(PointGrid grid) { return ct_axis_length(grid.geometry, grid.axis) + grid.edges; }
static inline int grid_height(PointGrid grid) { return ct_axis_length(grid.geometry, !grid.axis); }

/* A view's tables have an empty cell at each end; detector column c lies at position c + `first_position`. */
static inline size_t gather_table_size(const CtGeometry *geometry) { return (size_t)geometry->cells + 2; }

GatherView gather_view(PointGrid grid, double angle, double first_position, const float *tables);

/* Fills out[j][i][depth], except far outside the measured circle. The depth is 1 or CT_STACK. A stack that `resumes`
 * adds to `out`. */
void gather_views(PointGrid grid, const GatherView *views, int view_count, int depth, bool resumes, float *out);
