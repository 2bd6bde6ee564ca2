#include "mri/lines.h"

#include <math.h>
#include <omp.h>
#include <stdlib.h>
#include <string.h>

#include "recon/linalg.h"
#include "recon/vectors.h"

/* Lines further from the centre do not serve the coil maps. */
enum { CALIBRATION_REACH = 16, CALIBRATION_REACH_3D = 12 };
static const double ELLIPSE = 0.95; /* of the bands' radius; 3D scans leave out the corners beyond it */

typedef struct {
    int position, readout;
    bool flagged;
} Member;

/* -1 for a readout that has no part in this use. */
static int position_of(const MriScan *scan, const Readout *readout, LineUse use) {
    const KSpace *space = &scan->spaces[readout->space];
    int offsets[3] = {0, readout->step - space->centre[1],
                      scan->grid[2] > 1 ? readout->partition - space->centre[2] : 0};
    int reach = use == LINES_FOR_IMAGE ? FFT_MAX_LENGTH : scan->grid[2] > 1 ? CALIBRATION_REACH_3D : CALIBRATION_REACH;
    for (int axis = 1; axis < 3; axis++) {
        int place = offsets[axis] + scan->grid[axis] / 2;
        if (place < 0 || place >= scan->grid[axis] || offsets[axis] < -reach || offsets[axis] >= reach)
            return -1;
        offsets[axis] = place;
    }
    return readout->aside || (use == LINES_FOR_IMAGE && !readout->imaging) ? -1
                                                                           : offsets[2] * scan->grid[1] + offsets[1];
}

static int by_position(const void *first, const void *second) {
    const Member *a = first, *b = second;
    return a->position != b->position ? a->position - b->position
           : a->flagged != b->flagged ? b->flagged - a->flagged
                                      : a->readout - b->readout;
}

static double reach_of(int offset, Band band) { return offset / (0.5 + MAX(band.below, band.above)); }

static void find_bands(Lines *lines) {
    int centres[3] = {0, lines->total / 2, lines->partitions / 2}, inside = 0, wanted = 0;
    Band *bands = lines->bands;
    for (int i = 0; i < lines->count; i++) {
        int offsets[3] = {0, lines->positions[i] % lines->total - centres[1],
                          lines->positions[i] / lines->total - centres[2]};
        for (int axis = 1; axis < 3; axis++)
            bands[axis] = (Band){MAX(bands[axis].below, -offsets[axis]), MAX(bands[axis].above, offsets[axis])};
    }
    for (int z = -bands[2].below; z <= bands[2].above; z++)
        for (int y = -bands[1].below; y <= bands[1].above; y++)
            if (!y || !z || hypot(reach_of(y, bands[1]), reach_of(z, bands[2])) < ELLIPSE) {
                wanted++;
                inside += lines_find(lines, y + centres[1], z + centres[2]) >= 0;
            }
    lines->has_gaps = inside < wanted;
}

/* Gives the readouts in use, sorted by line; those of line i start at starts[i]. */
static Member *survey(const MriScan *scan, Readouts readouts, LineUse use, Arena *arena, Lines *lines, int **starts) {
    *lines = (Lines){.samples = scan->matrix[0],
                     .total = scan->grid[1],
                     .partitions = scan->grid[2],
                     .positions = NEW(arena, int, readouts.count)};
    Member *members = NEW(arena, Member, readouts.count);
    *starts = NEW(arena, int, readouts.count + 1);
    if (arena->failed)
        return NULL;
    int count = 0, kept = 0;
    for (int i = 0; i < readouts.count; i++) {
        members[count] = (Member){position_of(scan, &readouts.items[i], use), i,
                                  use == LINES_FOR_IMAGE || readouts.items[i].calibration};
        count += members[count].position >= 0;
    }
    qsort(members, count, sizeof *members, by_position);
    for (int i = 0; i < count; i++) {
        if (!kept || members[i].position != members[kept - 1].position) {
            (*starts)[lines->count] = kept;
            lines->positions[lines->count++] = members[i].position;
        } else if (members[i].flagged != members[kept - 1].flagged) {
            continue;
        }
        members[kept++] = members[i];
    }
    (*starts)[lines->count] = kept;
    double variance = 0;
    for (int line = 0; line < lines->count; line++)
        variance += 1.0 / ((*starts)[line + 1] - (*starts)[line]);
    lines->averages = lines->count ? (float)(lines->count / variance) : 1;
    find_bands(lines);
    return members;
}

bool lines_survey(const MriScan *scan, Readouts readouts, LineUse use, Arena *arena, Lines *lines) {
    int *starts;
    return survey(scan, readouts, use, arena, lines, &starts);
}

