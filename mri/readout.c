#include "mri/readout.h"

#include <math.h>
#include <string.h>

#include "mri/kernels.h"
#include "recon/linalg.h"
#include "recon/vectors.h"

enum { MOST_SHAPES = 16, MOST_MATRIX_ENTRIES = 1 << 24 };
static const double SAME_FOV = 0.005;

/* Readouts whose samples do not lie on the grid are transformed by a matrix [matrix[0]][count]. */
struct UnevenReadout {
    struct UnevenReadout *next;
    int space, count, centre;
    Complex matrix[];
};

static const struct UnevenReadout *find_uneven(const ReadoutPlan *plan, const Readout *readout) {
    const struct UnevenReadout *found = plan->uneven;
    while (found &&
           (found->space != readout->space || found->count != readout->count || found->centre != readout->centre))
        found = found->next;
    return found;
}

/* Under the gradient of unit height, from its start. */
static double area(Trapezoid ramps, double time) {
    double rising = fmin(time, ramps.up), falling = CLAMP(time - ramps.up - ramps.flat, 0, ramps.down);
    return rising * rising / (2 * ramps.up) + CLAMP(time - ramps.up, 0, ramps.flat) +
           (falling > 0 ? falling - falling * falling / (2 * ramps.down) : 0);
}

/* Where a fractional sample lies, in steps of the image's encoding space. With ramps, the whole readout spans that. */
static double frequency(const MriScan *scan, const Readout *readout, double sample) {
    Trapezoid ramps = scan->ramps;
    if (!ramps.up || readout->space != scan->space)
        return (sample - readout->centre) * mri_space(scan)->fov[0] / scan->spaces[readout->space].fov[0];
    double start = area(ramps, ramps.delay), end = area(ramps, ramps.delay + readout->count * ramps.dwell);
    return (area(ramps, ramps.delay + (sample + 0.5) * ramps.dwell) - (start + end) / 2) / (end - start) *
           mri_space(scan)->size[0];
}

static bool add_uneven(ReadoutPlan *plan, const Readout *readout, Arena *arena) {
    const MriScan *scan = plan->scan;
    int width = scan->matrix[0], middle = width / 2;
    struct UnevenReadout *uneven = arena_allocate(arena, 1, sizeof *uneven + sizeof(Complex) * width * readout->count);
    if (!uneven)
        return false;
    *uneven = (struct UnevenReadout){plan->uneven, readout->space, readout->count, readout->centre};
    plan->uneven = uneven;
    for (int sample = 0; sample < readout->count; sample++) {
        double k = frequency(scan, readout, sample);
        double share = frequency(scan, readout, sample + 0.5) - frequency(scan, readout, sample - 0.5);
        for (int x = 0; x < width && 2 * fabs(k) <= scan->grid[0]; x++)
            uneven->matrix[(size_t)x * readout->count + sample] =
                (Complex)(share * cexp(2 * M_PI * I * k * (x - middle) / scan->grid[0]));
    }
    return true;
}

size_t readout_work_size(const ReadoutPlan *plan) {
    return (size_t)2 * fft_stride(plan->scan->grid[0]) + fft_stride(plan->longest);
}

static void transform_even(const ReadoutPlan *plan, const Readout *readout, const Complex *samples, float gain,
                           Complex *out, Complex *work) {
    int length = plan->scan->grid[0], width = plan->scan->matrix[0];
    size_t below = CLAMP(readout->centre, 0, length / 2),
           from_centre = CLAMP(readout->count - readout->centre, 0, length - length / 2);
    Complex *profile = work + fft_stride(length);
    vector_copy_scaled((float *)work, (const float *)(samples + readout->centre), gain, 2 * from_centre);
    memset(work + from_centre, 0, (length - from_centre - below) * sizeof *work);
    vector_copy_scaled((float *)(work + length - below), (const float *)(samples + readout->centre - below), gain,
                       2 * below);
    fft_inverse(plan->fft, work, profile);
    int left = MIN(width / 2, length / 2), right = MIN(width - width / 2, length - length / 2);
    if (width > length)
        memset(out, 0, width * sizeof *out);
    memcpy(mempcpy(out + width / 2 - left, profile + length - left, left * sizeof *out), profile, right * sizeof *out);
}

void readout_transform(const ReadoutPlan *plan, const Readout *readout, const Complex *samples, float gain,
                       Complex *out, Complex *work) {
    const struct UnevenReadout *uneven = find_uneven(plan, readout);
    int width = plan->scan->matrix[0];
    gain /= sqrtf((float)mri_space(plan->scan)->size[0]);
    if (readout->reversed) {
        Complex *forwards = work + (size_t)2 * fft_stride(plan->scan->grid[0]);
        for (int i = 0; i < readout->count; i++)
            forwards[i] = samples[readout->count - 1 - i];
        samples = forwards;
    }
    if (uneven) {
        matrix_multiply(width, readout->count, 1, uneven->matrix, samples, out);
        vector_scale((float *)out, gain, 2 * (size_t)width);
    } else {
        transform_even(plan, readout, samples, gain, out, work);
    }
    for (int x = 0; plan->ghost && readout->space == plan->scan->space && x < width; x++)
        out[x] *= readout->reversed ? conjf(plan->ghost[x]) : plan->ghost[x];
}

