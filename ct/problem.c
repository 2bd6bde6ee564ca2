#include "ct/problem.h"

#include <math.h>
#include <string.h>

#include "ct/axis.h"
#include "ct/cone.h"
#include "ct/kernels.h"
#include "ct/projector.h"
#include "recon/cpu.h"
#include "recon/vectors.h"

enum { MAX_GRID = 4096, CONE_RESIDUAL_VIEWS = 16, RESIDUAL_VIEWS = 91 };
static const float GUESS_ERROR = 0.15F, ROW_POWER = 0.6F;
static const float WATER = 0.5F; /* in the networks' units */
static const double TV_WEIGHT =
    3.6; /* over the dense tissue's value: a Laplace prior, against data weighted by their noise */
static const double TRAINED_DENSE[2] = {0.5, 3.2};
static const double MOST_SHARPENING = 1.5, TOLERABLE_NOISE_HU = 25, FBP_NOISE_GAIN = 0.62;
static const double CONE_ERROR = 2.5 * OPERATOR_ERROR; /* its voxels are boxes along the axis too */
static const double EDGE_ERROR = 1;        /* over the voxels across: a coarse grid cannot hold sharp edges */
static const double WRONG_GEOMETRY = 0.15; /* the residual of a full cone-beam scan */
static const double WORTH_ENCLOSING = 1.5; /* in area, for the residual of a direct volume alone */

typedef struct {
    Problem problem;
    CtGeometry image; /* the pixels, which are the middle of the operator's grid */
    int planes;
    double seen_radius; /* where less was seen than the operator holds; otherwise infinite */
    float air;
} CtProblem;

static void to_pixels(const Problem *problem, const float *image, float *pixels) {
    const CtProblem *self = (const CtProblem *)problem;
    const Operator *op = problem->op;
    int columns = self->image.columns, rows = self->image.rows;
    size_t stride = op->columns;
    for (size_t plane = 0; plane < (size_t)self->planes; plane++)
        for (int row = 0; row < rows; row++, pixels += columns) {
            const float *in =
                image + ((plane + (op->planes - self->planes) / 2) * op->rows + (op->rows - rows) / 2 + row) * stride +
                (stride - columns) / 2;
            Span seen = ct_span_within(&self->image, self->seen_radius, 0, row);
            for (int column = 0; column < columns; column++)
                pixels[column] = column >= seen.first && column < seen.end
                                     ? (float)problem->pixel_scale * in[column] + self->air
                                     : self->air;
        }
}

/* The two grids have one centre, but may enclose the object differently. */
static void adopt(const Problem *self, const Problem *other, const float *image, float *out) {
    const Operator *from = other->op, *to = self->op;
    float scale = (float)(other->pixel_scale / self->pixel_scale);
    for (int plane = 0; plane < to->planes; plane++)
        for (int row = 0; row < to->rows; row++)
            for (int column = 0; column < to->columns; column++) {
                int z = plane + (from->planes - to->planes) / 2, y = row + (from->rows - to->rows) / 2,
                    x = column + (from->columns - to->columns) / 2;
                *out++ = z >= 0 && z < from->planes && y >= 0 && y < from->rows && x >= 0 && x < from->columns
                             ? scale * image[((size_t)z * from->rows + y) * from->columns + x]
                             : 0;
            }
}

bool ct_is_undersampled(const CtScan *scan, Readouts readouts) {
    SCRATCH(scratch);
    const CtGeometry *geometry = &scan->geometry;
    Readout *items = NEW(&scratch, Readout, readouts.count);
    float *angles = NEW(&scratch, float, readouts.count);
    int count = 0, needed = MAX(geometry->columns, geometry->rows);
    for (int i = 0; i < readouts.count && !scratch.failed; i++) {
        items[count] = readouts.items[i];
        angles[count] = items[count].angle;
        count += items[count].imaging;
    }
    Coverage coverage;
    Helix helix = {0};
    if (!count || (scan->is_cone && !helix_find((Readouts){items, count}, &scratch, &helix)))
        return true;
    if (helix.feed)
        return 2 * M_PI * count < needed * helix.span;
    return !coverage_find(geometry->beam, angles, count, &scratch, &coverage) || coverage.distinct < needed ||
           coverage_is_limited(&coverage, geometry, 0);
}

