#include "ct/detector.h"

#include <math.h>
#include <string.h>

#include "ct/stripes.h"
#include "recon/vectors.h"

const char *const RINGS_NAMES[4] = {"auto", "remove", "keep", NULL};

enum { STRIPE_VIEWS = 192, EDGE_CELLS = 6, FLATS_FOR_GAIN = 4, WIDEST = 4000 };
static const float DEAD_SHARE = 0.05F;  /* of the row's median flat field */
static const float MOST_INTEGRAL = 14;  /* about a millionth of the flat field */
static const double OFFSET_RATIO = 1.2; /* of the detector's longer side to its shorter */

static void read_real(const Detector *self, int view, int row, float *restrict out) {
    size_t cells = self->real_cells, first = row * cells;
    const float *samples = self->views.items[view].samples + first;
    memcpy(out, samples, cells * sizeof *out);
    for (size_t cell = 0; self->log_flat && cell < cells; cell++) {
        float flat = self->log_flat[first + cell], counted = samples[cell] - self->dark[first + cell];
        float most = flat > 0 ? fminf(flat + (float)M_LN2, MOST_INTEGRAL) : MOST_INTEGRAL; /* half a photon */
        out[cell] = counted > 0 ? fminf(flat - logf(counted), MOST_INTEGRAL) : most;
    }
    if (self->stripes) {
        vector_add_scaled(out, out, -1, self->stripes + first, cells);
        stripes_mend(self->is_dead + first, (int)cells, out);
    }
}

/* A cylinder of attenuation mu has chords whose square is a parabola. This is the one through the edge's value and
 * slope. */
typedef struct {
    double square, slope, bend;
} Cylinder;

static Cylinder fit_cylinder(const Detector *self, const float *edge, ptrdiff_t inwards) {
    int count = MIN(MAX(EDGE_CELLS, self->real_cells / 40), self->real_cells / 2);
    double mean = 0, moment = 0, middle = (count - 1) / 2.0, spread = count * (count * count - 1.0) / 12;
    for (int i = 0; i < count; i++) {
        double square = edge[i * inwards] > 0 ? edge[i * inwards] * edge[i * inwards] : 0;
        mean += square / count;
        moment += square * (middle - i) / spread;
    }
    double bend = pow(2 * self->mu * ct_pitch_at_axis(&self->geometry), 2), slope = fmin(moment, 0) - 2 * bend * middle;
    return (Cylinder){fmax(0, mean + moment * middle), slope, bend};
}

static double cylinder_length(Cylinder c) {
    return (c.slope + sqrt(c.slope * c.slope + 4 * c.bend * c.square)) / (2 * c.bend);
}

/* A cylinder too long for the columns is bent down to end in them. */
static void extend(const Detector *self, float *edge, ptrdiff_t inwards, int count) {
    Cylinder c = fit_cylinder(self, edge, inwards);
    c.bend = count ? fmax(c.bend, (c.square + c.slope * count) / ((double)count * count)) : c.bend;
    for (int i = 1; i <= count; i++)
        edge[-i * inwards] = (float)sqrt(fmax(0, c.square + c.slope * i - c.bend * i * i));
}

void detector_read(const Detector *self, int view, int row, float *out) {
    int first = self->first_real, last = first + self->real_cells - 1, after = self->geometry.cells - 1 - last;
    read_real(self, view, row, out + first);
    if (first)
        extend(self, out + first, 1, first);
    if (after)
        extend(self, out + last, -1, after);
}

float *detector_sinogram(const Detector *self, int row, Arena *arena) {
    float *sinogram = NEW(arena, float, (size_t)self->views.count * self->geometry.cells);
    for (int view = 0; sinogram && view < self->views.count; view++)
        detector_read(self, view, row, sinogram + (size_t)view * self->geometry.cells);
    return sinogram;
}

double detector_variance(const Detector *self, int row, int cell, double integral) {
    if (!detector_is_real(self, cell))
        return pow(self->redundancy && self->redundancy[cell] == 0 ? 100 : 0.3 * integral + 0.1, 2);
    size_t pixel = (size_t)row * self->real_cells + cell - self->first_real;
    CtNoise noise = self->noise;
    noise.per_photon *= self->noise_gain ? self->noise_gain[pixel] : 1;
    return ct_noise_variance(noise, integral) * (self->is_dead && self->is_dead[pixel] ? 4 : 1);
}