/* Gradient delays give reversed lines a phase that is linear in x. It is fitted to the product of the mean forward and
 * the mean reversed navigator; with three of them, the drift over time cancels (Ahn and Cho 1987). */
static bool fit_ghost(ReadoutPlan *plan, Readouts readouts, int coils, float gain, Arena *arena) {
    SCRATCH(scratch);
    int width = plan->scan->matrix[0];
    Complex *work = NEW(&scratch, Complex, readout_work_size(plan)), *row = NEW(&scratch, Complex, width);
    Complex *sums = NEW(&scratch, Complex, (size_t)2 * width), *product = NEW(&scratch, Complex, width),
            *ghost = NEW(arena, Complex, width);
    if (scratch.failed || !ghost)
        return false;
    for (size_t coil = 0; coil < (size_t)coils; coil++) {
        memset(sums, 0, sizeof *sums * 2 * width);
        for (const Readout *readout = readouts.items; readout < readouts.items + readouts.count; readout++) {
            float *sum = (float *)(sums + (size_t)readout->reversed * width);
            if (!readout->aside)
                continue;
            readout_transform(plan, readout, (const Complex *)readout->samples + coil * readout->count, gain, row,
                              work);
            vector_add_scaled(sum, sum, 1, (float *)row, 2 * (size_t)width);
        }
        SELECT_KERNELS(mri_kernels)->add_conjugate(product, sums, sums + width, width);
    }
    /* The slope from neighbours cannot wrap; that over longer distances then refines it. */
    double slope = 0;
    for (int lag = 1; lag <= MAX(1, width / 6); lag *= 3) {
        double complex turn = 0;
        for (int x = lag; x < width; x++)
            turn += (double complex)product[x] * conjf(product[x - lag]);
        slope += carg(turn * cexp(-I * slope * lag)) / lag;
    }
    double complex offset = 0;
    for (int x = 0; x < width; x++)
        offset += product[x] * cexp(-I * slope * x);
    for (int x = 0; x < width; x++)
        ghost[x] = (Complex)cexp(0.5 * I * (carg(offset) + slope * x));
    plan->ghost = ghost;
    return true;
}

static bool plan_uneven(ReadoutPlan *plan, Readouts readouts, Arena *arena, Error *error) {
    const MriScan *scan = plan->scan;
    int shapes = 0;
    for (const Readout *readout = readouts.items; readout < readouts.items + readouts.count; readout++) {
        const KSpace *own = &scan->spaces[readout->space], *image = mri_space(scan);
        for (int axis = 1; axis < 3; axis++)
            if (image->size[axis] > 1 && fabs(own->fov[axis] / image->fov[axis] - 1) > 4 * SAME_FOV)
                return FAIL(error, "the calibration scan's field of view along %c is %g mm, and the image's %g",
                            'x' + axis, own->fov[axis], image->fov[axis]);
        bool even = readout->space == scan->space ? !scan->ramps.up : fabs(own->fov[0] / image->fov[0] - 1) < SAME_FOV;
        if (even || find_uneven(plan, readout))
            continue;
        if (++shapes > MOST_SHAPES || (size_t)readout->count * scan->matrix[0] > MOST_MATRIX_ENTRIES)
            return FAIL(error, "the ramp-sampled or calibration readouts are too long, or of too many lengths");
        if (!add_uneven(plan, readout, arena))
            return OUT_OF_MEMORY(error);
    }
    return true;
}

bool readout_plan(const MriScan *scan, Readouts readouts, Arena *arena, ReadoutPlan *plan, Error *error) {
    *plan = (ReadoutPlan){scan, fft_plan(scan->grid[0]), .noise_gain = 1};
    int lines[2] = {0}, navigators[2] = {0}, length = scan->grid[0];
    Band band = {length / 2, length - length / 2 - 1};
    float peak = 1e-30F;
    for (const Readout *readout = readouts.items; readout < readouts.items + readouts.count; readout++) {
        plan->longest = MAX(plan->longest, readout->count);
        peak = fmaxf(peak, readout->peak);
        lines[readout->reversed] += readout->imaging;
        navigators[readout->reversed] += readout->aside;
        if (readout->imaging && !scan->ramps.up)
            band = (Band){MIN(band.below, readout->centre), MIN(band.above, readout->count - 1 - readout->centre)};
    }
    plan->noise_gain = sqrtf((float)MIN(band.below + band.above + 1, plan->longest) / (float)mri_space(scan)->size[0]);
    plan->band = (Band){band.below * scan->matrix[0] / length, band.above * scan->matrix[0] / length};
    if (!(plan->fft || OUT_OF_MEMORY(error)) || !plan_uneven(plan, readouts, arena, error))
        return false;
    if (!lines[0] || !lines[1])
        return true;
    if (navigators[0] && navigators[1])
        return fit_ghost(plan, readouts, readouts.items->channels, 1 / peak, arena) || OUT_OF_MEMORY(error);
    plan->warning = "lines run both ways with no phase-correction readouts (flag 24), so the image may have a ghost";
    return true;
}
