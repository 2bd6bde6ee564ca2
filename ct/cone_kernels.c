#include "ct/cone_kernels.h"

#include <math.h>

#include "recon/simd.h"
#include "recon/vectors.h"

static const float FULL_WEIGHT = 0.7F; /* the middle share of the rows, in a helix */

ALWAYS_INLINE Floats counting(void) {
    Floats lanes;
    for (int lane = 0; lane < LANES; lane++)
        lanes[lane] = (float)lane;
    return lanes;
}

ALWAYS_INLINE Floats magnitude(Floats x) { return (Floats)((Ints)x & 0x7fffffff); }

ALWAYS_INLINE Floats root(Floats x) {
    for (int lane = 0; lane < LANES; lane++)
        x[lane] = sqrtf(x[lane]);
    return x;
}

/* Places of the columns from `first` on; a weight is 1 within the measured circle, and 0 beyond it. */
ALWAYS_INLINE Floats place(const ConeOptics *optics, int column, int row, int first, Floats *x, Floats *y) {
    int down = row + first / CONE_TILE;
    *x = optics->corner[0] + optics->pixel[0] * (counting() + (float)(column + first % CONE_TILE));
    *y = simd_splat(optics->corner[1] + optics->pixel[1] * (float)down);
    return -simd_to_floats(*x * *x + *y * *y <= optics->radius * optics->radius);
}

ALWAYS_INLINE void set_rows(const ConeOptics *optics, Sights *sights, int first, Floats source_z, float lift,
                            Floats magnification) {
    simd_store(sights->first_row + first,
               optics->centre_row + optics->per_row * (lift - (source_z + lift) * magnification));
    simd_store(sights->row_step + first, optics->per_row * optics->thickness * magnification);
}

/* For FDK the weight falls with distance squared. Otherwise it is a voxel's area in cells, spread over `width`. */
ALWAYS_INLINE void look(const ConeOptics *optics, const ConeView *view, int column, int row, bool fdk, Sights *sights) {
    float aside = view->shift[0], source = optics->source + view->shift[2],
          detector = optics->detector + view->shift[2];
    for (int first = 0; first < CONE_COLUMNS; first += LANES) {
        Floats x, y, inside = place(optics, column, row, first, &x, &y);
        Floats side = x * view->cosine + y * view->sine - aside,
               depth = simd_clamp(y * view->cosine - x * view->sine + source, 1e-3F * source, 1e30F);
        Floats per_depth = 1 / depth, tangent = side * per_depth, secant = root(1 + tangent * tangent),
               per_distance = per_depth / secant;
        Floats along = aside + detector * tangent, magnification = detector * per_depth,
               per_mm = magnification * secant;
        if (optics->is_arc) {
            along = optics->detector * simd_arc_tangent(simd_clamp(tangent, -1, 1)) +
                    (aside + view->shift[2] * tangent) / secant;
            per_mm = magnification = (optics->detector + (view->shift[2] - aside * tangent) / secant) * per_distance;
        }
        simd_store(sights->cell + first, optics->centre + optics->per_cell * along);
        set_rows(optics, sights, first, simd_splat(view->z), view->shift[1], magnification);
        Floats nearness = optics->source * (optics->is_arc ? per_distance : per_depth);
        per_mm *= optics->per_cell;
        simd_store(sights->weight + first,
                   inside * (fdk ? nearness * nearness * (source * detector / (optics->source * optics->detector))
                                 : per_mm * (optics->pixel[0] * optics->pixel[1])));
        if (fdk)
            continue;
        Floats wide = optics->pixel[0] * magnitude(side * view->sine + depth * view->cosine),
               tall = optics->pixel[1] * magnitude(side * view->cosine - depth * view->sine);
        simd_store(sights->width + first, (wide + tall + magnitude(wide - tall)) * 0.5F * per_distance * per_mm);
    }
}

typedef struct {
    int first, end;
} Range;

/* The entries from 0 to `count` whose index, from `low` to `high`, may be wanted; it starts on a vector. */
ALWAYS_INLINE Range range_of(float low, float high, int count) {
    return (Range){(int)CLAMP(low, 0, (float)count) / LANES * LANES, (int)CLAMP(high + 2, 0, (float)count)};
}

ALWAYS_INLINE Floats interpolate(const float *table, Floats position, float last) {
    Floats pair[2];
    position = simd_clamp(position, 0, last);
    Ints index = simd_truncate(position);
    simd_look_up_pairs(table, index, 0, pair);
    return pair[0] + (position - simd_to_floats(index)) * (pair[1] - pair[0]);
}

