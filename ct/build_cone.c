#include <math.h>

#include "ct/build.h"
#include "recon/cpu.h"
#include "recon/vectors.h"

enum { RESIDUAL_VIEWS = 16 }; /* of a direct volume */

/* Planes to add at each end, so that the rays through the image's planes stay in the grid. */
static int axial_margin(const Build *build, const Cone *cone) {
    const CtGeometry *plane = &cone->plane;
    double slope = fmax(cone->centre_row + 0.5, cone->detector_rows - 0.5 - cone->centre_row) * cone->row_pitch /
                   plane->source_to_detector;
    double radius = build->detector.object_radius, half = cone->planes * cone->thickness / 2, furthest = 0;
    for (int view = 0; view < build->detector.views.count; view++)
        furthest = fmax(furthest, fabs(build->detector.views.items[view].z - build->options.centre_z));
    if (!build->helix.feed)
        slope = fmin(slope, (half + furthest) / (plane->source_to_axis - radius));
    double beyond =
        fmin(2 * radius * slope, furthest + slope * (plane->source_to_axis + radius) - half) + cone->row_pitch;
    return (int)CLAMP(ceil(beyond / cone->thickness), 0, MAX_GRID);
}

static bool choose_cone_views(Build *build, const Cone *cone) {
    Problem *problem = &build->self->problem;
    const Detector *detector = &build->detector;
    size_t cells = cone->plane.cells, size = cells * cone->detector_rows;
    int *chosen = NEW(build->scratch, int, detector->views.count), count = 0;
    for (int view = 0; chosen && view < detector->views.count; view++) {
        Span rows = cone_rows_within(cone, &detector->views.items[view], detector->object_radius);
        chosen[count] = view;
        count += rows.first < rows.end;
    }
    int kept = build->options.direct_only ? MIN(count, RESIDUAL_VIEWS) : count;
    Readout *views = NEW(build->scratch, Readout, kept);
    build->rows = NEW(build->scratch, Span, kept);
    build->data = NEW(&problem->arena, float, kept *size);
    if (build->scratch->failed || !build->data)
        return false;
#pragma omp parallel for
    for (int i = 0; i < kept; i++) {
        int view = chosen[(size_t)i * count / kept];
        views[i] = detector->views.items[view];
        build->rows[i] = cone_rows_within(cone, &views[i], detector->object_radius);
        for (int row = build->rows[i].first; row < build->rows[i].end; row++)
            detector_read(detector, view, row, build->data + i * size + row * cells);
    }
    build->holds_object &= kept > 0;
    return (problem->op =
                cone_projector_create(cone, (Readouts){views, kept}, detector->object_radius, &problem->arena));
}

bool build_project_cone(Build *build) {
    Problem *problem = &build->self->problem;
    const CtScan *scan = build->scan;
    const Detector *detector = &build->detector;
    Cone cone = {build->grid,
                 detector->rows,
                 scan->planes,
                 scan->row_pitch,
                 scan->centre_row,
                 scan->thickness,
                 build->options.centre_z - (scan->planes - 1) / 2.0 * scan->thickness};
    const char *warning = NULL;
    if (build->helix.feed && !helix_check(&cone, detector->views, &build->helix, &warning, build->error))
        return false;
    if (build->helix.feed && detector->redundancy)
        return FAIL(build->error,
                    "a helix with the detector offset so far that the object overhangs one end is not supported");
    double rows_a_mm = scan->geometry.source_to_detector / scan->geometry.source_to_axis / scan->row_pitch;
    double lowest = scan->centre_row + (cone.first_z - detector->views.items->z) * rows_a_mm;
    if (!build->helix.feed &&
        (lowest < -1 || lowest + (scan->planes - 1) * scan->thickness * rows_a_mm > detector->rows))
        warning = "the end slices lie beyond the detector's rows, and only repeat the last that it saw";
    problem_warn(problem, warning);
    int margin = build->options.direct_only ? 0 : axial_margin(build, &cone);
    cone.planes += 2 * margin;
    cone.first_z -= margin * cone.thickness;
    size_t voxels = (size_t)cone.planes * cone.plane.rows * cone.plane.columns;
    if (voxels > machine_memory() / (build->options.direct_only ? 24 : 80))
        return FAIL_FOR_MEMORY(build->error, "the object spans too many voxels for this machine's memory");
    float *image = problem->backprojection = NEW(&problem->arena, float, voxels);
    return (image &&
            (build->helix.feed ? helix_reconstruct(&cone, detector, &build->helix, build->options.filter, image)
                               : cone_fdk(&cone, detector, &build->coverage, build->options.filter, image)) &&
            choose_cone_views(build, &cone)) ||
           OUT_OF_MEMORY(build->error);
}
