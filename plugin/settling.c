/* scan_finish: what only all the readouts together show. */
#include <math.h>
#include <stdlib.h>

#include "plugin/lending.h"
#include "plugin/placement.h"
#include "recon/vectors.h"

enum { OFF_CENTRE_LINES = 4, AXIS_PROBES = 5 };
static const double SURE_AXIS = 0.2; /* the mismatch of opposite rays */

static int by_place(const void *first, const void *second) {
    const Readout *a = first, *b = second;
    if (a->angle != b->angle || a->z != b->z)
        return (a->z != b->z ? a->z > b->z : a->angle > b->angle) ? 1 : -1;
    int differences[] = {a->step - b->step, a->partition - b->partition, a->aside - b->aside, b->imaging - a->imaging,
                         a->space - b->space};
    for (int i = 0; i < COUNT(differences); i++)
        if (differences[i])
            return differences[i];
    return (*a->samples > *b->samples) - (*a->samples < *b->samples);
}

/* A reference scan may hold body-coil readouts beside the array's. */
static void keep_one_channel_count(Scan *scan, Slice *slice) {
    int most = 0, kept = 0;
    for (int i = 0; i < slice->count; i++)
        most = MAX(most, slice->readouts[i].imaging || !slice->has_imaging ? slice->readouts[i].channels : 0);
    for (int i = 0; i < slice->count; i++)
        if (slice->readouts[i].channels == most)
            slice->readouts[kept++] = slice->readouts[i];
        else if (slice->readouts[i].imaging)
            warnings_add(&scan->warnings, "readouts with %d channels were left out of an image with %d",
                         slice->readouts[i].channels, most);
    slice->count = kept;
}

/* Sums then run in one order, however the readouts arrived. An embedded calibration line is image data too. */
static void order_readouts(Scan *scan, Slice *slice) {
    keep_one_channel_count(scan, slice);
    if (!slice->count)
        return;
    qsort(slice->readouts, slice->count, sizeof *slice->readouts, by_place);
    bool separate = scan_is_ct(scan) || scan->header.encoding.separate_calibration || !slice->has_imaging;
    for (const Readout *now = slice->readouts + 1; now < slice->readouts + slice->count; now++)
        separate |= now->step == now[-1].step && now->partition == now[-1].partition && now[-1].imaging &&
                    now->calibration && !now->imaging;
    for (Readout *readout = slice->readouts; readout < slice->readouts + slice->count && !separate; readout++)
        readout->imaging |= readout->calibration && readout->space == scan_mri(scan)->space;
}

/* Where the stated centre would put lines outside the matrix, it cannot be right. */
static void settle_centre(Scan *scan, int axis) {
    MriScan *mri = &scan->header.encoding.mri;
    KSpace *space = &mri->spaces[mri->space];
    Extent steps = scan->steps[axis];
    int size = space->size[axis], *centre = &space->centre[axis], stated = *centre;
    int lowest = steps.high - (size - size / 2) + 1, highest = steps.low + size / 2; /* centres that hold them all */
    if (lowest > highest) {
        *centre = CLAMP(*centre, highest, lowest);
        warnings_add(&scan->warnings,
                     "kspace_encode_step_%d runs from %d to %d, beyond the %d of encodedSpace; lines outside "
                     "reconSpace's resolution were left out",
                     axis, steps.low, steps.high, size);
    } else if (*centre < lowest || *centre > highest ||
               (size > 1 && !stated && steps.high > 1 && steps.low == 0 && size / 2 <= steps.high)) {
        *centre =
            CLAMP(abs(stated - CLAMP(stated, lowest, highest)) <= 2 && stated ? stated : size / 2, lowest, highest);
    }
    if (*centre != stated && size > 1)
        warnings_add(
            &scan->warnings,
            "the centre of kspace_encoding_step_%d is %d by the header, which does not fit the data; %d was taken",
            axis, stated, *centre);
    int first = *centre - size / 2, last = first + size - 1;
    bool stands = *centre == stated || scan->corrections.centre_line >= 0;
    space->low[axis] = stands ? CLAMP(MIN(space->low[axis], steps.low), first, *centre) : first;
    space->high[axis] = stands ? CLAMP(MAX(space->high[axis], steps.high), *centre, last) : last;
}

static const Readout *strongest_readout(const Slice *slice) {
    const Readout *strongest = NULL;
    for (const Readout *readout = slice->readouts; readout < slice->readouts + slice->count; readout++)
        strongest = readout->imaging && (!strongest || readout->peak > strongest->peak) ? readout : strongest;
    return strongest;
}

static void check_centre(Scan *scan, const Slice *slice) {
    const Readout *strongest = strongest_readout(slice);
    int centre = mri_space(scan_mri(scan))->centre[1];
    bool off = strongest && abs(strongest->step - centre) >= OFF_CENTRE_LINES && scan->corrections.centre_line < 0;
    for (const Readout *readout = slice->readouts; off && readout < slice->readouts + slice->count; readout++)
        off = !readout->imaging || abs(readout->step - centre) > 1 || 2 * readout->peak < strongest->peak;
    if (off)
        warnings_add(&scan->warnings,
                     "the centre of k-space is line %d by the header, but the signal peaks at line %d; if the header "
                     "is wrong, give --centre-line %d",
                     centre, strongest->step, strongest->step);
}

