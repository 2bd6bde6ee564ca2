/* A helix is rebinned to parallel views, filtered, and projected back. Each place of a flying focal spot is a source of
 * its own. */
#include <math.h>
#include <omp.h>
#include <stdlib.h>
#include <string.h>

#include "ct/cone.h"
#include "recon/vectors.h"

enum { MOST_SPOTS = 16, LEAST_DIRECTIONS = 8 };
static const double STILL_MM = 0.01, SAME_SPOT_MM = 0.005, MOST_PITCH = 1.55, LEAST_PITCH = 0.04;

typedef struct {
    double key;
    int view;
} Keyed;

static int by_key(const void *first, const void *second) {
    const Keyed *a = first, *b = second;
    return a->key != b->key ? (a->key > b->key) - (a->key < b->key) : a->view - b->view;
}

/* Along the axis the views follow each other, by less than half a turn each. */
bool helix_find(Readouts views, Arena *arena, Helix *helix) {
    Keyed *order = NEW(arena, Keyed, views.count);
    *helix = (Helix){.turned = NEW(arena, double, views.count)};
    if (arena->failed)
        return false;
    for (int view = 0; view < views.count; view++)
        order[view] = (Keyed){views.items[view].z, view};
    qsort(order, views.count, sizeof *order, by_key);
    if (!views.count || order[views.count - 1].key - order[0].key < STILL_MM)
        return true;
    double angle = views.items[order[0].view].angle, means[2] = {0}, square = 1e-30, product = 0;
    for (const Keyed *next = order; next < order + views.count; next++) {
        helix->turned[next->view] = angle += remainder(views.items[next->view].angle - angle, 2 * M_PI);
        means[0] += angle / views.count;
        means[1] += next->key / views.count;
    }
    for (const Keyed *next = order; next < order + views.count; next++) {
        square += pow(helix->turned[next->view] - means[0], 2);
        product += (helix->turned[next->view] - means[0]) * (next->key - means[1]);
    }
    helix->feed = product != 0 ? product / square : 1e-30;
    helix->start = means[1] - helix->feed * means[0];
    helix->span = fabs(angle - helix->turned[order[0].view]);
    return true;
}

typedef struct {
    const float *shift;
    Keyed *views; /* by angle */
    int count;
    double radius, turn;  /* of the source; how far ahead of the nominal angle it is */
    float *cells, *tilts; /* for each parallel ray */
} Spot;

static int find_spot(Spot *spots, int *count, const Readout *view) {
    for (int i = 0; i < *count; i++)
        if (fabsf(spots[i].shift[0] - view->shift[0]) + fabsf(spots[i].shift[1] - view->shift[1]) +
                fabsf(spots[i].shift[2] - view->shift[2]) <
            SAME_SPOT_MM)
            return i;
    if (*count == MOST_SPOTS)
        return -1;
    spots[*count] = (Spot){.shift = view->shift};
    return (*count)++;
}

double helix_margin(double feed, double fan, double height) { return fabs(feed) * (M_PI + 2 * fan) - 0.3 * height; }

bool helix_check(const Cone *cone, Readouts views, const Helix *helix, const char **warning, Error *error) {
    const CtGeometry *plane = &cone->plane;
    double row = cone->row_pitch * plane->source_to_axis / plane->source_to_detector, low = INFINITY, high = -INFINITY;
    double pitch = 2 * M_PI * fabs(helix->feed) / (row * cone->detector_rows),
           fan = asin(ct_measured_radius(plane) / plane->source_to_axis);
    Spot spots[MOST_SPOTS];
    for (int view = 0, count = 0; view < views.count; view++) {
        if (fabs(helix->start + helix->feed * helix->turned[view] - views.items[view].z) > row / 2)
            return FAIL(error, "the source neither stays in one plane nor moves evenly with the angle; a varying pitch "
                               "is not supported");
        if (find_spot(spots, &count, &views.items[view]) < 0)
            return FAIL(error, "the focal spot of a helix has more than %d places", MOST_SPOTS);
        low = fmin(low, views.items[view].z);
        high = fmax(high, views.items[view].z);
    }
    if (pitch > MOST_PITCH || pitch < LEAST_PITCH)
        return FAIL(error, "the helical pitch is %.3g; it must be from %g to %g, with angles in radians", pitch,
                    LEAST_PITCH, MOST_PITCH);
    if (helix->span < M_PI + 2 * fan)
        return FAIL(error, "the helix spans less than half a turn plus the fan");
    double margin = helix_margin(helix->feed, fan, row * cone->detector_rows);
    if (cone->first_z < low + margin || cone->first_z + (cone->planes - 1) * cone->thickness > high - margin)
        *warning = "the end slices lie too near the ends of the helix to be seen from every direction, and are wrong";
    return true;
}

