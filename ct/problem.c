#include "ct/problem.h"

#include <math.h>

#include "ct/axis.h"
#include "ct/build.h"
#include "ct/projector.h"
#include "recon/vectors.h"

static const float GUESS_ERROR = 0.15F, ROW_POWER = 0.6F;
static const float WATER = 0.5F; /* in the networks' units */
static const double TV_WEIGHT =
    3.6; /* over the dense tissue's value: a Laplace prior, against data weighted by their noise */
static const double TRAINED_DENSE[2] = {0.5, 3.2};
static const double CONE_ERROR = 2.5 * OPERATOR_ERROR; /* its voxels are boxes along the axis too */
static const double EDGE_ERROR = 1;        /* over the voxels across: a coarse grid cannot hold sharp edges */
static const double WRONG_GEOMETRY = 0.15; /* the residual of a full cone-beam scan */
static const double WORTH_ENCLOSING = 1.5; /* in area, for the residual of a direct volume alone */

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

bool build_prepare(Build *build, Readouts readouts) {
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

bool build_finish(Build *build) {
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
    if (!build->options.direct_only)
        problem->tv_weight = (float)(TV_WEIGHT / (typical_edge(mu, dense, pixels, work) * water));
    problem->to_pixels = to_pixels;
    problem->adopt = adopt;
    to_pixels(problem, image, problem->direct);
    return true;
}

bool build_alone(Build *build) {
    Problem *problem = &build->self->problem;
    if (build->scan->is_cone ? !build_project_cone(build)
                             : !(build_project_slices(&build, 1) || OUT_OF_MEMORY(build->error)))
        return false;
    if (!build->holds_object && !build->options.direct_only)
        return FAIL(build->error, "no ray stays within the volume's slices");
    if (!build_finish(build))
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
    if (build_prepare(&build, readouts) && build_alone(&build))
        return &build.self->problem;
    problem_free((Problem *)build.self);
    return NULL;
}

size_t ct_working_bytes(const CtScan *scan, Readouts readouts, bool direct_only) {
    size_t rays = readouts.count ? (size_t)readouts.count * readouts.items->channels * readouts.items->count : 0;
    size_t voxels = (size_t)scan->geometry.rows * scan->geometry.columns * (scan->is_cone ? scan->planes : 1);
    return scan->is_cone && direct_only ? 8 * rays + 8 * voxels : 48 * rays + 64 * voxels;
}