/* Between the two detector columns at a fractional one. False if it is off the detector. */
ALWAYS_INLINE bool blend(const float *columns, int cells, size_t stride, float cell, float weight, Range rows,
                         float *out) {
    if (weight == 0 || !(cell > -1 && cell < (float)cells))
        return false;
    int left = CLAMP((int)cell, 0, cells - 2);
    float share = CLAMP(cell - (float)left, 0, 1);
    const float *first = columns + left * stride;
    for (int row = rows.first; row < rows.end; row += LANES)
        simd_store(out + row,
                   weight * (1 - share) * simd_load(first + row) + weight * share * simd_load(first + stride + row));
    return true;
}

/* Planes beyond the detector's rows take its last one. */
static void fdk(const ConeOptics *optics, const ConeView *views, int count, int column, int row, float *sums) {
    const ConeOptics o = *optics;
    float *table = sums + (size_t)CONE_COLUMNS * o.depth, last = (float)(o.rows - 1);
    Sights sights;
    for (const ConeView *view = views; view < views + count; view++) {
        look(&o, view, column, row, true, &sights);
        for (int i = 0; i < CONE_COLUMNS; i++) {
            float start = sights.first_row[i], step = sights.row_step[i], *out = sums + (size_t)i * o.depth;
            Range rows = range_of(MIN(start, last), MAX(start + step * (float)o.planes, 0), o.rows);
            if (!blend(view->columns, o.cells, o.stride, sights.cell[i], sights.weight[i], rows, table))
                continue;
            Floats planes = counting();
            for (int plane = 0; plane < o.planes; plane += LANES, planes += (float)LANES)
                simd_store(out + plane, simd_load(out + plane) + interpolate(table, start + step * planes, last));
        }
    }
}

ALWAYS_INLINE void look_parallel(const ConeOptics *optics, const Wedges *wedges, const ConeView *view, int column,
                                 int row, Sights *sights) {
    float source = optics->source + view->shift[2], detector = optics->detector + view->shift[2];
    for (int first = 0; first < CONE_COLUMNS; first += LANES) {
        Floats x, y, inside = place(optics, column, row, first, &x, &y);
        Floats side = x * view->cosine + y * view->sine,
               back = root(simd_clamp(source * source - side * side, 0.25F * source * source, 1e30F));
        Floats distance = simd_clamp(y * view->cosine - x * view->sine + back, 1e-3F * source, 1e30F);
        simd_store(sights->cell + first, wedges->centre + wedges->per_cell * side);
        simd_store(sights->weight + first, inside);
        set_rows(optics, sights, first, view->z + wedges->feed * simd_arc_tangent(simd_clamp(side / back, -1, 1)),
                 view->shift[1], (optics->is_arc ? simd_splat(detector) : detector * source / back) / distance);
    }
}

/* Each direction counts once for a voxel, shared among the half turns that see it (Stierstorfer et al. 2004). */
static void helix(const ConeOptics *optics, const Wedges *wedges, int column, int row, float *sums) {
    const ConeOptics o = *optics;
    float *values = sums + (size_t)CONE_COLUMNS * o.depth, *weights = values + o.depth, *table = weights + o.depth;
    Sights *sights = (Sights *)(table + o.stride + (size_t)4 * CONE_PADDING);
    float last = (float)(o.rows - 1), edge = (float)o.rows / 2, fading = 1 / (edge * (1 - FULL_WEIGHT));
    for (int group = 0; group < wedges->groups; group++) {
        const ConeView *views = wedges->views + wedges->starts[group];
        int count = wedges->starts[group + 1] - wedges->starts[group];
        for (int k = 0; k < count; k++)
            look_parallel(&o, wedges, &views[k], column, row, &sights[k]);
        for (int i = 0; i < CONE_COLUMNS; i++) {
            for (int k = 0; k < count; k++) {
                float start = sights[k].first_row[i], step = sights[k].row_step[i], per_step = 1 / step;
                Range planes = range_of((-0.5F - start) * per_step + 1, (last + 0.5F - start) * per_step - 1, o.planes);
                if (planes.first >= planes.end || !blend(views[k].columns, wedges->cells, o.stride, sights[k].cell[i],
                                                         sights[k].weight[i], (Range){0, o.rows}, table))
                    continue;
                Floats position = start + step * (counting() + (float)planes.first);
                for (int plane = planes.first; plane < planes.end; plane += LANES, position += step * LANES) {
                    Floats inside = simd_clamp((edge - magnitude(position - last / 2)) * fading, 0, 1),
                           weight = inside * inside * (3 - 2 * inside);
                    simd_store(weights + plane, simd_load(weights + plane) + weight);
                    simd_store(values + plane, simd_load(values + plane) + weight * interpolate(table, position, last));
                }
            }
            float *out = sums + (size_t)i * o.depth;
            for (int plane = 0; plane < o.planes && count && sights->weight[i] > 0; plane += LANES) {
                simd_store(out + plane,
                           simd_load(out + plane) + simd_load(values + plane) / (simd_load(weights + plane) + 1e-20F));
                simd_store(values + plane, (Floats){0});
                simd_store(weights + plane, (Floats){0});
            }
        }
    }
}

