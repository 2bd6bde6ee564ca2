#include "ct/fourier.h"

#include <math.h>
#include <omp.h>
#include <string.h>

#include "ct/fourier_kernels.h"
#include "ct/kernels.h"
#include "recon/vectors.h"

enum { FEWEST_VIEWS = 128, LARGEST_DIRECT_IMAGE = 256 * 256 };
enum { PAIRS_AT_ONCE = 24, MARGIN = GRID_TAPS / 2, BAND_CELLS = 32 };
static const double OVERSAMPLING = 1.5, SHAPE = 7.89;
static const double COARSEST_PIXEL = 1.5; /* over the pitch: the grid grows with its square */

typedef struct {
    const Fft *fft;
    int size, length, extent; /* of the image; of its FFT; and of the grid's cells, which may wrap around that */
    float *gains;             /* [size]: undo the kernel's taper */
} Axis;

typedef struct {
    const CtGeometry *geometry;
    const FbpSlice *slices;
    int count, views;
    Axis axes[2];
    FourierGrid grid;
    const Fft *view_fft;
    FourierRay *rays;
    Complex *spectra, *work; /* [PAIRS_AT_ONCE][depth][spectrum_size]; [threads][CT_STACK + 1][work_size] */
    size_t work_size;
} Fourier;

bool ct_may_use_fourier(const CtGeometry *geometry) {
    return geometry->beam == BEAM_PARALLEL && geometry->columns * geometry->rows > LARGEST_DIRECT_IMAGE;
}

CtFbp *ct_choose_fbp(const CtGeometry *stated, int views) {
    bool gains = views >= FEWEST_VIEWS && fmax(stated->pixel[0], stated->pixel[1]) <= COARSEST_PIXEL * stated->pitch;
    return gains && ct_may_use_fourier(stated) ? ct_fourier_fbp : ct_fbp;
}

/* 4, 5 or 6 times a power of two, which FFTW does fastest. */
static int fast_length(double least) {
    int unit = 2;
    while (6 * unit < least)
        unit *= 2;
    return unit * MAX(4, (int)ceil(least / unit));
}

/* An odd number of cache lines, so that rows do not compete for the same sets. */
static size_t spaced(size_t length) { return fft_stride((int)length) | FFT_GROUP; }

static double nyquist_in_cells(const Fourier *self, int axis) {
    return self->axes[axis].length * self->geometry->pixel[axis] / (2 * self->geometry->pitch);
}

static bool plan_axis(Fourier *self, int index, Arena *arena) {
    Axis *axis = &self->axes[index];
    axis->size = ct_axis_length(self->geometry, index);
    axis->length = fast_length(OVERSAMPLING * axis->size);
    int reach = (int)nyquist_in_cells(self, index) + MARGIN + 1, centre = index ? reach : MARGIN;
    self->grid.centre[index] = (float)centre;
    axis->extent = centre + reach + 1;
    axis->gains = NEW(arena, float, axis->size);
    for (int i = 0, middle = axis->size / 2; axis->gains && i < axis->size; i++)
        axis->gains[i] = (float)(1 / gridding_taper(SHAPE, (double)(i - middle) / axis->length));
    return (axis->fft = fft_plan(axis->length)) && axis->gains;
}

/* FBP's filters, with the blur of its linear interpolation. Zero and Nyquist have no twin in the other half plane. */
static bool plan_responses(Fourier *self, FbpFilter kind, Arena *arena) {
    FourierGrid *grid = &self->grid;
    float *responses = NULL;
    for (int slice = 0; slice < self->count; slice++) {
        ViewFilter filter;
        if (!fbp_filter_init(&filter, self->geometry, kind, self->slices[slice].sharpening - 2, arena) ||
            !(responses = slice ? responses : NEW(arena, float, (size_t)(filter.length + 2) * CT_STACK)))
            return false;
        for (size_t i = 0, last = filter.length / 2; i <= last; i++)
            vector_fill(responses + 2 * (i * CT_STACK + slice),
                        filter.response[i] / (float)(filter.length * (i && i < last ? 2 : 4)),
                        (size_t)2 * (CT_STACK - slice));
        self->view_fft = filter.fft;
        grid->length = filter.length;
    }
    grid->responses = responses;
    return true;
}

