/* Each line is measured twice, from opposite sides, and only the right centre makes the two agree. Half a turn of
 * parallel views has such pairs at its ends. */
#include "ct/axis.h"

#include <math.h>
#include <stdlib.h>

#include "recon/arena.h"
#include "recon/vectors.h"

enum { PROBED_VIEWS = 24, COARSE_CELLS = 160, FINE_STEPS = 15 };
static const double FINE_STEP = 0.1, MARGIN = 0.04; /* columns; the share of the detector where the axis cannot lie */

typedef struct {
    double angle;
    const float *values;
} View;

typedef struct {
    CtGeometry geometry;
    View *views; /* by angle; the last two and the first two come again, a turn away */
    int count;
    int probes[PROBED_VIEWS + 2], probe_count;
    double reach; /* how far from a view an opposite ray may lie */
} Search;

static int by_angle(const void *a, const void *b) {
    double difference = ((const View *)a)->angle - ((const View *)b)->angle;
    return (difference > 0) - (difference < 0);
}

static double value_at(const View *view, double cell) {
    int left = (int)cell;
    return view->values[left] + (cell - left) * (view->values[left + 1] - view->values[left]);
}

/* Between the views on each side or, at the edge of a gap, from the two before it. NaN if none is near. */
static double interpolate(const Search *search, double angle, double cell) {
    angle -= 2 * M_PI * floor(angle / (2 * M_PI));
    int low = 1, high = search->count + 2;
    while (high - low > 1)
        *(search->views[(low + high) / 2].angle <= angle ? &low : &high) = (low + high) / 2;
    const View *a = &search->views[low], *b = &search->views[high];
    if (b->angle - a->angle > 2 * search->reach) {
        if (fmin(angle - a->angle, b->angle - angle) > search->reach)
            return NAN;
        a = angle - a->angle < b->angle - angle ? a - 1 : b;
        b = a + 1;
    }
    double share = CLAMP((angle - a->angle) / (b->angle - a->angle + 1e-9), -1.5, 2.5);
    return value_at(a, cell) + share * (value_at(b, cell) - value_at(a, cell));
}

static double mismatch_at(Search *search, double centre, int stride) {
    double sum = 0, squares = 0, differences = 0, count = 0;
    search->geometry.centre = centre;
    for (int cell = 0; cell < search->geometry.cells; cell += stride) {
        double mirror = 2 * centre - cell, tilt = ct_ray_tilt(&search->geometry, cell);
        for (int probe = 0; probe < search->probe_count && mirror >= 0 && mirror < search->geometry.cells - 1;
             probe++) {
            const View *view = &search->views[search->probes[probe]];
            double own = view->values[cell], opposite = interpolate(search, view->angle + M_PI - 2 * tilt, mirror);
            if (isnan(opposite))
                continue;
            count++;
            sum += own + opposite;
            squares += own * own + opposite * opposite;
            differences += (own - opposite) * (own - opposite);
        }
    }
    double variation = count ? squares - sum * sum / (2 * count) : 0;
    return variation > 1e-9 * squares && count >= 8 ? differences / variation : 2;
}

static void choose_probes(Search *search, double *gaps) {
    int widest = 0;
    for (int i = 0; i < search->count; i++) {
        gaps[i] = search->views[i + 3].angle - search->views[i + 2].angle;
        widest = gaps[i] > gaps[widest] ? i : widest;
    }
    search->reach = 1.6 * (2 * M_PI - gaps[widest]) / (search->count - 1);
    search->probes[search->probe_count++] = 2 + widest;
    for (int i = 0, count = MIN(search->count - 1, PROBED_VIEWS); i < count; i++)
        search->probes[search->probe_count++] = 2 + (widest + 1 + i * (search->count - 1) / count) % search->count;
}

bool ct_find_axis(const CtGeometry *geometry, const float *angles, int views, const float *sinogram, double *centre,
                  double *mismatch) {
    SCRATCH(scratch);
    Search search = {*geometry, NEW(&scratch, View, views + 4), .count = views};
    double *gaps = NEW(&scratch, double, views);
    *mismatch = 2;
    if (scratch.failed || views < 3)
        return !scratch.failed;
    for (int view = 0; view < views; view++)
        search.views[2 + view] = (View){angles[view] - 2 * M_PI * floor(angles[view] / (2 * M_PI)),
                                        sinogram + (size_t)view * geometry->cells};
    qsort(search.views + 2, views, sizeof(View), by_angle);
    for (int i = 0; i < 2; i++) {
        search.views[i] = (View){search.views[views + i].angle - 2 * M_PI, search.views[views + i].values};
        search.views[views + 2 + i] = (View){search.views[2 + i].angle + 2 * M_PI, search.views[2 + i].values};
    }
    choose_probes(&search, gaps);
    int cells = geometry->cells, margin = MAX(3, (int)(MARGIN * cells)), best = cells / 2;
    for (int cell = margin; cell < cells - margin; cell++) {
        double own = mismatch_at(&search, cell, MAX(1, cells / COARSE_CELLS));
        best = own < *mismatch ? cell : best;
        *mismatch = fmin(own, *mismatch);
    }
    /* Interpolation smooths noise more at some fractions than at others, so a parabola is fitted to all. */
    double moments[3] = {0}, square_sum = 0, fourth_sum = 0;
    for (int step = -FINE_STEPS; step <= FINE_STEPS; step++) {
        double x = step * FINE_STEP, y = mismatch_at(&search, best + x, 1);
        moments[0] += y, moments[1] += x * y, moments[2] += x * x * y;
        square_sum += x * x, fourth_sum += x * x * x * x;
        *mismatch = step ? fmin(*mismatch, y) : *mismatch;
    }
    double points = 2 * FINE_STEPS + 1,
           bend = (points * moments[2] - square_sum * moments[0]) / (points * fourth_sum - square_sum * square_sum);
    *centre = best + (bend > 0 ? CLAMP(-moments[1] / square_sum / (2 * bend), -1, 1) : 0);
    return true;
}
