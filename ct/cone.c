/* What the cone-beam methods share, and FDK (Feldkamp, Davis and Kress 1984). */
#include "ct/cone.h"

#include <math.h>
#include <omp.h>
#include <string.h>

#include "recon/vectors.h"

ConeOptics cone_optics(const Cone *cone) {
    const CtGeometry *plane = &cone->plane;
    return (ConeOptics){
        plane->beam == BEAM_FAN_ARC,
        (float)plane->source_to_axis,
        (float)plane->source_to_detector,
        (float)(1 / plane->pitch),
        (float)plane->centre,
        (float)(1 / cone->row_pitch),
        (float)cone->centre_row,
        {(float)(-(plane->columns - 1) / 2.0 * plane->pixel[0]), (float)(-(plane->rows - 1) / 2.0 * plane->pixel[1])},
        {(float)plane->pixel[0], (float)plane->pixel[1]},
        (float)cone->thickness,
        (float)ct_measured_radius(plane),
        plane->cells,
        cone->detector_rows,
        cone->planes,
        round_up(cone->detector_rows + 1, CONE_PADDING),
        round_up(cone->planes + 1, CONE_PADDING)};
}

ConeView cone_view(const Cone *cone, const Readout *readout) {
    return (ConeView){cosf(readout->angle),
                      sinf(readout->angle),
                      (float)(readout->z - cone->first_z),
                      {readout->shift[0], readout->shift[1], readout->shift[2]},
                      NULL};
}

float *cone_cosines(const Cone *cone, Arena *arena) {
    const CtGeometry *plane = &cone->plane;
    float *cosines = NEW(arena, float, (size_t)cone->detector_rows * plane->cells);
    for (int cell = 0; cosines && cell < plane->cells; cell++) {
        double length = plane->source_to_detector / (plane->beam == BEAM_FAN_ARC ? 1 : cos(ct_ray_tilt(plane, cell)));
        for (size_t row = 0; row < (size_t)cone->detector_rows; row++)
            cosines[row * plane->cells + cell] =
                (float)(1 / sqrt(1 + pow(((double)row - cone->centre_row) * cone->row_pitch / length, 2)));
    }
    return cosines;
}

void cone_read_view(const Cone *cone, const Detector *detector, int view, const float *cosines, float *out,
                    float *work) {
    size_t cells = cone->plane.cells;
    int rows = cone->detector_rows;
    double half = cone->thickness * cone->plane.source_to_detector / cone->plane.source_to_axis / cone->row_pitch / 2;
    bool averages = half > 0.75;
    for (int row = 0; row < rows; row++) {
        float *values = (averages ? work : out) + row * cells;
        detector_read(detector, view, row, values);
        for (size_t cell = 0; cell < cells; cell++)
            values[cell] *= cosines[row * cells + cell];
    }
    int reach = (int)fmin(half + 0.5, rows);
    for (int row = 0; averages && row < rows; row++) {
        float *values = out + row * cells, total = 0;
        vector_fill(values, 0, cells);
        for (int other = MAX(0, row - reach); other <= MIN(rows - 1, row + reach); other++) {
            float share = (float)CLAMP(half + 0.5 - fabs((double)other - row), 0, 1);
            vector_add_scaled(values, values, share, work + other * cells, cells);
            total += share;
        }
        vector_scale(values, 1 / total, cells);
    }
}

void cone_transpose(const float *from, size_t rows, size_t columns, size_t from_stride, float *to, size_t to_stride) {
    enum { SIDE = 8 };
    for (size_t first = 0; first < rows; first += SIDE)
        for (size_t column = 0; column < columns; column++)
            for (size_t row = first; row < MIN(first + SIDE, rows); row++)
                to[column * to_stride + row] = from[row * from_stride + column];
}

bool cone_fill_tiles(const Cone *cone, size_t extra,
                     void (*fill)(const void *context, int column, int row, float *sums), const void *context,
                     float *image) {
    SCRATCH(scratch);
    const CtGeometry *plane = &cone->plane;
    size_t depth = cone_optics(cone).depth, size = CONE_COLUMNS * depth + extra,
           pixels = (size_t)plane->rows * plane->columns;
    int threads = omp_get_max_threads();
    float *work = NEW(&scratch, float, threads *size);
    if (!work)
        return false;
#pragma omp parallel for collapse(2) schedule(dynamic) num_threads(threads)
    for (int row = 0; row < plane->rows; row += CONE_TILE)
        for (int column = 0; column < plane->columns; column += CONE_TILE) {
            float *sums = work + omp_get_thread_num() * size;
            int height = MIN(CONE_TILE, plane->rows - row), width = MIN(CONE_TILE, plane->columns - column);
            Span widest = ct_measured_span(plane, 0, CLAMP(plane->rows / 2, row, row + height - 1));
            vector_fill(sums, 0, size);
            if (column < widest.end && column + width > widest.first)
                fill(context, column, row, sums);
            for (size_t line = 0; line < (size_t)height; line++)
                cone_transpose(sums + line * CONE_TILE * depth, width, cone->planes, depth,
                               image + (row + line) * plane->columns + column, pixels);
        }
    return true;
}

typedef struct {
    ConeOptics optics;
    ConeView *views;
    int count;
} Circle;

static void fill_from_circle(const void *context, int column, int row, float *sums) {
    const Circle *circle = context;
    SELECT_KERNELS(cone_kernels)->fdk(&circle->optics, circle->views, circle->count, column, row, sums);
}

bool cone_fdk(const Cone *cone, const Detector *detector, const Coverage *coverage, FbpFilter kind, float *image) {
    SCRATCH(scratch);
    Circle circle = {cone_optics(cone), NEW(&scratch, ConeView, detector->views.count), detector->views.count};
    size_t cells = cone->plane.cells, rows = cone->detector_rows, size = rows * cells, stride = circle.optics.stride;
    int threads = omp_get_max_threads();
    float *stack = NEW(&scratch, float, circle.count *cells *stride), *work = NEW(&scratch, float, 2 * size * threads);
    const float *cosines = cone_cosines(cone, &scratch), *tilts = fbp_tilts(&cone->plane, &scratch);
    ViewFilter filter;
    if (!fbp_filter_init(&filter, &cone->plane, kind, 0, &scratch))
        return false;
#pragma omp parallel for schedule(dynamic) num_threads(threads)
    for (int view = 0; view < circle.count; view++) {
        float *values = work + (size_t)omp_get_thread_num() * 2 * size, *weights = values + size;
        cone_read_view(cone, detector, view, cosines, values, weights);
        for (size_t cell = 0; cell < cells; cell++)
            weights[cell] = detector->redundancy ? detector->redundancy[cell] : 1;
        fbp_weigh(&cone->plane, coverage, tilts, view, detector->angles[view], weights, weights);
        for (size_t i = 0; i < size; i += cells)
            for (size_t cell = 0; cell < cells; cell++)
                values[i + cell] *= weights[cell];
        view_filter_apply_alone(&filter, values, (int)rows, omp_get_thread_num());
        cone_transpose(values, rows, cells, cells, stack + view * cells * stride, stride);
        circle.views[view] = cone_view(cone, &detector->views.items[view]);
        circle.views[view].columns = stack + view * cells * stride;
    }
    return cone_fill_tiles(cone, cone_work_size(&circle.optics, 0), fill_from_circle, &circle, image);
}
