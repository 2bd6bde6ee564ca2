#include "mri/nufft.h"

#include <math.h>
#include <string.h>

#include "recon/vectors.h"

enum { TABLE_STEPS = 512, COMPENSATION_ITERATIONS = 10 };
static const double SHAPE = 8.996;

/* The first of the cells that a place reaches, or -1 where they are not all on the grid. The taps add up to 1. */
static int find_taps(const float *table, float place, int size, float taps[GRID_TAPS]) {
    float fine = 2 * place + (float)size;
    if (!(fine >= 1 && fine < (float)(2 * size - 2)))
        return -1;
    int first = (int)fine - 1;
    for (int tap = 0; tap < GRID_TAPS; tap++) {
        float at = fabsf(fine - (float)(first + tap)) * TABLE_STEPS;
        taps[tap] = table[(int)at] + (at - floorf(at)) * (table[(int)at + 1] - table[(int)at]);
    }
    return first;
}

static float *make_gains(int size, Arena *arena) {
    float *gains = NEW(arena, float, size);
    for (int i = 0, centre = size / 2; gains && i < size; i++)
        gains[i] = (float)(M_SQRT2 * gridding_taper(SHAPE, 0) / gridding_taper(SHAPE, (i - centre) / (2.0 * size)));
    return gains;
}

bool nufft_plan(Nufft *self, int rows, int columns, const float *places, int count, Arena *arena) {
    *self = (Nufft){rows,
                    columns,
                    count,
                    fft_plan(2 * rows),
                    fft_plan(2 * columns),
                    NEW(arena, GridPoint, count),
                    make_gains(rows, arena),
                    make_gains(columns, arena),
                    NEW(arena, float, count)};
    if (!self->down || !self->across || arena->failed)
        return false;
    float table[GRID_TAPS / 2 * TABLE_STEPS + 2] = {0};
    for (int i = 0; i < COUNT(table) - 1; i++)
        table[i] = (float)(gridding_kernel(SHAPE, (double)i / TABLE_STEPS) / gridding_taper(SHAPE, 0));
#pragma omp parallel for
    for (size_t i = 0; i < (size_t)count; i++) {
        GridPoint *point = &self->points[i];
        int row = find_taps(table, places[2 * i], rows, point->down),
            column = find_taps(table, places[2 * i + 1], columns, point->across);
        self->weights[i] = point->gain = (float)(row >= 0 && column >= 0);
        point->cell = point->gain > 0 ? row * 2 * columns + column : 0;
    }
    return true;
}

bool nufft_compensate(Nufft *self) {
    SCRATCH(scratch);
    const MriKernels *kernels = SELECT_KERNELS(mri_kernels);
    Complex *grid = NEW(&scratch, Complex, nufft_work_size(self)), *areas = NEW(&scratch, Complex, self->count);
    Complex *crowding = NEW(&scratch, Complex, self->count);
    if (scratch.failed)
        return false;
    for (int i = 0; i < self->count; i++)
        areas[i] = self->weights[i];
    for (int iteration = 0; iteration < COMPENSATION_ITERATIONS; iteration++) {
        memset(grid, 0, nufft_work_size(self) * sizeof *grid);
        kernels->spread(self->points, self->count, areas, grid, (size_t)2 * self->columns);
        kernels->sample(self->points, self->count, grid, (size_t)2 * self->columns, crowding);
        for (int i = 0; i < self->count; i++)
            areas[i] = crealf(areas[i]) / (crealf(crowding[i]) + 1e-20F);
    }
    for (int i = 0; i < self->count; i++) {
        self->weights[i] = crealf(areas[i]) / 4; /* four fine cells make one */
        self->points[i].gain = sqrtf(self->weights[i]);
    }
    return true;
}

/* The image's first pixel on the fine grid. */
static Complex *corner(const Nufft *self, Complex *grid, size_t row) {
    return grid + row * 2 * self->columns + (self->columns - self->columns / 2);
}

void nufft_forward(const Nufft *self, const Complex *image, Complex *data, Complex *work) {
    size_t rows = self->rows, columns = self->columns;
    memset(work, 0, 4 * rows * columns * sizeof *work);
    for (size_t row = 0; row < rows; row++) {
        Complex *out = corner(self, work, rows - rows / 2 + row);
        for (size_t column = 0; column < columns; column++)
            out[column] = image[row * columns + column] * (self->row_gains[row] * self->column_gains[column]);
    }
    fft_axis_alone(self->down, corner(self, work, 0), 1, columns, 2 * columns, false);
    fft_axis_alone(self->across, work, 2 * rows, 1, 1, false);
    SELECT_KERNELS(mri_kernels)->sample(self->points, self->count, work, 2 * columns, data);
}

void nufft_adjoint(const Nufft *self, const Complex *data, Complex *image, Complex *work) {
    size_t rows = self->rows, columns = self->columns;
    memset(work, 0, 4 * rows * columns * sizeof *work);
    SELECT_KERNELS(mri_kernels)->spread(self->points, self->count, data, work, 2 * columns);
    fft_axis_alone(self->across, work, 2 * rows, 1, 1, true);
    fft_axis_alone(self->down, corner(self, work, 0), 1, columns, 2 * columns, true);
    for (size_t row = 0; row < rows; row++) {
        const Complex *in = corner(self, work, rows - rows / 2 + row);
        for (size_t column = 0; column < columns; column++)
            image[row * columns + column] = in[column] * (self->row_gains[row] * self->column_gains[column]);
    }
}

/* The response is the spectrum of the point-spread function, which spans twice the image. */
bool nufft_toeplitz(const Nufft *self, const float *places, Arena *arena, Convolution *normal) {
    SCRATCH(scratch);
    int rows = 2 * self->rows, columns = 2 * self->columns;
    float *doubled = NEW(&scratch, float, (size_t)2 * self->count);
    Complex *weights = NEW(&scratch, Complex, self->count), *spread = NEW(&scratch, Complex, (size_t)rows * columns),
            *work;
    if (scratch.failed || !convolution_init(normal, self->rows, self->columns, rows, columns, arena))
        return false;
    vector_copy_scaled(doubled, places, 2, (size_t)2 * self->count);
    for (int i = 0; i < self->count; i++)
        weights[i] = self->weights[i];
    Nufft wide;
    if (!nufft_plan(&wide, rows, columns, doubled, self->count, &scratch) ||
        !(work = NEW(&scratch, Complex, nufft_work_size(&wide))))
        return false;
    nufft_adjoint(&wide, weights, spread, work);
    fft_axis(self->across, spread, rows, 1, 1, false);
    fft_axis(self->down, spread, 1, columns, columns, false);
#pragma omp parallel for
    for (int column = 0; column < columns; column++)
        for (int row = 0; row < rows; row++)
            convolution_set(normal, row, column, 4 * crealf(spread[(size_t)row * columns + column]));
    return true;
}