bool ct_locate_axis(const CtScan *scan, Readouts readouts, double *centre, double *mismatch, Error *error) {
    SCRATCH(scratch);
    Detector detector;
    if (!detector_open(&detector, scan, readouts, RINGS_KEEP, &scratch, error))
        return false;
    const float *sinogram =
        detector_sinogram(&detector, (int)CLAMP(round(scan->centre_row), 0, detector.rows - 1), &scratch);
    return (sinogram &&
            ct_find_axis(&scan->geometry, detector.angles, detector.views.count, sinogram, centre, mismatch)) ||
           OUT_OF_MEMORY(error);
}

/* The data hold the whole object, so the operator's grid must too, even where the header asks for a part of it. */
static bool enclose(CtGeometry *grid, double radius, Error *error) {
    int *lengths[2] = {&grid->columns, &grid->rows};
    for (int axis = 0; axis < 2; axis++) {
        double missing = radius / grid->pixel[axis] - *lengths[axis] / 2.0;
        if (missing > 0 && 2 * radius / grid->pixel[axis] > MAX_GRID)
            return FAIL(error, "the object spans more than %d of reconSpace's pixels", MAX_GRID);
        if (missing > 0)
            *lengths[axis] += 2 * round_up((int)missing + 3, 4);
    }
    return true;
}

/* The attenuation of the image's dense tissue, over water's. */
static double dense_tissue(double mu, const float *attenuation, size_t pixels, float *work) {
    size_t count = 0;
    for (size_t i = 0; i < pixels; i += 7)
        work[count++] = attenuation[i];
    double dense = fmax(vector_quantile(work, count, 0.99), 0.1 * vector_max(work, count)) / mu;
    return dense > 1e-9 ? dense : 1;
}

/* The same, unless that is metal or bone in a body of something else. `work` is as dense_tissue left it. */
static double typical_edge(double mu, double dense, size_t pixels, float *work) {
    size_t count = (pixels + 6) / 7, filled = 0;
    float least = fmaxf(0.25F * vector_quantile(work, count, 0.9), (float)(0.03 * dense * mu));
    for (size_t i = 0; i < count; i++)
        if (work[i] > least)
            work[filled++] = work[i];
    return filled ? fmin(dense, 2 * vector_quantile(work, filled, 0.5) / mu) : dense;
}

/* Water's value in the operator's units: WATER, unless that puts the object far outside what the networks saw. */
static double water_value(double dense) {
    bool familiar = dense > TRAINED_DENSE[0] / 4 && dense < 2 * TRAINED_DENSE[1];
    return familiar ? WATER : WATER * CLAMP(dense, TRAINED_DENSE[0], TRAINED_DENSE[1]) / dense;
}

/* Sharpening brings a full, clean scan about 3 dB closer to the object. It would also raise streaks, noise, and detail
 * too fine for the pixels, so each of those turns it down. */
static double choose_sharpening(const Detector *detector, const float *sinogram, int distinct_views) {
    const CtGeometry *geometry = &detector->geometry;
    int views = detector->views.count;
    if (distinct_views < MAX(geometry->columns, geometry->rows))
        return 0;
    double pitch = ct_pitch_at_axis(geometry),
           coarseness = fmin(1, pitch * pitch / (geometry->pixel[0] * geometry->pixel[1])), variance = 0;
    for (size_t view = 0; view < (size_t)views; view++)
        variance +=
            ct_noise_variance(detector->noise, sinogram[view * geometry->cells + (int)geometry->centre]) / views;
    double noise_hu = 1000 * FBP_NOISE_GAIN * sqrt(variance / views) / (pitch * detector->mu);
    return MOST_SHARPENING * coarseness / (1 + pow(noise_hu / TOLERABLE_NOISE_HU, 2));
}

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

/* The counts behind the line integrals, where the noise is that of photons. A ray with none was read as half of one. */
static bool set_counts(const Build *build, double scale, double floor) {
    Problem *problem = &build->self->problem;
    const Detector *detector = &build->detector;
    size_t size = problem->op->data_size, cells = detector->geometry.cells;
    if (!build->options.with_counts || !(detector->noise.per_photon > 0))
        return true;
    float *counts = NEW(&problem->arena, float, size), *flux = NEW(&problem->arena, float, size);
    for (size_t i = 0; counts && flux && i < size; i++) {
        double seen =
            1 / detector_variance(detector, (int)(i / cells % detector->rows), (int)(i % cells), build->data[i]);
        counts[i] = seen < 0.75 ? 0 : (float)seen;
        flux[i] =
            problem->is_filler && problem->is_filler[i] ? 0 : (float)fmin(seen * expf(fminf(build->data[i], 30)), 1e30);
    }
    problem->likelihood = (Likelihood){LIKELIHOOD_POISSON, counts, flux, (float)(1 / scale), (float)floor, ROW_POWER};
    return !problem->arena.failed;
}