bool lines_collect(const ReadoutPlan *plan, Readouts readouts, LineUse use, Mixture mixture, Arena *arena,
                   Lines *lines) {
    SCRATCH(scratch);
    int *starts, threads = omp_get_max_threads();
    const Member *members = survey(plan->scan, readouts, use, arena, lines, &starts);
    size_t width = lines->samples, own = readout_work_size(plan), row_size = fft_stride(lines->samples);
    size_t stride = own + row_size + (mixture.matrix ? (size_t)fft_stride(mixture.count * plan->longest) : 0);
    Complex *work = NEW(&scratch, Complex, threads * stride);
    lines->coils = mixture.count;
    lines->bands[0] = plan->band;
    if (!members || !work || !(lines->values = NEW(arena, Complex, (size_t)lines->coils * lines->count * width)))
        return false;
#pragma omp parallel for num_threads(threads) schedule(dynamic, 8)
    for (int line = 0; line < lines->count; line++) {
        Complex *mine = work + omp_get_thread_num() * stride, *row = mine + own, *mixed = row + row_size;
        float gain = mixture.gain / (float)(starts[line + 1] - starts[line]);
        for (int member = starts[line]; member < starts[line + 1]; member++) {
            const Readout *readout = &readouts.items[members[member].readout];
            const Complex *samples = (const Complex *)readout->samples;
            if (mixture.matrix)
                matrix_multiply(mixture.count, readout->channels, readout->count,
                                mixture.matrix + (size_t)mixture.first * readout->channels, samples, mixed);
            samples = mixture.matrix ? mixed : samples + (size_t)mixture.first * readout->count;
            for (size_t coil = 0; coil < (size_t)mixture.count; coil++) {
                Complex *out = lines->values + (coil * lines->count + line) * width;
                readout_transform(plan, readout, samples + coil * readout->count, gain,
                                  member == starts[line] ? out : row, mine);
                if (member > starts[line])
                    vector_add_scaled((float *)out, (float *)out, 1, (float *)row, 2 * width);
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

static float distance_from_centre(const Lines *lines, int line) {
    int y = lines->positions[line] % lines->total - lines->total / 2,
        z = lines->positions[line] / lines->total - lines->partitions / 2;
    return hypotf((float)y, (float)(z * lines->total) / (float)lines->partitions);
}

bool lines_estimate_noise(const Lines *lines, float *noise) {
    SCRATCH(scratch);
    float *energy = NEW(&scratch, float, lines->samples), *distances = NEW(&scratch, float, lines->count);
    if (scratch.failed)
        return false;
    int terms = 0, columns = 0;
    for (int line = 0; line < lines->count; line++)
        distances[line] = distance_from_centre(lines, line);
    float outer = vector_quantile(distances, lines->count, 0.6);
    for (int row = 0; row < lines->coils * lines->count; row++) {
        if (distance_from_centre(lines, row % lines->count) < outer)
            continue;
        const Complex *values = lines->values + (size_t)row * lines->samples;
        for (int i = 0; i < lines->samples; i++)
            energy[i] += crealf(values[i] * conjf(values[i]));
        terms++;
    }
    for (int i = 0; i < lines->samples; i++) /* an image wider than the readout has zeros at its sides */
        if (energy[i] > 0)
            energy[columns++] = energy[i];
    /* The tenth percentile of a mean of so many exponential terms (Wilson and Hilferty 1931). */
    double bias = pow(1 - 1 / (9.0 * terms) - 1.2816 / sqrt(9.0 * terms), 3);
    *noise = columns ? (float)sqrt(vector_quantile(energy, columns, 0.1) / (terms * bias)) : 0;
    return true;
}

bool lines_to_image(const Lines *lines, int coil, Complex *image) {
    const Fft *across = fft_plan(lines->total), *down = fft_plan(lines->partitions);
    size_t plane = (size_t)lines->total * lines->partitions, width = lines->samples;
    const Complex *values = lines->values + (size_t)coil * lines->count * width;
    if (!across || !down)
        return false;
#pragma omp parallel for schedule(dynamic)
    for (size_t first = 0; first < width; first += FFT_GROUP) {
        size_t count = MIN(FFT_GROUP, width - first);
        Complex *planes = image + first * plane;
        if ((size_t)lines->count < plane)
            memset(planes, 0, count * plane * sizeof *planes);
        for (size_t start = 0; start < (size_t)lines->count; start += FFT_GROUP) /* in squares, for the cache */
            for (size_t x = 0; x < count; x++)
                for (size_t line = start; line < MIN(start + FFT_GROUP, (size_t)lines->count); line++)
                    planes[x * plane + lines->positions[line]] = values[line * width + first + x];
        for (size_t x = 0; x < count; x++) {
            fft_axis_alone(across, planes + x * plane, lines->partitions, 1, 1, true);
            fft_axis_alone(down, planes + x * plane, 1, lines->total, lines->total, true);
        }
    }
    return true;
}

static int by_value(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

int lines_find(const Lines *lines, int line, int partition) {
    const int *found =
        line < 0 || line >= lines->total
            ? NULL
            : bsearch(&(int){partition * lines->total + line}, lines->positions, lines->count, sizeof(int), by_value);
    return found ? (int)(found - lines->positions) : -1;
}
