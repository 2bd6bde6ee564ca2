#include "ct/stripes.h"

#include <math.h>
#include <string.h>

#include "recon/arena.h"
#include "recon/vectors.h"

enum { MEDIAN_REACH = 2, FIT_REACH = 7, FEWEST_VIEWS = 8 };
static const float MAD_TO_DEVIATION = 1.4826F, DEAD_DEVIATIONS = 6, LEAST_DEAD_ERROR = 0.06F, STRIPE_DEVIATIONS = 3;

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
static bool has_twin(const float *errors, int cells, double centre, int cell) {
    int mirror = (int)lround(2 * centre - cell);
    for (int other = MAX(0, mirror - 1); other <= MIN(cells - 1, mirror + 1); other++)
        if (errors[other] / errors[cell] > 0.3F)
            return true;
    return false;
}

/* What a local parabola leaves of the mean view (Savitzky and Golay 1964). */
static void find_offsets(const float *mean, int cells, float *offsets) {
    const float m = FIT_REACH, norm = (2 * m + 3) * (2 * m + 1) * (2 * m - 1) / 3;
    for (int cell = 0; cell < cells; cell++) {
        offsets[cell] = mean[cell];
        for (int k = -FIT_REACH; k <= FIT_REACH; k++)
            offsets[cell] -= (3 * m * m + 3 * m - 1 - 5 * (float)(k * k)) / norm * mean[CLAMP(cell + k, 0, cells - 1)];
    }
}

bool stripes_find(float *sinogram, int views, int cells, double centre, bool *is_dead, float *offsets) {
    SCRATCH(scratch);
    float *errors = NEW(&scratch, float, cells), *mean = NEW(&scratch, float, cells),
          *work = NEW(&scratch, float, MAX(views, cells));
    if (scratch.failed || views < FEWEST_VIEWS)
        return !scratch.failed;
    find_errors(sinogram, views, cells, errors, work);
    float limit = fmaxf(DEAD_DEVIATIONS * robust_deviation(errors, cells, work), LEAST_DEAD_ERROR);
    for (int cell = 0; cell < cells; cell++)
        is_dead[cell] |= fabsf(errors[cell]) > limit && !has_twin(errors, cells, centre, cell);
    for (float *view = sinogram; view < sinogram + (size_t)views * cells; view += cells) {
        stripes_mend(is_dead, cells, view);
        vector_add_scaled(mean, mean, 1 / (float)views, view, cells);
    }
    /* A lone pixel stands out as it is. The others are cut to the size that is usual, or a centred edge would count. */
    find_offsets(mean, cells, offsets);
    limit = STRIPE_DEVIATIONS * robust_deviation(offsets, cells, work);
    for (int cell = 0; cell < cells; cell++) {
        float usual = CLAMP(offsets[cell], -limit, limit);
        bool lone = !is_dead[cell] && fabsf(errors[cell]) > limit && !has_twin(errors, cells, centre, cell);
        is_dead[cell] |= lone && fabsf(errors[cell]) > LEAST_DEAD_ERROR / 12;
        offsets[cell] = usual;
    }
    return true;
}
