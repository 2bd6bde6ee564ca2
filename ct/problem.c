#include "ct/problem.h"

#include <math.h>
#include <string.h>

#include "ct/coverage.h"
#include "ct/projector.h"
#include "ct/sinogram.h"
#include "recon/vectors.h"

enum { MAX_GRID = 4096 };
static const float WATER = 0.5F; /* in the networks' units */
static const double TV_WEIGHT =
    3.6; /* over the dense tissue's value: a Laplace prior, against data weighted by their noise */
static const double TRAINED_DENSE[2] = {0.5, 3.2};
static const double MOST_SHARPENING = 1.5, TOLERABLE_NOISE_HU = 25, FBP_NOISE_GAIN = 0.62;

typedef struct {
    Problem problem;
    int columns, rows; /* of the pixels, which are the middle of the operator's grid */
} CtProblem;

static void to_pixels(const Problem *problem, const float *image, float *pixels) {
    const CtProblem *self = (const CtProblem *)problem;
    size_t stride = problem->op->columns;
    image += (problem->op->rows - self->rows) / 2 * stride + (stride - self->columns) / 2;
    for (int row = 0; row < self->rows; row++)
        for (int column = 0; column < self->columns; column++)
            *pixels++ = (float)problem->pixel_scale * image[row * stride + column] - 1000;
}

/* The two grids have one centre, but may enclose the object differently. */
static void adopt(const Problem *self, const Problem *other, const float *image, float *out) {
    const Operator *from = other->op, *to = self->op;
    float scale = (float)(other->pixel_scale / self->pixel_scale);
    for (int row = 0; row < to->rows; row++)
        for (int column = 0; column < to->columns; column++) {
            int y = row + (from->rows - to->rows) / 2, x = column + (from->columns - to->columns) / 2;
            *out++ = y >= 0 && y < from->rows && x >= 0 && x < from->columns
                         ? scale * image[(size_t)y * from->columns + x]
                         : 0;
        }
}

static float *list_angles(Readouts views, Arena *arena) {
    float *angles = NEW(arena, float, views.count);
    for (int view = 0; angles && view < views.count; view++)
        angles[view] = views.items[view].angle;
    return angles;
}