typedef struct {
    const Cone *cone;
    ConeOptics optics;
    CtGeometry parallel;
    Spot spots[MOST_SPOTS];
    int spot_count;
    Wedges wedges;
    int *spot_of; /* for each parallel view */
    double *directions;
} Rebinning;

static void trace_spot(const Rebinning *self, Spot *spot) {
    const CtGeometry *plane = &self->cone->plane;
    double aside = spot->shift[0], out = spot->shift[2];
    spot->radius = hypot(plane->source_to_axis + out, aside);
    spot->turn = atan2(aside, plane->source_to_axis + out);
    for (int ray = 0; ray < self->parallel.cells; ray++) {
        double tilt = asin(CLAMP(ct_ray_offset(&self->parallel, ray) / spot->radius, -0.9, 0.9)) - spot->turn;
        double along = plane->beam == BEAM_FAN_ARC
                           ? plane->source_to_detector * tilt + aside * cos(tilt) + out * sin(tilt)
                           : aside + (plane->source_to_detector + out) * tan(tilt);
        spot->tilts[ray] = (float)tilt;
        spot->cells[ray] = (float)CLAMP(plane->centre + along / plane->pitch, 0, plane->cells - 1.001);
    }
    qsort(spot->views, spot->count, sizeof *spot->views, by_key);
}

static bool sort_spots(Rebinning *self, Readouts views, const Helix *helix, Arena *arena) {
    for (int view = 0; view < views.count; view++) {
        find_spot(self->spots, &self->spot_count, &views.items[view]);
    }
    for (int i = 0, count = self->spot_count; i < count; i++) {
        Spot *spot = &self->spots[i];
        spot->views = NEW(arena, Keyed, views.count);
        spot->cells = NEW(arena, float, self->parallel.cells);
        spot->tilts = NEW(arena, float, self->parallel.cells);
        if (!spot->views || !spot->cells || !spot->tilts)
            return false;
        for (int view = 0; view < views.count; view++)
            if (find_spot(self->spots, &self->spot_count, &views.items[view]) == i)
                spot->views[spot->count++] = (Keyed){helix->turned[view], view};
        trace_spot(self, spot);
    }
    return true;
}

/* Every direction that a spot has all the rays of, and that comes near the planes. */
static bool list_directions(Rebinning *self, int views, const Helix *helix, Arena *arena) {
    const Cone *cone = self->cone;
    Wedges *wedges = &self->wedges;
    int groups = wedges->groups =
            (int)fmax(LEAST_DIRECTIONS, round(M_PI * (views - 1) / helix->span / self->spot_count)),
        count = 0;
    size_t most = (size_t)self->spot_count * groups * ((size_t)(helix->span / M_PI) + 2);
    ConeView *list = NEW(arena, ConeView, most);
    int *starts = NEW(arena, int, groups + 1);
    self->spot_of = NEW(arena, int, most);
    self->directions = NEW(arena, double, most);
    double height = fmax(cone->centre_row + 1, cone->detector_rows - cone->centre_row) * cone->row_pitch;
    double reach = 2 * height * cone->plane.source_to_axis / cone->plane.source_to_detector + fabs(helix->feed);
    for (int group = 0; group < groups && !arena->failed; group++) {
        for (const Spot *spot = self->spots; spot < self->spots + self->spot_count && spot->views && spot->tilts;
             spot++) {
            double offset = M_PI * group / groups, first = spot->views[0].key - spot->tilts[0];
            double last = spot->views[spot->count - 1].key - spot->tilts[self->parallel.cells - 1];
            for (long half_turn = lround(ceil((first - offset) / M_PI)); offset + M_PI * (double)half_turn <= last;
                 half_turn++) {
                double angle = offset + M_PI * (double)half_turn,
                       z = helix->start + helix->feed * (angle - spot->turn) - cone->first_z;
                if (z < -reach || z > cone->planes * cone->thickness + reach)
                    continue;
                self->spot_of[count] = (int)(spot - self->spots);
                self->directions[count] = angle;
                list[count++] = (ConeView){(float)cos(angle),
                                           (float)sin(angle),
                                           (float)z,
                                           {0, spot->shift[1], (float)(spot->radius - cone->plane.source_to_axis)},
                                           NULL};
            }
        }
        starts[group + 1] = count;
        wedges->largest_group = MAX(wedges->largest_group, count - starts[group]);
    }
    wedges->views = list;
    wedges->starts = starts;
    return !arena->failed;
}

