#include "recon/convolution.h"

#include <string.h>

bool convolution_init(Convolution *self, int rows, int columns, int padded_rows, int padded_columns, Arena *arena) {
    *self = (Convolution){rows,
                          columns,
                          padded_rows,
                          padded_columns,
                          fft_plan(padded_rows),
                          fft_plan(padded_columns),
                          NEW(arena, float, (size_t)padded_rows *fft_stride(padded_columns))};
    return self->down && self->across && self->response;
}

void convolution_set(Convolution *self, int row, int column, float response) {
    size_t rows = self->padded_rows, columns = self->padded_columns;
    self->response[(column + columns - columns / 2) % columns * rows + (row + rows - rows / 2) % rows] =
        response / (float)(rows * columns);
}

/* An odd number of cache lines, so that a column does not fall in a few cache sets. */
static size_t stride_of(int length) { return (size_t)fft_stride(length) | FFT_GROUP; }

size_t convolution_work_size(const Convolution *self) {
    return (self->rows + 1) * stride_of(self->padded_columns) + (FFT_GROUP + 1) * stride_of(self->padded_rows);
}

static void filter_columns(const Convolution *self, Complex *spectra, const float *response, Complex *work) {
    size_t rows = self->rows, length = self->padded_rows, pitch = stride_of(self->padded_columns),
           stride = stride_of(self->padded_rows);
    Complex *spectrum = work + FFT_GROUP * stride;
    for (size_t row = 0; row < rows; row++)
        for (size_t k = 0; k < FFT_GROUP; k++)
            work[k * stride + row] = spectra[row * pitch + k];
    for (Complex *column = work; column < spectrum; column += stride, response += length) {
        memset(column + rows, 0, (length - rows) * sizeof *column);
        fft_forward(self->down, column, spectrum);
        for (size_t i = 0; i < length; i++)
            spectrum[i] *= response[i];
        fft_inverse(self->down, spectrum, column);
    }
    for (size_t row = 0; row < rows; row++)
        for (size_t k = 0; k < FFT_GROUP; k++)
            spectra[row * pitch + k] = work[k * stride + row];
}

void convolution_apply(const Convolution *self, Complex *image, Complex *work) {
    size_t rows = self->rows, columns = self->columns, pitch = stride_of(self->padded_columns);
    Complex *line = work + rows * pitch;
    memset(line, 0, pitch * sizeof *line);
    for (size_t row = 0; row < rows; row++)
        fft_forward(self->across, memcpy(line, image + row * columns, columns * sizeof *line), work + row * pitch);
    for (size_t first = 0; first < (size_t)self->padded_columns; first += FFT_GROUP)
        filter_columns(self, work + first, self->response + first * self->padded_rows, line + pitch);
    for (size_t row = 0; row < rows; row++) {
        fft_inverse(self->across, work + row * pitch, line);
        memcpy(image + row * columns, line, columns * sizeof *line);
    }
}