static bool plan_rays(Fourier *self, const float *angles, Arena *arena) {
    const CtGeometry *geometry = self->geometry;
    Coverage coverage;
    if (!(self->rays = NEW(arena, FourierRay, self->views + 1)) ||
        !coverage_find(BEAM_PARALLEL, angles, self->views, arena, &coverage))
        return false;
    for (int view = 0; view < self->views; view++) {
        double angle = angles[view], along[2] = {cos(angle), sin(angle)}, middle = geometry->centre;
        FourierRay *ray = &self->rays[view];
        ray->side = along[0] < 0 ? -1 : 1;
        for (int axis = 0; axis < 2; axis++) {
            ray->step[axis] = (float)(ray->side * along[axis] * nyquist_in_cells(self, axis) * 2 / self->grid.length);
            middle += self->axes[axis].size % 2 ? 0 : along[axis] * geometry->pixel[axis] / (2 * geometry->pitch);
        }
        ray->turn = (float)(2 * M_PI * middle / self->grid.length); /* to where pixel size / 2 falls on the detector */
        ray->weight = coverage.shares[view];
    }
    return true;
}

static bool plan(Fourier *self, const float *angles, FbpFilter kind, Arena *arena) {
    FourierGrid *grid = &self->grid;
    grid->depth = self->count > 1 ? CT_STACK : 1;
    if (!plan_axis(self, 0, arena) || !plan_axis(self, 1, arena) || !plan_responses(self, kind, arena) ||
        !plan_rays(self, angles, arena))
        return false;
    for (int step = 0; step <= TAP_STEPS; step++)
        for (int tap = 0; tap < GRID_TAPS; tap++)
            grid->taps[step][tap] = (float)gridding_kernel(SHAPE, (double)step / TAP_STEPS + 1 - tap);
    grid->spectrum_size = spaced(grid->length);
    grid->line_size = spaced(MAX(self->axes[1].extent, fft_stride(self->axes[1].size)) * grid->depth);
    grid->cells = NEW(arena, Complex, self->axes[0].extent * grid->line_size);
    self->spectra = NEW(arena, Complex, PAIRS_AT_ONCE * grid->depth * grid->spectrum_size);
    self->work_size = spaced(MAX(grid->length, MAX(self->axes[0].length, self->axes[1].length)));
    self->work = NEW(arena, Complex, (size_t)omp_get_max_threads() * (CT_STACK + 1) * self->work_size);
    return !arena->failed;
}

static void transform_pair(const Fourier *self, int view, Complex *restrict work, Complex *spectra) {
    size_t cells = self->geometry->cells;
    memset(work + cells, 0, (self->grid.length - cells) * sizeof *work);
    for (int slice = 0; slice < self->count; slice++) {
        const float *first = self->slices[slice].sinogram + view * cells,
                    *second = view + 1 < self->views ? first + cells : first;
        for (size_t cell = 0; cell < cells; cell++)
            work[cell] = __builtin_complex(first[cell], second[cell]);
        fft_forward(self->view_fft, work, spectra + slice * self->grid.spectrum_size);
    }
}

/* Threads take bands of frequencies, every other one at a time. Those share no cell, so the sums keep their order. */
static void grid_views(const Fourier *self, Complex *work) {
    const FourierKernels *kernels = SELECT_KERNELS(fourier_kernels);
    const FourierGrid *grid = &self->grid;
    size_t pair_size = grid->depth * grid->spectrum_size;
    int frequencies = grid->length / 2 + 1,
        band = (int)ceil(
            fmin(frequencies, BAND_CELLS * frequencies / fmin(nyquist_in_cells(self, 0), nyquist_in_cells(self, 1))));
    for (int view = 0; view < self->views; view += 2 * PAIRS_AT_ONCE) {
        int pairs = MIN(PAIRS_AT_ONCE, (self->views - view + 1) / 2);
#pragma omp for
        for (int pair = 0; pair < pairs; pair++)
            transform_pair(self, view + 2 * pair, work, self->spectra + pair * pair_size);
        for (int odd = 0; odd < 2; odd++) {
#pragma omp for
            for (int first = odd * band; first < frequencies; first += 2 * band)
                for (size_t pair = 0; pair < (size_t)pairs; pair++)
                    kernels->spread(grid, self->rays + view + 2 * pair, self->spectra + pair * pair_size, first,
                                    MIN(first + band, frequencies));
        }
    }
}

