#include "ct/gather.h"

#include <math.h>

#include "recon/vectors.h"

static double middle(PointGrid grid, int coordinate) {
    return ((coordinate ? grid_height(grid) : grid_width(grid)) - 1) / 2.0;
}
static double spacing(PointGrid grid, int coordinate) { return grid.geometry->pixel[coordinate != grid.axis]; }

/* constant + scale * (the point's projection on a direction), as a form in (i, j). */
static void linear_form(PointGrid grid, const double direction[2], double constant, double scale, float form[3]) {
    for (int coordinate = 0; coordinate < 2; coordinate++) {
        double slope = scale * direction[coordinate != grid.axis] * spacing(grid, coordinate);
        form[1 + coordinate] = (float)slope;
        constant -= slope * middle(grid, coordinate);
    }
    form[0] = (float)constant;
}

GatherView gather_view(PointGrid grid, double angle, double first_position, const float *tables) {
    const CtGeometry *geometry = grid.geometry;
    double along[2] = {cos(angle), sin(angle)}, ahead[2] = {-along[1], along[0]},
           centre = geometry->centre + first_position;
    GatherView view = {.depth = {1}, .offsets = tables, .slopes = tables + gather_table_size(geometry)};
    if (geometry->beam == BEAM_PARALLEL) {
        linear_form(grid, along, centre, 1 / geometry->pitch, view.side);
        return view;
    }
    linear_form(grid, along, 0, 1 / geometry->source_to_axis, view.side);
    linear_form(grid, ahead, 1, 1 / geometry->source_to_axis, view.depth);
    view.centre = (float)centre;
    view.gain = (float)(geometry->source_to_detector / geometry->pitch);
    for (int coordinate = 0; coordinate < 2; coordinate++) {
        double source = -geometry->source_to_axis * ahead[coordinate != grid.axis];
        view.source[coordinate] = (float)(source / spacing(grid, coordinate) + middle(grid, coordinate));
    }
    return view;
}

static double distance_to_block(PointGrid grid, int coordinate, int start) {
    double centre = middle(grid, coordinate);
    return fabs(CLAMP(centre, start - 1, start + CT_BLOCK) - centre) * spacing(grid, coordinate);
}

void gather_views(PointGrid grid, const GatherView *views, int view_count, int depth, bool resumes, float *out) {
    const CtKernels *kernels = SELECT_KERNELS(ct_kernels);
    Gather gather = {grid.geometry->beam,
                     grid.edges ? GATHER_ADJOINT : GATHER_WEIGHTED,
                     (float)grid.geometry->cells + 1.5F,
                     views,
                     view_count,
                     grid.geometry,
                     resumes};
    int width = grid_width(grid), height = grid_height(grid);
    double radius = ct_measured_radius(grid.geometry);
#pragma omp parallel for collapse(2) schedule(dynamic)
    for (int j = 0; j < height; j += CT_BLOCK)
        for (int i = 0; i < width; i += CT_BLOCK)
            if (hypot(distance_to_block(grid, 0, i), distance_to_block(grid, 1, j)) <= radius)
                (depth > 1 ? kernels->gather_stack_block
                           : kernels->gather_block)(&gather, i, j, MIN(CT_BLOCK, width - i), MIN(CT_BLOCK, height - j),
                                                    out + ((size_t)j * width + i) * depth, width);
}