bool ct_is_undersampled(const CtScan *scan, Readouts views) {
    SCRATCH(scratch);
    const CtGeometry *geometry = &scan->geometry;
    const float *angles = list_angles(views, &scratch);
    Coverage coverage;
    return !angles || !coverage_find(geometry->beam, angles, views.count, &scratch, &coverage) ||
           coverage.distinct < MAX(geometry->columns, geometry->rows) || coverage_is_limited(&coverage, geometry, 0);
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

/* The attenuation of the slice's dense tissue, over water's. */
static double dense_tissue(const CtScan *scan, const float *attenuation, size_t pixels, float *work) {
    size_t count = 0;
    for (size_t i = 0; i < pixels; i += 7)
        work[count++] = attenuation[i];
    double dense = fmax(vector_quantile(work, count, 0.99), 0.1 * vector_max(work, count)) / scan->mu_water;
    return dense > 1e-9 ? dense : 1;
}

/* Water's value in the operator's units: WATER, unless that puts the object far outside what the networks saw. */
static double water_value(double dense) {
    bool familiar = dense > TRAINED_DENSE[0] / 4 && dense < 2 * TRAINED_DENSE[1];
    return familiar ? WATER : WATER * CLAMP(dense, TRAINED_DENSE[0], TRAINED_DENSE[1]) / dense;
}

/* Sharpening brings a full, clean scan about 3 dB closer to the object. It would also raise streaks, noise, and detail
 * too fine for the pixels, so each of those turns it down. */
static double choose_sharpening(const CtScan *scan, const float *sinogram, int views, int distinct_views,
                                CtNoise noise) {
    const CtGeometry *geometry = &scan->geometry;
    if (distinct_views < MAX(geometry->columns, geometry->rows))
        return 0;
    double pitch = ct_pitch_at_axis(geometry),
           coarseness = fmin(1, pitch * pitch / (geometry->pixel[0] * geometry->pixel[1])), variance = 0;
    for (size_t view = 0; view < (size_t)views; view++)
        variance += ct_noise_variance(noise, sinogram[view * geometry->cells + (int)geometry->centre]) / views;
    double noise_hu = 1000 * FBP_NOISE_GAIN * sqrt(variance / views) / (pitch * scan->mu_water);
    return MOST_SHARPENING * coarseness / (1 + pow(noise_hu / TOLERABLE_NOISE_HU, 2));
}

/* Scales the sinogram in place into the operator's units. */
static bool set_measurements(Problem *problem, float *sinogram, CtNoise noise, double scale, bool with_variance) {
    size_t size = problem->op->data_size;
    double floor = OPERATOR_ERROR * scale * vector_norm(sinogram, size) / sqrt((double)size) + 1e-6, total = 0;
    float *variance = with_variance ? NEW(&problem->arena, float, size) : NULL;
    for (size_t i = 0; variance && i < size; i++) {
        double deviation = scale * sqrt(ct_noise_variance(noise, sinogram[i]));
        variance[i] = (float)((deviation + floor) * (deviation + floor));
        total += deviation * deviation;
    }
    vector_scale(sinogram, (float)scale, size);
    problem->measured = (Measurements){sinogram, variance, (float)(sqrt(total / (double)size) + floor)};
    return !problem->arena.failed;
}

static bool build(CtProblem *self, const CtScan *scan, Readouts views, FbpFilter filter, bool direct_only,
                  Error *error) {
    Problem *problem = &self->problem;
    Arena *arena = &problem->arena;
    CtGeometry grid = scan->geometry;
    float *angles = list_angles(views, arena), *sinogram = NEW(arena, float, (size_t)views.count *grid.cells);
    Coverage coverage;
    if (arena->failed || !coverage_find(grid.beam, angles, views.count, arena, &coverage))
        return OUT_OF_MEMORY(error);
    for (int view = 0; view < views.count; view++)
        memcpy(sinogram + (size_t)view * grid.cells, views.items[view].samples, grid.cells * sizeof *sinogram);
    if (coverage.distinct < 2)
        return FAIL(error, "all views have the same angle; user_float[0] must hold it, in radians");
    if (angles_look_like_degrees(angles, sinogram, views.count, grid.cells))
        return FAIL(error, "the view angles (user_float[0]) look like degrees; they must be radians");
    CtNoise noise = {0, scan->photons > 0 ? 1 / scan->photons : 0};
    double radius;
    if (scan->photons <= 0 && !ct_estimate_noise(sinogram, views.count, grid.cells, &noise))
        return OUT_OF_MEMORY(error);
    if (!ct_object_radius(&grid, sinogram, views.count, noise, &radius, error) || !enclose(&grid, radius, error))
        return false;
    if (coverage_is_limited(&coverage, &grid, radius))
        problem->warning =
            "the views span less than half a turn plus the fan: edges along the missing directions are not measured";

    size_t pixels = (size_t)grid.columns * grid.rows;
    float *image = problem->backprojection = NEW(arena, float, pixels), *work = NEW(arena, float, pixels / 7 + 1);
    problem->direct = NEW(arena, float, (size_t)self->columns * self->rows);
    problem->op = ct_projector_create(&grid, angles, views.count, arena);
    double sharpening =
        filter == FILTER_AUTO ? choose_sharpening(scan, sinogram, views.count, coverage.distinct, noise) : 0;
    if (!problem->op || !ct_fbp(&grid, angles, views.count, sinogram, filter, sharpening, image))
        return OUT_OF_MEMORY(error);
    double dense = dense_tissue(scan, image, pixels, work), water = water_value(dense), units = water / scan->mu_water;
    if (!set_measurements(problem, sinogram, noise, units / ct_length_unit(&grid), !direct_only))
        return OUT_OF_MEMORY(error);
    vector_scale(image, (float)units, pixels);
    problem->pixel_scale = 1000 / water;
    problem->density = (float)coverage.distinct / (float)MAX(grid.columns, grid.rows);
    problem->tv_weight = (float)(TV_WEIGHT / (dense * water));
    problem->to_pixels = to_pixels;
    problem->adopt = adopt;
    to_pixels(problem, image, problem->direct);
    problem->direct_residual = direct_only ? problem_residual(problem, image) : 0;
    return true;
}

Problem *ct_problem_create(const CtScan *scan, Readouts views, FbpFilter filter, bool direct_only, Error *error) {
    Arena arena = {0};
    CtProblem *self = NEW(&arena, CtProblem, 1);
    if (self)
        *self = (CtProblem){.problem.arena = arena, .columns = scan->geometry.columns, .rows = scan->geometry.rows};
    if (self ? build(self, scan, views, filter, direct_only, error) : OUT_OF_MEMORY(error))
        return &self->problem;
    problem_free((Problem *)self);
    return NULL;
}
