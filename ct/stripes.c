#include "ct/stripes.h"

#include <math.h>
#include <string.h>

#include "recon/arena.h"
#include "recon/vectors.h"

enum { MEDIAN_REACH = 2, TREND_REACH = 5, FEWEST_VIEWS = 8, REWEIGHTINGS = 6, SWEEPS = 12 };
static const float MAD_TO_DEVIATION = 1.4826F, DEAD_DEVIATIONS = 6, LEAST_DEAD_ERROR = 0.1F, SURELY_DEAD = 4,
                   TWIN_DEVIATIONS = 3;

void stripes_mend(const bool *is_dead, int cells, float *values) {
    for (int cell = 0; cell < cells; cell++) {
        int before = cell - 1;
        while (cell < cells && is_dead[cell])
            cell++;
        float left = before >= 0    ? values[before]
                     : cell < cells ? values[cell]
                                    : 0,
              right = cell < cells ? values[cell] : left;
        for (int dead = before + 1; dead < cell; dead++)
            values[dead] = left + (right - left) * (float)(dead - before) / (float)(cell - before);
    }
}

static float robust_deviation(const float *values, int count, float *work) {
    for (int i = 0; i < count; i++)
        work[i] = fabsf(values[i]);
    return MAD_TO_DEVIATION * vector_quantile(work, count, 0.5);
}

/* How far a pixel stands out from its neighbours' median, in most views. An edge of the object does not. */
static void find_errors(const float *sinogram, int views, int cells, float *errors, float *work) {
    for (int cell = 0; cell < cells; cell++) {
        int first = CLAMP(cell - MEDIAN_REACH, 0, cells - 2 * MEDIAN_REACH - 1);
        for (size_t view = 0; view < (size_t)views; view++) {
            float window[2 * MEDIAN_REACH + 1];
            memcpy(window, sinogram + view * cells + first, sizeof window);
            work[view] = sinogram[view * cells + cell] - vector_quantile(window, COUNT(window), 0.5);
        }
        errors[cell] = vector_quantile(work, views, 0.5);
    }
}

/* A tube about the axis also stays put, but on both sides of the centre. */
static float twin_size(const float *values, int cells, double centre, int cell) {
    int mirror = (int)lround(2 * centre - cell);
    float size = 0;
    for (int other = MAX(0, mirror - 1); other <= MIN(cells - 1, mirror + 1); other++)
        size = fmaxf(size, fabsf(values[other]));
    return size;
}

/* The median over views of each pixel's second difference, less its trend; and how much the views disagree. */
static void find_bends(const float *sinogram, int views, int cells, float *bends, float *spreads, float *work) {
    float *medians = work + MAX(views, cells);
    for (int cell = 1; cell < cells - 1; cell++) {
        for (size_t view = 0; view < (size_t)views; view++) {
            const float *here = sinogram + view * cells + cell;
            work[view] = 2 * here[0] - here[-1] - here[1];
        }
        medians[cell] = vector_quantile(work, views, 0.5);
        for (int view = 0; view < views; view++)
            work[view] -= medians[cell];
        spreads[cell] = robust_deviation(work, views, work);
    }
    for (int cell = 1; cell < cells - 1; cell++) {
        int first = MAX(1, cell - TREND_REACH), count = MIN(cells - 1, cell + TREND_REACH + 1) - first;
        bends[cell] = medians[cell] - vector_quantile(memcpy(work, medians + first, count * sizeof *work), count, 0.5);
    }
}

/* Turns the spreads into weights. A bend is the object's as far as views disagree on it beyond their noise, or as far
 * as it has a twin. */
static void weigh_bends(const float *bends, int views, int cells, double centre, float usual, float *spreads,
                        float *work) {
    float noise = robust_deviation(spreads, cells, work);
    for (int cell = 1; cell < cells - 1; cell++) {
        float object = 2 * fmaxf(0, spreads[cell] - 2 * noise) +
                       10 * fmaxf(0, twin_size(bends, cells, centre, cell) - TWIN_DEVIATIONS * usual);
        work[cell] =
            3 * spreads[cell] * spreads[cell] / (float)views + object * object + 0.05F * usual * usual + 1e-12F;
    }
    for (int cell = 1; cell < cells - 1; cell++)
        spreads[cell] = 1 / work[cell];
}

/* The offsets whose second differences are the bends, where most offsets are of the usual size and a few are large.
 * Uses up the bends. */
static void fit_offsets(float *bends, const float *weights, int cells, float usual, float *offsets, float *priors) {
    for (int pass = 0; pass < REWEIGHTINGS; pass++) {
        for (int cell = 0; cell < cells; cell++) {
            float size = pass ? offsets[cell] : bends[cell] / 2;
            priors[cell] = 1 / (usual * usual / 12 + size * size / 2 + 1e-12F);
        }
        for (int step = 0; step < SWEEPS * cells; step++) {
            int cell = step % cells, first = MAX(1, cell - 1), last = MIN(cells - 2, cell + 1);
            float pull = -priors[cell] * offsets[cell], stiffness = priors[cell];
            for (int other = first; other <= last; other++) {
                pull += (other == cell ? 2.0F : -1) * weights[other] * bends[other];
                stiffness += (other == cell ? 4.0F : 1) * weights[other];
            }
            offsets[cell] += pull / stiffness;
            for (int other = first; other <= last; other++)
                bends[other] -= (other == cell ? 2.0F : -1) * pull / stiffness;
        }
    }
}

bool stripes_find(float *sinogram, int views, int cells, double centre, bool *is_dead, float *offsets) {
    SCRATCH(scratch);
    float *errors = NEW(&scratch, float, cells), *bends = NEW(&scratch, float, cells),
          *spreads = NEW(&scratch, float, cells), *work = NEW(&scratch, float, MAX(views, cells) + cells);
    if (scratch.failed || views < FEWEST_VIEWS)
        return !scratch.failed;
    find_errors(sinogram, views, cells, errors, work);
    float limit = fmaxf(DEAD_DEVIATIONS * robust_deviation(errors, cells, work), LEAST_DEAD_ERROR);
    for (int cell = 0; cell < cells; cell++)
        is_dead[cell] |= fabsf(errors[cell]) > fmaxf(limit, 3 * twin_size(errors, cells, centre, cell)) ||
                         fabsf(errors[cell]) > SURELY_DEAD;
    for (float *view = sinogram; view < sinogram + (size_t)views * cells; view += cells)
        stripes_mend(is_dead, cells, view);
    find_bends(sinogram, views, cells, bends, spreads, work);
    float usual = robust_deviation(bends, cells, work);
    weigh_bends(bends, views, cells, centre, usual, spreads, work);
    fit_offsets(bends, spreads, cells, usual, offsets, work);
    return true;
}