/* out[rays][rows], from fans[views][cells][rows]. */
static void rebin(const Rebinning *self, const float *fans, int index, float *out) {
    const Spot *spot = &self->spots[self->spot_of[index]];
    size_t rows = self->cone->detector_rows, cells = self->cone->plane.cells;
    const Keyed *view = spot->views, *last = view + spot->count - 2;
    for (int ray = 0; ray < self->parallel.cells; ray++, out += rows) {
        double angle = self->directions[index] + spot->tilts[ray];
        for (ptrdiff_t leap = ray ? 1 : 1 << 20; leap; leap /= 2)
            while (leap <= last - view && view[leap].key <= angle)
                view += leap;
        size_t cell = (size_t)spot->cells[ray];
        float later = (float)CLAMP((angle - view[0].key) / (view[1].key - view[0].key + 1e-12), 0, 1),
              right = spot->cells[ray] - (float)cell;
        const float *a = fans + (view[0].view * cells + cell) * rows, *b = fans + (view[1].view * cells + cell) * rows;
        for (size_t row = 0; row < rows; row++)
            out[row] = (1 - later) * (a[row] + right * (a[rows + row] - a[row])) +
                       later * (b[row] + right * (b[rows + row] - b[row]));
    }
}

static bool filter_wedges(Rebinning *self, const Detector *detector, FbpFilter kind, Arena *arena) {
    SCRATCH(scratch);
    size_t rows = self->cone->detector_rows, cells = self->cone->plane.cells, rays = self->parallel.cells,
           size = rows * MAX(cells, rays);
    int count = self->wedges.starts[self->wedges.groups], threads = omp_get_max_threads();
    self->optics.stride = (int)rows; /* only whole columns are read, so they need no padding */
    float *fans = NEW(&scratch, float, detector->views.count *cells *rows),
          *work = NEW(&scratch, float, 2 * size * threads);
    float *stack = NEW(arena, float, count *rays *rows);
    const float *cosines = cone_cosines(self->cone, &scratch);
    ViewFilter filter;
    if (!fbp_filter_init(&filter, &self->parallel, kind, 0, &scratch) || !stack)
        return false;
    vector_scale(filter.response, (float)(M_PI / self->wedges.groups), filter.length);
#pragma omp parallel num_threads(threads)
    {
        float *values = work + (size_t)omp_get_thread_num() * 2 * size;
#pragma omp for schedule(dynamic, 16)
        for (int view = 0; view < detector->views.count; view++) {
            cone_read_view(self->cone, detector, view, cosines, values, values + size);
            cone_transpose(values, rows, cells, cells, fans + view * cells * rows, rows);
        }
#pragma omp for schedule(dynamic, 16)
        for (int index = 0; index < count; index++) {
            rebin(self, fans, index, values + size);
            cone_transpose(values + size, rays, rows, rows, values, rays);
            view_filter_apply_alone(&filter, values, (int)rows, omp_get_thread_num());
            cone_transpose(values, rows, rays, rays, stack + index * rays * rows, rows);
            ((ConeView *)self->wedges.views)[index].columns = stack + index * rays * rows;
        }
    }
    return true;
}

static void fill_from_helix(const void *context, int column, int row, float *sums) {
    const Rebinning *self = context;
    SELECT_KERNELS(cone_kernels)->helix(&self->optics, &self->wedges, column, row, sums);
}

bool helix_reconstruct(const Cone *cone, const Detector *detector, const Helix *helix, FbpFilter filter, float *image) {
    SCRATCH(scratch);
    double pitch = ct_pitch_at_axis(&cone->plane);
    int half = (int)(ct_measured_radius(&cone->plane) / pitch) + 1;
    Rebinning self = {cone,
                      cone_optics(cone),
                      {BEAM_PARALLEL, 2 * half + 1, pitch, .centre = half},
                      .wedges = {(float)helix->feed, (float)(1 / pitch), (float)half, .cells = 2 * half + 1}};
    return sort_spots(&self, detector->views, helix, &scratch) &&
           list_directions(&self, detector->views.count, helix, &scratch) &&
           filter_wedges(&self, detector, filter, &scratch) &&
           cone_fill_tiles(cone, cone_work_size(&self.optics, self.wedges.largest_group), fill_from_helix, &self,
                           image);
}