/* Scales the data in place into the operator's units. */
static bool set_measurements(const Build *build, double scale) {
    Problem *problem = &build->self->problem;
    const Detector *detector = &build->detector;
    size_t size = problem->op->data_size, cells = detector->geometry.cells, real = 0;
    float *data = build->data, *variance = build->options.direct_only ? NULL : NEW(&problem->arena, float, size);
    bool *is_filler = build->rows || cells > (size_t)detector->real_cells ? NEW(&problem->arena, bool, size) : NULL;
    if (problem->arena.failed)
        return false;
    for (size_t i = 0; is_filler && i < size; i++) {
        int row = (int)(i / cells % detector->rows);
        const Span *kept = build->rows ? &build->rows[i / cells / detector->rows] : NULL;
        is_filler[i] =
            !detector_is_real(detector, (int)(i % cells)) || (kept && (row < kept->first || row >= kept->end));
        real += !is_filler[i];
    }
    real = is_filler ? MAX(real, 1) : size;
    double floor = (build->scan->is_cone ? fmax(CONE_ERROR, EDGE_ERROR / MAX(build->grid.columns, build->grid.rows))
                                         : OPERATOR_ERROR) *
                       scale * vector_norm(data, size) / sqrt((double)real) +
                   1e-6,
           total = 0;
    for (size_t i = 0; variance && i < size; i++) {
        double deviation =
            scale * sqrt(detector_variance(detector, (int)(i / cells % detector->rows), (int)(i % cells), data[i]));
        variance[i] = (float)((deviation + floor) * (deviation + floor));
        total += is_filler && is_filler[i] ? 0 : deviation * deviation;
    }
    problem->is_filler = is_filler;
    if (!set_counts(build, scale, floor))
        return false;
    vector_scale(data, (float)scale, size);
    problem->measured = (Measurements){data, variance, (float)(sqrt(total / (double)real) + floor)};
    return true;
}

/* The slices have one geometry, and share the first one's operator. A direct image needs that only for its residual,
 * for which some of the views are enough. */
static bool project_slices(Build *const *builds, int count) {
    const Detector *first = &builds[0]->detector;
    const CtGeometry *grid = &builds[0]->grid;
    size_t size = (size_t)first->views.count * grid->cells;
    size_t views = first->views.count, cells = grid->cells,
           kept = builds[0]->options.direct_only && views > (size_t)2 * RESIDUAL_VIEWS ? RESIDUAL_VIEWS : views;
    float *angles = NEW(builds[0]->scratch, float, kept);
    for (size_t i = 0; angles && i < kept; i++)
        angles[i] = first->angles[i * views / kept];
    Operator *op = angles ? ct_projector_create(grid, angles, (int)kept, &builds[0]->self->problem.arena) : NULL;
    FbpSlice slices[CT_STACK];
    for (int slice = 0; slice < count; slice++) {
        const Build *build = builds[slice];
        Problem *problem = &build->self->problem;
        const Detector *detector = &build->detector;
        float *weighted = detector->redundancy ? NEW(build->scratch, float, size) : build->data;
        problem->backprojection = NEW(&problem->arena, float, (size_t)grid->columns * grid->rows);
        if (!(problem->op = op) || !weighted || !problem->backprojection)
            return false;
        for (size_t i = 0; detector->redundancy && i < size; i++)
            weighted[i] = build->data[i] * detector->redundancy[i % grid->cells];
        slices[slice] = (FbpSlice){weighted,
                                   build->options.filter == FILTER_AUTO
                                       ? choose_sharpening(detector, build->data, build->coverage.distinct)
                                       : 0,
                                   problem->backprojection};
    }
    bool done = ct_fbp(grid, first->angles, first->views.count, builds[0]->options.filter, slices, count);
    for (int slice = 0; slice < count; slice++)
        for (size_t i = 1; kept < views && i < kept; i++)
            memcpy(builds[slice]->data + i * cells, builds[slice]->data + i * views / kept * cells,
                   cells * sizeof(float));
    return done;
}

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
    int kept = build->options.direct_only ? MIN(count, CONE_RESIDUAL_VIEWS) : count;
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