/* A voxel's shadow is a box each way. Across, it lies on these cells; along, running sums give its overlap with rows.
 */
ALWAYS_INLINE Range shadow(const Sights *sights, int i, int cells) {
    float low = sights->cell[i] - sights->width[i] / 2 + 0.5F;
    return sights->weight[i] > 0
               ? (Range){(int)CLAMP(low, 0, (float)cells), (int)CLAMP(low + sights->width[i] + 1, 0, (float)cells)}
               : (Range){0, 0};
}

ALWAYS_INLINE float overlap(const Sights *sights, int i, int cell) {
    float half = sights->width[i] / 2, offset = (float)cell - sights->cell[i];
    return MAX(0, MIN(offset + 0.5F, half) - MAX(offset - 0.5F, -half)) * sights->weight[i] / sights->width[i];
}

/* Leaves in edges[range] the differences of the table between start + step * k and the next such place. */
ALWAYS_INLINE void differences(const float *table, float start, float step, int last, Range range, float *edges) {
    for (int k = range.first; k < range.end + LANES; k += LANES)
        simd_store(edges + k, interpolate(table, start + step * (counting() + (float)k), (float)last));
    for (int k = range.first; k < range.end; k += LANES)
        simd_store(edges + k, simd_load(edges + k + 1) - simd_load(edges + k));
}

ALWAYS_INLINE void add_scaled(float *out, const float *values, float factor, Range range) {
    for (int k = range.first; k < range.end; k += LANES)
        simd_store(out + k, simd_load(out + k) + factor * simd_load(values + k));
}

static void adjoint(const ConeOptics *optics, const ConeView *views, int count, int column, int row, float *sums) {
    const ConeOptics o = *optics;
    float *edges = sums + (size_t)CONE_COLUMNS * o.depth, *table = edges + o.depth + (size_t)2 * CONE_PADDING;
    Sights sights;
    for (const ConeView *view = views; view < views + count; view++) {
        look(&o, view, column, row, false, &sights);
        for (int i = 0; i < CONE_COLUMNS; i++) {
            float step = sights.row_step[i], start = sights.first_row[i] + 0.5F - step / 2;
            Range cells = shadow(&sights, i, o.cells),
                  planes = range_of(-start / step, ((float)o.rows - start) / step, o.planes);
            if (cells.first >= cells.end || planes.first >= planes.end)
                continue;
            for (int k = 0; k <= o.rows; k += LANES)
                simd_store(table + k, (Floats){0});
            for (int cell = cells.first; cell < cells.end; cell++)
                add_scaled(table, view->columns + (size_t)cell * o.stride, overlap(&sights, i, cell),
                           (Range){0, o.rows + 1});
            differences(table, start, step, o.rows, planes, edges);
            add_scaled(sums + (size_t)i * o.depth, edges, 1, planes);
        }
    }
}

static void forward(const ConeOptics *optics, const ConeView *view, int column, int row, const float *running,
                    float *out, float *work) {
    const ConeOptics o = *optics;
    Sights sights;
    look(&o, view, column, row, false, &sights);
    for (int i = 0; i < CONE_COLUMNS; i++) {
        float step = sights.row_step[i], start = sights.first_row[i] + 0.5F - step / 2;
        Range cells = shadow(&sights, i, o.cells), rows = range_of(start, start + step * (float)o.planes, o.rows);
        if (cells.first >= cells.end)
            continue;
        differences(running + (size_t)i * o.depth, -start / step, 1 / step, o.planes, rows, work);
        for (int cell = cells.first; cell < cells.end; cell++)
            add_scaled(out + (size_t)cell * o.stride, work, step * overlap(&sights, i, cell), rows);
    }
}

const ConeKernels THESE_KERNELS(cone_kernels) = {fdk, helix, adjoint, forward};
