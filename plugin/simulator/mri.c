#include <math.h>
#include <string.h>

#include "calibration/line_order.h"
#include "plugin/simulator/simulator.h"
#include "recon/arena.h"
#include "recon/vectors.h"

enum { NOISE_READOUTS = 32, PHASE_WAVES = 4 };
static const double COIL_RADIUS = 1.45; /* in half fields of view */

/* The transverse field of long conductors around the object, scaled to a root sum of squares of 1, times a smooth
 * phase. Out: [coils][rows][columns]. */
static void weigh_by_coils(const Volume *volume, const float *image, int coils, Random *random, Complex *out) {
    double turn = random_uniform(random, 0, 1), waves[PHASE_WAVES][3];
    for (int i = 0; i < 3 * PHASE_WAVES; i++)
        waves[i / 3][i % 3] = random_uniform(random, -3, 3);
    size_t size = volume_slice_size(volume);
#pragma omp parallel for
    for (int row = 0; row < volume->rows; row++)
        for (int column = 0; column < volume->columns; column++) {
            double x = 2.0 * column / volume->columns - 1, y = 2.0 * row / volume->rows - 1, phase = 0, energy = 0;
            size_t pixel = (size_t)row * volume->columns + column;
            for (int wave = 0; wave < PHASE_WAVES; wave++)
                phase += 0.5 * sin(waves[wave][0] * x + waves[wave][1] * y + waves[wave][2]);
            for (int coil = 0; coil < coils; coil++) {
                double complex field = 1 / (x + I * y - COIL_RADIUS * cexp(2 * M_PI * I * (coil + turn) / coils));
                out[coil * size + pixel] = (Complex)field;
                energy += creal(field * conj(field));
            }
            Complex value = (Complex)(image[pixel] * cexp(I * phase) / sqrt(energy));
            for (int coil = 0; coil < coils; coil++)
                out[coil * size + pixel] *= value;
        }
}

/* Unitary, in place, and centred on element length / 2. */
static void transform(const Fft *fft, int length, Complex *values, size_t step, Complex *work) {
    Complex *spectrum = work + fft_stride(length);
    for (int i = 0; i < length; i++)
        work[i] = values[(i + length / 2) % length * step];
    fft_forward(fft, work, spectrum);
    for (int i = 0; i < length; i++)
        values[(i + length / 2) % length * step] = spectrum[i] / sqrtf((float)length);
}

static float bright_value(const Volume *volume, float *work) {
    size_t size = volume_slice_size(volume);
    for (size_t i = 0; i < size; i++) /* each slice in turn gives a pixel */
        work[i] = volume_slice(volume, (int)(i % volume->slices))[i];
    return fabsf(vector_quantile(work, size, 0.99));
}

static bool add_noisy(Writer *writer, int slice, int line, float noise, Random random, Complex *readout) {
    Random own = random_split(random_split(random, slice), line); /* so a line is the same at every acceleration */
    random_add_noise(own, noise / sqrtf(2), (float *)readout, (size_t)2 * writer->channels * writer->samples);
    return writer_add(writer, slice, line, 0, readout);
}

bool simulate_mri(Writer *writer, const char *path, MriProtocol protocol, Random random) {
    SCRATCH(scratch);
    const Volume *volume = writer->volume;
    int rows = volume->rows, columns = volume->columns, coils = protocol.coils, *order = NEW(&scratch, int, rows);
    size_t size = volume_slice_size(volume);
    Complex *kspace = NEW(&scratch, Complex, coils * size), *readout = NEW(&scratch, Complex, (size_t)coils * columns);
    Complex *work = NEW(&scratch, Complex, (size_t)2 * fft_stride(MAX(rows, columns)));
    const Fft *along_row = fft_plan(columns), *along_column = fft_plan(rows);
    if (scratch.failed || !along_row || !along_column || !line_order(rows, order))
        return OUT_OF_MEMORY(writer->error);
    float noise = (float)protocol.noise * bright_value(volume, (float *)kspace);
    int lines = CLAMP((int)(rows / protocol.acceleration), 8, rows);
    writer->channels = coils;
    writer->samples = columns;
    bool written = writer_open(writer, path, rows, "<trajectory>cartesian</trajectory>");
    for (int i = 0; written && noise > 0 && i < NOISE_READOUTS; i++) {
        memset(readout, 0, sizeof *readout * coils * columns);
        written = add_noisy(writer, -1, i, noise, random, readout);
    }
    Random fields = random_split(random, UINT32_MAX);
    for (int slice = 0; written && slice < volume->slices; slice++) {
        weigh_by_coils(volume, volume_slice(volume, slice), coils, &fields, kspace);
        for (int coil = 0; coil < coils; coil++) {
            for (size_t row = 0; row < (size_t)rows; row++)
                transform(along_row, columns, kspace + coil * size + row * columns, 1, work);
            for (int column = 0; column < columns; column++)
                transform(along_column, rows, kspace + coil * size + column, columns, work);
        }
        for (int i = 0; written && i < lines; i++) {
            for (size_t coil = 0; coil < (size_t)coils; coil++)
                memcpy(readout + coil * columns, kspace + coil * size + (size_t)order[i] * columns,
                       columns * sizeof *readout);
            written = add_noisy(writer, slice, order[i], noise, random, readout);
        }
    }
    return written;
}