/* Sums the flat or the dark fields, and their squares; gives how many there are. */
static int sum_fields(Readouts readouts, bool dark, size_t pixels, double *sums, double *squares) {
    int count = 0;
    for (const Readout *field = readouts.items; field < readouts.items + readouts.count; field++) {
        if (field->imaging || field->aside != dark)
            continue;
        count++;
        for (size_t i = 0; i < pixels; i++) {
            sums[i] += field->samples[i];
            squares[i] += (double)field->samples[i] * field->samples[i];
        }
    }
    return count;
}

/* Several flat fields also show how many counts a photon makes. */
static bool read_fields(Detector *self, const CtScan *scan, Readouts readouts, Arena *arena, Error *error) {
    SCRATCH(scratch);
    size_t cells = self->real_cells, pixels = self->rows * cells;
    double *darks = NEW(&scratch, double, pixels), *flats = NEW(&scratch, double, pixels),
           *squares = NEW(&scratch, double, 2 * pixels);
    float *net = self->noise_gain = NEW(arena, float, pixels), *work = NEW(&scratch, float, pixels);
    self->dark = NEW(arena, float, pixels);
    self->log_flat = NEW(arena, float, pixels);
    if (scratch.failed || arena->failed)
        return OUT_OF_MEMORY(error);
    int dark_count = sum_fields(readouts, true, pixels, darks, squares + pixels),
        count = sum_fields(readouts, false, pixels, flats, squares);
    if (!count && scan->photons <= 0)
        return FAIL(error, "photon counts need flat fields, or photons_per_ray");
    for (size_t i = 0; i < pixels; i++) {
        self->dark[i] = (float)(darks[i] / MAX(dark_count, 1));
        net[i] = (float)(count ? flats[i] / count - self->dark[i] : scan->photons);
    }
    float typical = vector_quantile(memcpy(work, net, pixels * sizeof *work), pixels, 0.5);
    if (!(typical > 0))
        return FAIL(error, "the flat fields are no brighter than the dark fields");
    for (size_t row = 0; row < (size_t)self->rows; row++) {
        float least =
            DEAD_SHARE *
            fmaxf(vector_quantile(memcpy(work, net + row * cells, cells * sizeof *work), cells, 0.5), 1e-3F * typical);
        for (size_t i = row * cells; i < (row + 1) * cells; i++) {
            self->is_dead[i] = net[i] < least;
            net[i] = fmaxf(net[i], least);
            self->log_flat[i] = logf(net[i]);
        }
    }
    for (size_t i = 0; i < pixels; i++) {
        work[i] = count > 1 ? (float)((squares[i] - flats[i] * flats[i] / count) / (count - 1)) / net[i] : 0;
        net[i] = typical / net[i];
    }
    double median_bias = pow(1 - 2 / (9.0 * (count - 1)), 3);
    if (count >= FLATS_FOR_GAIN && scan->photons <= 0)
        self->noise.per_photon = fmax(0, vector_quantile(work, pixels, 0.5) / median_bias / typical);
    return true;
}

static bool find_stripes(Detector *self, bool all, Arena *arena) {
    int cells = self->real_cells, views = MIN(self->views.count, STRIPE_VIEWS);
    float *stripes = NEW(arena, float, (size_t)self->rows *cells);
    bool done = stripes;
#pragma omp parallel for reduction(&& : done) if (self->rows > 1)
    for (int row = 0; row < (all && stripes ? self->rows : 0); row++) {
        SCRATCH(scratch);
        float *sinogram = NEW(&scratch, float, (size_t)views *cells);
        for (int view = 0; sinogram && view < views; view++)
            read_real(self, (int)((size_t)view * self->views.count / views), row, sinogram + (size_t)view * cells);
        done = sinogram &&
               stripes_find(sinogram, views, cells, self->geometry.centre, self->is_dead + (size_t)row * cells,
                            stripes + (size_t)row * cells) &&
               done;
    }
    self->stripes = stripes;
    return done;
}