/* The coils' values at the echo's peak. One combination serves all images, so differences of phase are true. */
static bool choose_phase_reference(Scan *scan, const Slice *slice) {
    const Readout *readout = strongest_readout(slice);
    Complex *reference = NEW(&scan->arena, Complex, MAX_COILS);
    if (!(scan->phase_reference = reference))
        return false;
    const Complex *peak = NULL;
    for (int i = 0; readout && i < readout->channels * readout->count; i++) {
        const Complex *sample = (const Complex *)readout->samples + i;
        peak = !peak || fabsf(crealf(*sample)) + fabsf(cimagf(*sample)) > fabsf(crealf(*peak)) + fabsf(cimagf(*peak))
                   ? sample
                   : peak;
    }
    for (size_t coil = 0; coil < MAX_COILS; coil++) {
        const Complex *samples = peak && coil < (size_t)readout->channels ? (const Complex *)readout->samples : NULL;
        reference[coil] =
            samples
                ? (Complex)((double complex)samples[coil * readout->count + (peak - samples) % readout->count] / *peak)
                : 1;
    }
    return true;
}

static bool settle_kspace(Scan *scan, Error *error) {
    Encoding *encoding = &scan->header.encoding;
    MriScan *mri = &encoding->mri;
    mri->coils = scan->channels;
    if (encoding->is_gridded)
        return mri->trajectory_unit ||
               FAIL(error, "the trajectory reaches %g, which is the edge of this k-space in no known unit",
                    scan->farthest);
    if (scan->steps[2].low == scan->steps[2].high && mri_space(mri)->size[2] > 1) {
        warnings_add(&scan->warnings,
                     "encodedSpace/matrixSize/z is %d, but the data have one partition and were taken as 2D",
                     mri_space(mri)->size[2]);
        encoding->planes = mri->spaces[mri->space].size[2] = mri->grid[2] = mri->matrix[2] = 1;
    }
    settle_centre(scan, 1);
    settle_centre(scan, 2);
    return true;
}

static bool settle_coils(Scan *scan, Error *error) {
    MriScan *mri = &scan->header.encoding.mri;
    const Slice *middle = &scan->slices[scan->slice_count / 2];
    if (!scan->header.encoding.is_gridded)
        check_centre(scan, middle);
    if (!choose_phase_reference(scan, middle) ||
        (scan->noise.count &&
         !noise_whiten(&scan->noise, scan->dwell, scan->header.noise_bandwidth, mri, &scan->arena)))
        return OUT_OF_MEMORY(error);
    if (scan->noise.count && !mri->whitener)
        warnings_add(
            &scan->warnings,
            "the noise scan is too short, is zero or has other channels, so the noise was estimated from the data");
    if (!scan->noise.count && *scan->header.noise_id)
        warnings_add(
            &scan->warnings,
            "the noise scan that the header depends on was not given, so the noise was estimated from the data");
    return true;
}

/* From the surest of a few slices, since some may hold only air. */
static bool find_axis(Scan *scan, Error *error) {
    CtScan *ct = &scan->header.encoding.ct;
    double least = INFINITY, found = 0;
    if (scan->is_part)
        return FAIL(error, "the rotation axis is not known yet");
    for (int probe = 0, probes = MIN(AXIS_PROBES, scan->slice_count); probe < probes; probe++) {
        double centre = 0, mismatch;
        if (!ct_locate_axis(ct, scan_readouts(scan, scan->slice_count * (2 * probe + 1) / (2 * probes)), &centre,
                            &mismatch, error))
            return false;
        found = mismatch < least ? centre : found;
        least = fmin(least, mismatch);
    }
    if (least > SURE_AXIS)
        return FAIL(
            error,
            "the file does not say where the rotation axis is, and the views do not show it; give --axis-column");
    ct->geometry.centre = found;
    return ct_geometry_check(&ct->geometry, error);
}

static void drop_lenders(Scan *scan) {
    int kept = 0;
    for (int i = 0; i < scan->slice_count; i++)
        if (scan->slices[i].has_imaging && !scan->slices[i].only_lends)
            scan->slices[kept++] = scan->slices[i];
    scan->slice_count = kept;
}

static void check_count(Scan *scan) {
    int frames = 1, stated = scan->header.encoding.stated_slices;
    for (int i = 0; i < scan->slice_count; i++) {
        frames += i && !placement_same_frame(&scan->slices[i], &scan->slices[i - 1]);
        if (!scan->slices[i].count)
            warnings_add(&scan->warnings, "some slices hold only zeros, and are black");
    }
    if (scan->slice_count / frames < stated)
        warnings_add(&scan->warnings, "the header states %d slices, but the data hold %d", stated,
                     scan->slice_count / frames);
}

bool scan_finish(Scan *scan, Error *error) {
    bool imaging = false;
    for (int i = 0; i < scan->slice_count; i++)
        imaging |= scan->slices[i].has_imaging && !scan->slices[i].only_lends;
    if (!imaging)
        return FAIL(error, scan->slice_count ? "the scan has calibration readouts but no imaging readouts"
                                             : "the scan has no imaging readouts");
    if (!scan->has_signal)
        return FAIL(error, "all samples are zero");
    if (!scan_is_ct(scan) && !settle_kspace(scan, error))
        return false;
    for (int i = 0; i < scan->slice_count; i++)
        order_readouts(scan, &scan->slices[i]);
    placement_sort_by_counters(scan);
    if (!lending_share(scan, error))
        return false;
    drop_lenders(scan);
    if (!placement_arrange(scan, error))
        return false;
    check_count(scan);
    return !scan_is_ct(scan) ? settle_coils(scan, error) : !scan_ct(scan)->lacks_centre || find_axis(scan, error);
}