static bool project_cone(Build *build) {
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

static bool survey_views(Build *build) {
    Problem *problem = &build->self->problem;
    Detector *detector = &build->detector;
    int views = detector->views.count;
    if (!coverage_find(detector->geometry.beam, detector->angles, views, build->scratch, &build->coverage) ||
        (build->scan->is_cone && !helix_find(detector->views, build->scratch, &build->helix)) ||
        !detector_widen(detector, &build->coverage, build->scratch) ||
        !(build->data =
              detector_sinogram(detector, detector->rows / 2, build->scan->is_cone ? build->scratch : &problem->arena)))
        return OUT_OF_MEMORY(build->error);
    if (build->coverage.distinct < 2)
        return FAIL(build->error, "all views have the same angle; user_float[0] must hold it, in radians");
    if (!build->helix.feed && angles_look_like_degrees(detector->angles, build->data, views, detector->geometry.cells))
        return FAIL(build->error, "the view angles (user_float[0]) look like degrees; they must be radians");
    build->views_a_turn = build->helix.feed ? 2 * M_PI * views / build->helix.span : build->coverage.distinct;
    if (coverage_is_limited(&build->coverage, &detector->geometry, detector->object_radius) && !build->helix.feed) {
        problem_warn(
            problem,
            "the views span less than half a turn plus the fan: edges along the missing directions are not measured");
        problem->unfamiliar = "the views span too small an angle";
    }
    if (detector->is_cut[0] || detector->is_cut[1]) {
        problem_warn(
            problem,
            "the object is wider than the detector: what lies beyond was extrapolated, so values are less sure");
        build->self->seen_radius = detector->seen_radius;
    }
    if (detector->geometry.cells > detector->real_cells)
        problem->unfamiliar = "the object is wider than the detector";
    return true;
}

static bool prepare(Build *build, Readouts readouts) {
    Arena arena = {0};
    const CtScan *scan = build->scan;
    CtProblem *self = build->self = NEW(&arena, CtProblem, 1);
    if (!self)
        return OUT_OF_MEMORY(build->error);
    *self = (CtProblem){
        {.arena = arena}, scan->geometry, scan->is_cone ? scan->planes : 1, INFINITY, scan->mu_water > 0 ? -1000 : 0};
    if (!detector_open(&build->detector, scan, readouts, build->options.rings, build->scratch, build->error) ||
        !survey_views(build))
        return false;
    CtGeometry *grid = &build->grid;
    *grid = build->detector.geometry;
    if (!enclose(grid, build->detector.object_radius, build->error))
        return false;
    build->holds_object = !scan->is_cone || !build->options.direct_only ||
                          grid->rows * grid->columns <= WORTH_ENCLOSING * self->image.rows * self->image.columns;
    *grid = build->holds_object ? *grid : build->detector.geometry;
    return true;
}

/* From the back-projection in attenuation, to the problem in the operator's units. */
static bool finish(Build *build) {
    CtProblem *self = build->self;
    Problem *problem = &self->problem;
    const CtScan *scan = build->scan;
    const CtGeometry *grid = &build->grid;
    size_t pixels = operator_pixels(problem->op);
    float *image = problem->backprojection, *work = NEW(build->scratch, float, pixels / 7 + 1);
    if (!work ||
        !(problem->direct = NEW(&problem->arena, float, (size_t)self->planes * self->image.columns * self->image.rows)))
        return OUT_OF_MEMORY(build->error);
    double mu = build->detector.mu, dense = dense_tissue(mu, image, pixels, work), water = water_value(dense);
    if (!set_measurements(build, water / mu / ct_length_unit(grid)))
        return OUT_OF_MEMORY(build->error);
    vector_scale(image, (float)(water / mu), pixels);
    problem->pixel_scale = (scan->mu_water > 0 ? 1000 : mu) / water;
    problem->density = (float)build->views_a_turn / (float)MAX(grid->columns, grid->rows);
    problem->guess_error = GUESS_ERROR;
    problem->is_ill_conditioned = true;
    problem->tv_weight = (float)(TV_WEIGHT / (typical_edge(mu, dense, pixels, work) * water));
    problem->to_pixels = to_pixels;
    problem->adopt = adopt;
    to_pixels(problem, image, problem->direct);
    return true;
}

static bool build_problem(Build *build) {
    Problem *problem = &build->self->problem;
    if (build->scan->is_cone ? !project_cone(build) : !(project_slices(&build, 1) || OUT_OF_MEMORY(build->error)))
        return false;
    if (!build->holds_object && !build->options.direct_only)
        return FAIL(build->error, "no ray stays within the volume's slices");
    if (!finish(build))
        return false;
    problem->direct_residual = !build->options.direct_only ? 0
                               : build->holds_object       ? problem_residual(problem, problem->backprojection)
                                                           : NAN;
    if (build->scan->is_cone && problem->density >= 1 && problem->direct_residual > WRONG_GEOMETRY)
        problem_warn(problem, "the image does not fit the data: check the geometry");
    return true;
}

Problem *ct_problem_create(const CtScan *scan, Readouts readouts, CtOptions options, Error *error) {
    SCRATCH(scratch);
    Build build = {NULL, scan, options, &scratch, .error = error};
    if (prepare(&build, readouts) && build_problem(&build))
        return &build.self->problem;
    problem_free((Problem *)build.self);
    return NULL;
}

static bool are_alike(const Build *a, const Build *b) {
    const Detector *first = &a->detector, *second = &b->detector;
    return a->grid.cells == b->grid.cells && a->grid.centre == b->grid.centre && a->grid.columns == b->grid.columns &&
           a->grid.rows == b->grid.rows && first->views.count == second->views.count &&
           memcmp((const void *)first->angles, (const void *)second->angles, first->views.count * sizeof(float)) == 0;
}

static bool build_stack(Build *const *builds, int count) {
    const float *images[CT_STACK];
    float *predicted[CT_STACK];
    bool done = project_slices(builds, count);
    if (!done)
        return false;
#pragma omp parallel for reduction(&& : done)
    for (int i = 0; i < count; i++) {
        images[i] = builds[i]->self->problem.backprojection;
        predicted[i] = NEW(builds[i]->scratch, float, builds[i]->self->problem.op->data_size);
        done = done && predicted[i] && finish(builds[i]);
    }
    done = done && ct_project_stack(builds[0]->self->problem.op, images, count, predicted);
    for (int i = 0; done && i < count; i++) {
        Problem *problem = &builds[i]->self->problem;
        problem->direct_residual = problem_misfit(problem, predicted[i]);
        problem->op = NULL; /* it ends with the first */
    }
    return done;
}

void ct_direct_problems(const CtScan *scan, const Readouts *readouts, int count, CtOptions options,
                        Problem **problems) {
    Build builds[CT_STACK], *alike[CT_STACK];
    Arena scratch[CT_STACK] = {0};
    Error ignored[CT_STACK];
    bool waiting[CT_STACK];
#pragma omp parallel for
    for (int i = 0; i < count; i++) {
        builds[i] = (Build){NULL, scan, options, &scratch[i], .error = &ignored[i]};
        waiting[i] = readouts[i].count && prepare(&builds[i], readouts[i]);
        problems[i] = NULL;
    }
    for (int first = 0; first < count; first++) {
        int found = 0;
        for (int i = first; waiting[first] && i < count; i++)
            if (waiting[i] && are_alike(&builds[first], &builds[i]))
                alike[found++] = &builds[i];
        bool built = found && (found > 1 ? build_stack(alike, found) : build_problem(*alike));
        for (int i = 0; i < found; i++) {
            waiting[alike[i] - builds] = false;
            problems[alike[i] - builds] = built ? &alike[i]->self->problem : NULL;
        }
        if (!problems[first])
            problem_free((Problem *)builds[first].self);
        arena_free(&scratch[first]);
    }
}

size_t ct_working_bytes(const CtScan *scan, Readouts readouts, bool direct_only) {
    size_t rays = readouts.count ? (size_t)readouts.count * readouts.items->channels * readouts.items->count : 0;
    size_t voxels = (size_t)scan->geometry.rows * scan->geometry.columns * (scan->is_cone ? scan->planes : 1);
    return scan->is_cone && direct_only ? 8 * rays + 8 * voxels : 48 * rays + 64 * voxels;
}
