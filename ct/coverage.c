#include "ct/coverage.h"

#include <math.h>
#include <stdlib.h>

#include "recon/vectors.h"

static const double SAME_ANGLE = 1e-4, HOLE_OVER_NEXT_GAP = 2.5;

typedef struct {
    double angle, gap; /* to the next one */
    int view;
} SortedView;

static double wrap(double angle, double period) { return angle - period * floor(angle / period); }

static int by_angle(const void *first, const void *second) {
    const SortedView *a = first, *b = second;
    return a->angle != b->angle ? (a->angle > b->angle) - (a->angle < b->angle) : a->view - b->view;
}

static void sort_views(const float *angles, int views, double scale, double period, SortedView *sorted) {
    for (int view = 0; view < views; view++)
        sorted[view] = (SortedView){wrap(scale * angles[view], period), 0, view};
    qsort(sorted, views, sizeof *sorted, by_angle);
    for (int i = 0; i < views; i++)
        sorted[i].gap = (i + 1 < views ? sorted[i + 1].angle : sorted[0].angle + period) - sorted[i].angle;
}

bool coverage_find(Beam beam, const float *angles, int views, Arena *arena, Coverage *coverage) {
    double period = beam == BEAM_PARALLEL ? M_PI : 2 * M_PI, next_widest = 0;
    SortedView *sorted = NEW(arena, SortedView, views);
    *coverage = (Coverage){.shares = NEW(arena, float, views), .arc = period};
    if (arena->failed)
        return false;
    sort_views(angles, views, 1, 2 * M_PI, sorted);
    coverage->is_whole_turn = true;
    for (int i = 0; i < views; i++)
        coverage->is_whole_turn &= sorted[i].gap < fmin(fmax(8 * M_PI / views, M_PI / 18), M_PI / 2);
    sort_views(angles, views, 1, period, sorted);
    int widest = 0;
    for (int i = 0; i < views; i++) {
        widest = sorted[i].gap > sorted[widest].gap ? i : widest;
        coverage->distinct += sorted[i].gap > SAME_ANGLE;
    }
    for (int i = 0; i < views; i++)
        next_widest = i == widest ? next_widest : fmax(next_widest, sorted[i].gap);
    /* A few dropped views are no hole: their neighbours stand in for them. */
    coverage->has_hole =
        coverage->distinct > 1 && sorted[widest].gap > fmax(HOLE_OVER_NEXT_GAP * next_widest, M_PI / 18);
    if (coverage->has_hole) {
        double spanned = period - sorted[widest].gap;
        sorted[widest].gap = spanned / (coverage->distinct - 1);
        coverage->start = sorted[(widest + 1) % views].angle - sorted[widest].gap / 2;
        coverage->arc = spanned + sorted[widest].gap;
    }
    double stretch = fmax(1, M_PI / coverage->arc); /* keeps the mean right where directions are missing */
    for (int i = 0; i < views; i++)
        coverage->shares[sorted[i].view] = (float)(stretch * (sorted[i].gap + sorted[(i + views - 1) % views].gap) / 2);
    return true;
}

/* 1 inside the arc, falling smoothly to 0 at its ends (Noo, Defrise, Clackdoyle and Kudo 2002). */
static double taper(const Coverage *coverage, double angle) {
    double position = wrap(angle - coverage->start, 2 * M_PI), width = CLAMP(coverage->arc - M_PI, 0.1, M_PI / 2);
    double inside = CLAMP(fmin(position, coverage->arc - position) / width, 0, 1);
    return inside * inside * (3 - 2 * inside);
}

double coverage_redundancy(const Coverage *coverage, double angle, double tilt) {
    double own = taper(coverage, angle) + 1e-12;
    return own / (own + taper(coverage, angle + M_PI - 2 * tilt));
}

bool coverage_is_limited(const Coverage *coverage, const CtGeometry *geometry, double radius) {
    double fan = geometry->beam == BEAM_PARALLEL ? 0 : 2 * asin(radius / geometry->source_to_axis);
    return coverage->has_hole && coverage->arc < M_PI + fan - 0.02;
}

bool angles_look_like_degrees(const float *angles, const float *sinogram, int views, int cells) {
    SCRATCH(scratch);
    float lowest = angles[0];
    for (int view = 1; view < views; view++)
        lowest = MIN(lowest, angles[view]);
    SortedView *sorted = vector_max(angles, views) - lowest > 2.2 * M_PI ? NEW(&scratch, SortedView, views) : NULL;
    if (!sorted)
        return false;
    double roughness[2] = {0};
    for (int degrees = 0; degrees < 2; degrees++) {
        sort_views(angles, views, degrees ? M_PI / 180 : 1, 2 * M_PI, sorted);
        for (int i = 1; i < views; i++)
            roughness[degrees] += vector_distance(sinogram + (size_t)sorted[i].view * cells,
                                                  sinogram + (size_t)sorted[i - 1].view * cells, cells);
    }
    /* Noise adds to both, so the margin is small. Right radians are never the rougher reading by this much. */
    return roughness[1] < 0.9 * roughness[0];
}
