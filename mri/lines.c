#include "mri/lines.h"

#include <math.h>
#include <omp.h>
#include <string.h>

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
#pragma omp parallel for num_threads(threads)
    for (int coil = 0; coil < lines->coils; coil++) {
        Complex *shifted = work + (size_t)omp_get_thread_num() * 2 * stride, *profile = shifted + stride;
        for (const Readout *readout = readouts.items; readout < readouts.items + readouts.count; readout++) {
            LineCount count = counts[mri_line(scan, readout->step)];
            if (count.slot < 0 || (count.flagged && !is_for(readout, use)))
                continue;
            const Complex *samples = (const Complex *)readout->samples + (size_t)coil * length;
            memcpy(shifted, samples + half, (length - half) * sizeof *shifted);
            memcpy(shifted + length - half, samples, half * sizeof *shifted);
            vector_scale((float *)shifted, gain, 2 * (size_t)length);
            fft_inverse(fft, shifted, profile);
            float *out = (float *)(lines->values + ((size_t)coil * lines->count + count.slot) * lines->samples);
            float weight = 1 / (sqrtf((float)length) * (float)(count.flagged ? count.flagged : count.others));
            size_t left = lines->samples / 2, right = lines->samples - left;
            vector_add_scaled(out, out, weight, (float *)(profile + length - left), 2 * left);
            vector_add_scaled(out + 2 * left, out + 2 * left, weight, (float *)profile, 2 * right);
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

bool lines_combine(const Lines *lines, float *image) {
    SCRATCH(scratch);
    int total = lines->total, stride = fft_stride(total), threads = omp_get_max_threads();
    Complex *work = NEW(&scratch, Complex, (size_t)threads * 2 * stride), *factors = NEW(&scratch, Complex, total);
    int *indices = NEW(&scratch, int, total);
    const Fft *fft = fft_plan(total);
    if (!fft || scratch.failed)
        return false;
    for (int line = 0; line < total; line++) {
        indices[line] = line_fft_index(lines, line);
        factors[line] = line_fft_factor(lines, line);
    }
#pragma omp parallel for num_threads(threads)
    for (int sample = 0; sample < lines->samples; sample++) {
        Complex *spectrum = work + (size_t)omp_get_thread_num() * 2 * stride, *profile = spectrum + stride;
        float *out = image + (size_t)sample * total;
        vector_fill(out, 0, total);
        for (int coil = 0; coil < lines->coils; coil++) {
            for (int line = 0; line < total; line++)
                spectrum[indices[line]] =
                    factors[line] * lines->values[((size_t)coil * total + line) * lines->samples + sample];
            fft_inverse(fft, spectrum, profile);
            for (int i = 0; i < total; i++)
                out[i] += crealf(profile[i] * conjf(profile[i]));
        }
        for (int i = 0; i < total; i++)
            out[i] = sqrtf(out[i] / (float)total);
    }
    return true;
}
