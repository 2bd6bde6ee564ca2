#include "mri/lines.h"

#include <math.h>
#include <omp.h>
#include <string.h>

#include "mri/kernels.h"
#include "recon/linalg.h"
#include "recon/vectors.h"

enum { CALIBRATION_REACH = 16 }; /* lines further from the centre do not serve the coil maps */

static bool is_for(const Readout *readout, LineUse use) {
    return use == LINES_FOR_MAPS ? readout->calibration : readout->imaging;
}

typedef struct {
    int flagged, others, slot;
} LineCount;

static void find_positions(const MriScan *scan, Readouts readouts, LineUse use, LineCount *counts, Lines *lines) {
    for (const Readout *readout = readouts.items; readout < readouts.items + readouts.count; readout++) {
        LineCount *count = &counts[mri_line(scan, readout->step)];
        count->flagged += is_for(readout, use);
        count->others += !is_for(readout, use) && use == LINES_FOR_MAPS;
    }
    double variance = 0;
    for (int line = 0; line < lines->total; line++) {
        int distance = line - lines->total / 2,
            used = counts[line].flagged ? counts[line].flagged : counts[line].others;
        bool near = distance >= -CALIBRATION_REACH && distance < CALIBRATION_REACH;
        counts[line].slot = used && (near || use == LINES_FOR_IMAGE) ? lines->count : -1;
        if (counts[line].slot >= 0) {
            lines->positions[lines->count++] = line;
            variance += 1.0 / used;
        }
    }
    lines->averages = lines->count ? (float)(lines->count / variance) : 1;
}

bool lines_collect(const MriScan *scan, Readouts readouts, LineUse use, float gain, Arena *arena, Lines *lines) {
    SCRATCH(scratch);
    int length = scan->encoded[0], half = length / 2, stride = fft_stride(length), threads = omp_get_max_threads();
    *lines = (Lines){.coils = scan->coils, .samples = scan->matrix[0], .total = scan->encoded[1]};
    lines->positions = NEW(arena, int, lines->total);
    LineCount *counts = NEW(&scratch, LineCount, lines->total);
    Complex *work = NEW(&scratch, Complex, (size_t)threads * 2 * stride);
    const Fft *fft = fft_plan(length);
    if (!fft || scratch.failed || arena->failed)
        return false;
    find_positions(scan, readouts, use, counts, lines);
    if (!(lines->values = NEW(arena, Complex, (size_t)lines->coils * lines->count * lines->samples)))
        return false;
#pragma omp parallel for num_threads(threads) schedule(dynamic)
    for (int coil = 0; coil < lines->coils; coil++) {
        Complex *shifted = work + (size_t)omp_get_thread_num() * 2 * stride, *profile = shifted + stride;
        for (const Readout *readout = readouts.items; readout < readouts.items + readouts.count; readout++) {
            LineCount count = counts[mri_line(scan, readout->step)];
            if (count.slot < 0 || (count.flagged && !is_for(readout, use)))
                continue;
            const Complex *samples = (const Complex *)readout->samples + (size_t)coil * length;
            vector_copy_scaled((float *)shifted, (const float *)(samples + half), gain, 2 * (size_t)(length - half));
            vector_copy_scaled((float *)(shifted + length - half), (const float *)samples, gain, 2 * (size_t)half);
            fft_inverse(fft, shifted, profile);
            float *out = (float *)(lines->values + ((size_t)coil * lines->count + count.slot) * lines->samples);
            float weight = 1 / (sqrtf((float)length) * (float)(count.flagged ? count.flagged : count.others));
            size_t left = lines->samples / 2, right = lines->samples - left;
            if (count.flagged + count.others == 1) { /* reading a fresh page before writing it would fault twice */
                vector_copy_scaled(out, (float *)(profile + length - left), weight, 2 * left);
                vector_copy_scaled(out + 2 * left, (float *)profile, weight, 2 * right);
            } else {
                vector_add_scaled(out, out, weight, (float *)(profile + length - left), 2 * left);
                vector_add_scaled(out + 2 * left, out + 2 * left, weight, (float *)profile, 2 * right);
            }
        }
    }
    return true;
}

bool lines_mix(Lines *lines, const Complex *matrix, int coils, Arena *arena) {
    int length = lines->count * lines->samples;
    Complex *mixed = NEW(arena, Complex, (size_t)coils * length);
    if (mixed && length)
        matrix_multiply(coils, lines->coils, length, matrix, lines->values, mixed);
    lines->values = mixed;
    lines->coils = coils;
    return mixed;
}

bool lines_estimate_noise(const Lines *lines, float *noise) {
    SCRATCH(scratch);
    float *energy = NEW(&scratch, float, lines->samples), *distances = NEW(&scratch, float, lines->count);
    if (scratch.failed)
        return false;
    int centre = lines->total / 2, terms = 0;
    for (int line = 0; line < lines->count; line++)
        distances[line] = fabsf((float)(lines->positions[line] - centre));
    float outer = vector_quantile(distances, lines->count, 0.6);
    for (int row = 0; row < lines->coils * lines->count; row++) {
        if (fabsf((float)(lines->positions[row % lines->count] - centre)) < outer)
            continue;
        const Complex *values = lines->values + (size_t)row * lines->samples;
        for (int i = 0; i < lines->samples; i++)
            energy[i] += crealf(values[i] * conjf(values[i]));
        terms++;
    }
    /* The tenth percentile of a mean of so many exponential terms (Wilson and Hilferty 1931). */
    double bias = pow(1 - 1 / (9.0 * terms) - 1.2816 / sqrt(9.0 * terms), 3);
    *noise = (float)sqrt(vector_quantile(energy, lines->samples, 0.1) / (terms * bias));
    return true;
}

/* A cache line of samples at a time. Where k-space is centred changes only the phase. */
bool lines_combine(const Lines *lines, float *image) {
    enum { GROUP = 8 };
    SCRATCH(scratch);
    int total = lines->total, stride = fft_stride(total) + GROUP, threads = omp_get_max_threads(), half = total / 2;
    Complex *work = NEW(&scratch, Complex, (size_t)threads * (GROUP + 1) * stride);
    const Fft *fft = fft_plan(total);
    const MriKernels *kernels = SELECT_KERNELS(mri_kernels);
    if (!fft || !work)
        return false;
#pragma omp parallel for num_threads(threads) schedule(dynamic)
    for (int first = 0; first < lines->samples; first += GROUP) {
        Complex *spectra = work + (size_t)omp_get_thread_num() * (GROUP + 1) * stride,
                *profile = spectra + (size_t)GROUP * stride;
        size_t count = MIN(GROUP, lines->samples - first);
        float *out = image + (size_t)first * total;
        vector_fill(out, 0, count * total);
        for (size_t coil = 0; coil < (size_t)lines->coils; coil++) {
            for (int line = 0; line < total; line++)
                for (size_t i = 0; i < GROUP; i++)
                    spectra[i * stride + line] = lines->values[(coil * total + line) * lines->samples + first + i];
            for (size_t i = 0; i < count; i++) {
                fft_inverse(fft, spectra + i * stride, profile);
                kernels->add_power(out + i * total, profile + total - half, half);
                kernels->add_power(out + i * total + half, profile, total - half);
            }
        }
        for (size_t i = 0; i < count * total; i++)
            out[i] = sqrtf(out[i] / (float)total);
    }
    return true;
}