bool detector_open(Detector *self, const CtScan *scan, Readouts readouts, Rings rings, Arena *arena, Error *error) {
    SCRATCH(scratch);
    Readout *views = NEW(arena, Readout, readouts.count);
    *self = (Detector){{views, 0},
                       NEW(arena, float, readouts.count),
                       readouts.items->channels,
                       scan->geometry.cells,
                       .noise = {0, scan->photons > 0 ? 1 / scan->photons : 0},
                       .geometry = scan->geometry};
    bool removes = rings == RINGS_REMOVE || (rings == RINGS_AUTO && scan->has_counts);
    self->is_dead = removes || scan->has_counts ? NEW(arena, bool, (size_t)self->rows * self->real_cells) : NULL;
    if (arena->failed)
        return OUT_OF_MEMORY(error);
    for (const Readout *readout = readouts.items; readout < readouts.items + readouts.count; readout++)
        if (readout->imaging) {
            self->angles[self->views.count] = readout->angle;
            views[self->views.count++] = *readout;
        }
    if (scan->has_counts && !read_fields(self, scan, readouts, arena, error))
        return false;
    float *middle =
        !self->is_dead || find_stripes(self, removes, arena) ? detector_sinogram(self, self->rows / 2, &scratch) : NULL;
    if (!middle ||
        (!self->noise.per_photon && !ct_estimate_noise(middle, self->views.count, self->real_cells, &self->noise)))
        return OUT_OF_MEMORY(error);
    double width = self->real_cells * ct_pitch_at_axis(&scan->geometry);
    self->mu = scan->mu_water > 0
                   ? scan->mu_water
                   : fmax(vector_max(middle, (size_t)self->views.count * self->real_cells), 1e-6) / (1.2 * width);
    return true;
}

/* Columns from the centre to the furthest that the projectors and the largest grid allow. */
static double furthest_column(const CtGeometry *geometry) {
    double by_grid = WIDEST / 2.0 * fmin(geometry->pixel[0], geometry->pixel[1]) / ct_pitch_at_axis(geometry),
           tilt = CT_MAX_TILT_DEGREES * M_PI / 180;
    return geometry->beam == BEAM_PARALLEL ? by_grid
                                           : fmin(by_grid, (geometry->beam == BEAM_FAN_ARC ? tilt : tan(tilt)) *
                                                                   geometry->source_to_detector / geometry->pitch -
                                                               1);
}

/* In a whole turn, the longer side of an offset detector sees what the shorter one misses (Wang 2002). */
static bool weigh_offset(Detector *self, double overlap, int towards_longer, Arena *arena) {
    if (!(self->redundancy = NEW(arena, float, self->geometry.cells)))
        return false;
    for (int cell = 0; cell < self->geometry.cells; cell++)
        self->redundancy[cell] =
            (float)(1 + sin(M_PI / 2 * CLAMP(towards_longer * (cell - self->geometry.centre) / overlap, -1, 1)));
    return true;
}

static int probed_row(const Detector *self, int probe) { return self->rows * (2 * probe + 1) / 6; }

bool detector_widen(Detector *self, const Coverage *coverage, Arena *arena) {
    CtGeometry *geometry = &self->geometry;
    int cells = self->real_cells, probes = self->rows > 1 ? 3 : 1;
    double sides[2] = {geometry->centre + 0.5, cells - 0.5 - geometry->centre}, added[2] = {0};
    for (int probe = 0; probe < probes; probe++) {
        SCRATCH(scratch);
        const float *sinogram = detector_sinogram(self, probed_row(self, probe), &scratch);
        if (!sinogram)
            return false;
        ct_find_overhang(sinogram, self->views.count, cells, self->noise, self->is_cut);
        for (const float *view = sinogram; view < sinogram + (size_t)self->views.count * cells; view += cells)
            for (int end = 0; end < 2 && (self->is_cut[0] || self->is_cut[1]); end++)
                added[end] = fmax(added[end],
                                  cylinder_length(fit_cylinder(self, view + (size_t)end * (cells - 1), end ? -1 : 1)));
    }
    int shorter = sides[1] < sides[0], longer = !shorter;
    bool offset = self->is_cut[shorter] && sides[longer] > OFFSET_RATIO * sides[shorter] && coverage->is_whole_turn;
    self->is_cut[shorter] &= !offset;
    double seen = sides[offset ? longer : shorter], reach = seen;
    for (int end = 0; end < 2; end++)
        reach = self->is_cut[end] ? fmax(reach, sides[end] + fmin(added[end] + 4, cells)) : reach;
    reach = fmax(seen, fmin(reach, furthest_column(geometry)));
    self->seen_radius = ct_ray_offset(geometry, geometry->centre + seen);
    self->first_real = (int)fmax(0, ceil(reach - sides[0] - 1e-6));
    geometry->cells += self->first_real + (int)fmax(0, ceil(reach - sides[1] - 1e-6));
    geometry->centre += self->first_real;
    for (int probe = 0; probe < probes; probe++) {
        SCRATCH(scratch);
        float *sinogram = detector_sinogram(self, probed_row(self, probe), &scratch);
        if (!sinogram)
            return false;
        self->object_radius =
            fmax(self->object_radius, ct_object_radius(geometry, sinogram, self->views.count, self->noise));
    }
    return !offset || weigh_offset(self, sides[shorter], longer ? 1 : -1, arena);
}