static int wrap(int index, int length) { return (index % length + length) % length; }

/* Along y and in place, to [slice][row]. */
static void transform_line(const Fourier *self, Complex *line, Complex *work) {
    const Axis *axis = &self->axes[1];
    size_t depth = self->grid.depth, middle = axis->size / 2;
    Complex *image = work + CT_STACK * self->work_size;
    for (int slice = 0; slice < self->count; slice++) {
        Complex *spectrum = work + slice * self->work_size;
        memset(spectrum, 0, axis->length * sizeof *work);
        for (int first = 0, run; first < axis->extent; first += run) {
            int place = wrap(first - (int)self->grid.centre[1], axis->length);
            run = MIN(axis->extent - first, axis->length - place);
            for (int i = 0; i < run; i++)
                spectrum[place + i] += line[(first + i) * depth + slice];
        }
    }
    for (size_t slice = 0; slice < (size_t)self->count; slice++) {
        fft_inverse(axis->fft, work + slice * self->work_size, image);
        Complex *rows = line + slice * fft_stride(axis->size);
        memcpy(rows, image + axis->length - middle, middle * sizeof *line);
        memcpy(rows + middle, image, (fft_stride(axis->size) - middle) * sizeof *line);
    }
}

/* Along x, for FFT_GROUP rows. Their spectra are Hermitian, so two go through one FFT. */
static void transform_rows(const Fourier *self, size_t slice, int first, Complex *work) {
    const Axis *axis = &self->axes[0];
    const Complex *line = self->grid.cells + slice * fft_stride(self->axes[1].size) + first;
    Complex *image = work + CT_STACK * self->work_size;
    for (size_t pair = 0; pair < FFT_GROUP / 2; pair++)
        memset(work + pair * self->work_size, 0, axis->length * sizeof *work);
    for (int i = 0, place = wrap(-MARGIN, axis->length); i < axis->extent; i++, line += self->grid.line_size) {
        __builtin_prefetch(line + (i + 16 < axis->extent ? 16 * self->grid.line_size : 0));
        for (size_t pair = 0; pair < FFT_GROUP / 2; pair++) {
            Complex *spectrum = work + pair * self->work_size, a = line[2 * pair], b = line[2 * pair + 1];
            spectrum[place] += __builtin_complex(crealf(a) - cimagf(b), crealf(b) + cimagf(a));
            spectrum[place ? axis->length - place : 0] +=
                __builtin_complex(crealf(a) + cimagf(b), crealf(b) - cimagf(a));
        }
        place = place + 1 < axis->length ? place + 1 : 0;
    }
    for (int row = first; row < MIN(first + FFT_GROUP, self->geometry->rows); row++) {
        if (row % 2 == 0)
            fft_inverse(axis->fft, work + (row - first) / 2 * self->work_size, image);
        const float *parts = (const float *)image + row % 2;
        float *pixels = self->slices[slice].image + (size_t)row * axis->size, gain = self->axes[1].gains[row];
        size_t middle = axis->size / 2;
        for (size_t i = 0; i < middle; i++)
            pixels[i] = parts[2 * (axis->length - middle + i)] * gain * axis->gains[i];
        for (size_t i = middle; i < (size_t)axis->size; i++)
            pixels[i] = parts[2 * (i - middle)] * gain * axis->gains[i];
        ct_clear_unmeasured(self->geometry, row, pixels);
    }
}

bool ct_fourier_fbp(const CtGeometry *geometry, const float *angles, int views, FbpFilter kind, const FbpSlice *slices,
                    int count) {
    SCRATCH(scratch);
    Fourier self = {geometry, slices, count, .views = views};
    if (!plan(&self, angles, kind, &scratch))
        return false;
#pragma omp parallel
    {
        Complex *work = self.work + (size_t)omp_get_thread_num() * (CT_STACK + 1) * self.work_size;
        grid_views(&self, work);
#pragma omp for
        for (int line = 0; line < self.axes[0].extent; line++)
            transform_line(&self, self.grid.cells + line * self.grid.line_size, work);
#pragma omp for collapse(2)
        for (int slice = 0; slice < count; slice++)
            for (int row = 0; row < geometry->rows; row += FFT_GROUP)
                transform_rows(&self, slice, row, work);
    }
    return true;
}
