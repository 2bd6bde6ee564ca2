#include <math.h>
#include <string.h>

#include "ct/build.h"
#include "ct/fourier.h"
#include "ct/projector.h"
#include "recon/vectors.h"

enum { RESIDUAL_VIEWS = 91 };
static const double MOST_SHARPENING = 1.5, TOLERABLE_NOISE_HU = 25, FBP_NOISE_GAIN = 0.62;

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

bool build_project_slices(Build *const *builds, int count) {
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
    bool done = ct_choose_fbp(&builds[0]->scan->geometry, (int)views)(grid, first->angles, first->views.count,
                                                                      builds[0]->options.filter, slices, count);
    for (int slice = 0; slice < count; slice++)
        for (size_t i = 1; kept < views && i < kept; i++)
            memcpy(builds[slice]->data + i * cells, builds[slice]->data + i * views / kept * cells,
                   cells * sizeof(float));
    return done;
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
    bool done = build_project_slices(builds, count);
    if (!done)
        return false;
#pragma omp parallel for reduction(&& : done)
    for (int i = 0; i < count; i++) {
        images[i] = builds[i]->self->problem.backprojection;
        predicted[i] = NEW(builds[i]->scratch, float, builds[i]->self->problem.op->data_size);
        done = done && predicted[i] && build_finish(builds[i]);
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
        waiting[i] = readouts[i].count && build_prepare(&builds[i], readouts[i]);
        problems[i] = NULL;
    }
    for (int first = 0; first < count; first++) {
        int found = 0;
        for (int i = first; waiting[first] && i < count; i++)
            if (waiting[i] && are_alike(&builds[first], &builds[i]))
                alike[found++] = &builds[i];
        bool built = found && (found > 1 ? build_stack(alike, found) : build_alone(*alike));
        for (int i = 0; i < found; i++) {
            waiting[alike[i] - builds] = false;
            problems[alike[i] - builds] = built ? &alike[i]->self->problem : NULL;
        }
        if (!problems[first])
            problem_free((Problem *)builds[first].self);
        arena_free(&scratch[first]);
    }
}
