/* Rows of an MRI scan. */
#include <math.h>
#include <stdlib.h>

#include "mri/kernels.h"
#include "plugin/filing.h"
#include "recon/vectors.h"

static const double LEAST_REACH = 0.6, MOST_REACH = 1.3; /* of a trajectory, over the edge of k-space */

static int kept_samples(const ISMRMRD_AcquisitionHeader *head) {
    return head->number_of_samples - head->discard_pre - head->discard_post;
}

static bool copy_samples(Scan *scan, const Acquisition *row, Readout *readout, Error *error) {
    const ISMRMRD_AcquisitionHeader *head = &row->head;
    const MriKernels *kernels = SELECT_KERNELS(mri_kernels);
    size_t floats = 2 * (size_t)readout->count;
    float *samples = filing_room(scan, readout->channels * floats, error);
    readout->samples = samples;
    for (size_t channel = 0; samples && channel < head->active_channels; channel++) {
        float peak = kernels->copy(samples + channel * floats,
                                   row->data + 2 * (channel * head->number_of_samples + head->discard_pre), floats);
        if (!isfinite(peak))
            return FAIL(error, NOT_FINITE);
        readout->peak = MAX(readout->peak, peak);
    }
    return samples;
}

/* Where the echo is. Home-made files leave center_sample at 0; an echo that is too short then lacks its start. */
static int find_echo(const ISMRMRD_AcquisitionHeader *head, int size, int room) {
    int count = kept_samples(head), stated = head->center_sample - head->discard_pre;
    if (head->center_sample && abs(stated - count / 2) > 1 && head->flags & FLAG(IS_REVERSE))
        stated = count - stated;
    int centre = !head->center_sample ? (count < size && 2 * count > size ? count - (size - size / 2) : count / 2)
                 : abs(stated - count / 2) > 1 ? stated
                                               : count / 2;
    /* Shifting k-space changes only the phase, where cutting it would lose samples. */
    return count <= room && centre >= 0 && centre < count ? CLAMP(centre, count - (room - room / 2), room / 2) : centre;
}

/* Converters add or remove readout oversampling without telling the header. */
static void reconcile_readout(Scan *scan, const ISMRMRD_AcquisitionHeader *head) {
    MriScan *mri = &scan->header.encoding.mri;
    KSpace *space = &mri->spaces[mri->space];
    int count = kept_samples(head), size = space->size[0];
    bool symmetric = !head->center_sample || abs(head->center_sample - head->discard_pre - count / 2) <= 1;
    double factor = count == 2 * size && mri->grid[0] <= MAX_MATRIX                                    ? 2
                    : 2 * count == size && mri->grid[0] >= 2 * mri->matrix[0] && mri->grid[0] % 2 == 0 ? 0.5
                                                                                                       : 1;
    if (mri->ramps.up) {
        mri->ramps.dwell = mri->ramps.dwell ? mri->ramps.dwell : head->sample_time_us;
        mri->ramps.delay += head->discard_pre * mri->ramps.dwell;
    } else if (symmetric && factor != 1) {
        space->size[0] = count;
        space->fov[0] *= factor;
        mri->grid[0] = (int)(mri->grid[0] * factor);
        warnings_add(&scan->warnings,
                     "readouts have %d samples and encodedSpace/matrixSize/x is %d, so they were taken to be %s", count,
                     size, factor > 1 ? "oversampled twice more" : "without their oversampling");
    } else if (count > size) {
        warnings_add(&scan->warnings,
                     "readouts have %d samples and encodedSpace/matrixSize/x is %d; the field of view was trusted",
                     count, size);
    }
}

/* The image is in the encoding space of the first imaging readout. */
static bool adopt_space(Scan *scan, const ISMRMRD_AcquisitionHeader *head, Error *error) {
    Header *header = &scan->header;
    if (head->encoding_space_ref && header->encodings[head->encoding_space_ref]->grid.modality == MODALITY_MRI) {
        header->encoding = *header->encodings[head->encoding_space_ref];
        if (scan->slice_count && header->encoding.is_gridded != header->encodings[0]->is_gridded)
            return FAIL(error, "Cartesian and non-Cartesian encoding spaces cannot serve one image");
        if (!encoding_correct(&header->encoding, scan->corrections, error))
            return false;
    }
    scan->dwell = head->sample_time_us;
    if (!header->encoding.is_gridded)
        reconcile_readout(scan, head);
    const Trapezoid *ramps = &scan_mri(scan)->ramps;
    return !ramps->up ||
           (ramps->dwell > 0 &&
            ramps->delay + kept_samples(head) * ramps->dwell <= 1.02 * (ramps->up + ramps->flat + ramps->down) &&
            ramps->delay < ramps->up + ramps->flat) ||
           FAIL(error, "the EPI readout does not fit its gradient: check dwellTime, acqDelayTime, flatTopTime and the "
                       "ramp times");
}

static bool place_line(Scan *scan, const ISMRMRD_AcquisitionHeader *head, Readout *readout, Error *error) {
    const MriScan *mri = scan_mri(scan);
    const KSpace *space = &mri->spaces[readout->space];
    readout->reversed = head->flags & FLAG(IS_REVERSE);
    readout->centre = find_echo(head, space->size[0], readout->space == mri->space ? mri->grid[0] : 0);
    if (readout->centre < 0 || readout->centre >= readout->count)
        return FAIL(error, "center_sample is %d, outside the readout's %d samples", head->center_sample,
                    readout->count);
    int steps[3] = {0, readout->step, readout->partition};
    for (int axis = 1; readout->imaging && axis < 3; axis++) {
        Extent *extent = &scan->steps[axis];
        int place = steps[axis] - space->centre[axis] + space->size[axis] / 2;
        bool is_new = steps[axis] < extent->low || steps[axis] > extent->high;
        scan->revision += is_new && (axis == 2 || place < 0 || place >= space->size[axis]);
        *extent = (Extent){MIN(extent->low, steps[axis]), MAX(extent->high, steps[axis])};
        if (extent->high - extent->low >= space->size[axis] + space->size[axis] / 4)
            return FAIL(error,
                        "kspace_encode_step_%d runs from %d to %d, far beyond the %d of encodedSpace/matrixSize/%c",
                        axis, extent->low, extent->high, space->size[axis], 'x' + axis);
    }
    return true;
}

static bool has_trajectory(const Acquisition *row) {
    return row->head.number_of_samples && row->trajectory_floats % row->head.number_of_samples == 0 &&
           row->trajectory_floats / row->head.number_of_samples >= 2;
}

float filing_trajectory_angle(const Acquisition *row) {
    if (!has_trajectory(row) || kept_samples(&row->head) < 1)
        return 0;
    size_t dimensions = row->trajectory_floats / row->head.number_of_samples;
    const float *first = row->trajectory + dimensions * row->head.discard_pre,
                *last = first + dimensions * (kept_samples(&row->head) - 1);
    return atan2f(last[1] - first[1], last[0] - first[0]);
}

/* ISMRMRD leaves the unit open. Of those in use, this is the one that takes the trajectory to the edge of k-space; or
 * 0. */
static double find_unit(const Scan *scan) {
    const KSpace *space = mri_space(scan_mri(scan));
    double pixel = scan_grid(scan)->pixel[0], encoded = space->fov[0] / space->size[0], best = 0, nearest = INFINITY;
    encoded = encoded > pixel / 2.2 && encoded < 2.2 * pixel ? encoded : pixel; /* some headers count samples there */
    const double CYCLES_A_MM[] = {
        1 / encoded,       0.5 / encoded, 0.5 / M_PI / encoded, 1 / (pixel * scan_grid(scan)->columns),
        1 / space->fov[0], 1e-3,          0.5e-3 / M_PI,        1,
        0.5 / M_PI};
    for (int i = 0; i < COUNT(CYCLES_A_MM); i++) {
        double reach = 2 * encoded * scan->farthest * CYCLES_A_MM[i], distance = fabs(log(reach));
        if (reach > LEAST_REACH && reach < MOST_REACH && distance < nearest - 0.01) {
            nearest = distance;
            best = CYCLES_A_MM[i] * pixel;
        }
    }
    return best;
}

/* In a 2D scan a third value is a density weight, or zero. The weights are found anew. */
static bool copy_trajectory(Scan *scan, const Acquisition *row, Readout *readout, Error *error) {
    if (!has_trajectory(row))
        return FAIL(error, "the trajectory is %s, but the readout does not carry two coordinates for each sample",
                    scan->header.encoding.trajectory);
    size_t dimensions = row->trajectory_floats / row->head.number_of_samples;
    float *places = filing_room(scan, (size_t)2 * readout->count, error), farthest = scan->farthest;
    const float *given = row->trajectory + dimensions * row->head.discard_pre;
    readout->trajectory = places;
    for (int i = 0; places && i < readout->count; i++, given += dimensions) {
        if (!(fabsf(given[0]) + fabsf(given[1]) < 1e9F))
            return FAIL(error, "its trajectory holds NaN or infinity");
        if (dimensions > 2 && given[2] < -1e-4F * (fabsf(given[0]) + fabsf(given[1])) - 1e-6F)
            return FAIL(error, "its trajectory leaves the plane; 3D non-Cartesian scans are not supported");
        farthest = MAX(farthest, MAX(fabsf(given[0]), fabsf(given[1])));
        places[(size_t)2 * i] = given[0];
        places[(size_t)2 * i + 1] = given[1];
    }
    if (farthest > scan->farthest) {
        scan->farthest = farthest;
        double unit = find_unit(scan), *known = &scan->header.encoding.mri.trajectory_unit;
        scan->revision += unit != *known;
        *known = unit;
    }
    return places;
}

bool filing_mri(Scan *scan, const Acquisition *row, Error *error) {
    const ISMRMRD_AcquisitionHeader *head = &row->head;
    const Header *header = &scan->header;
    Readout readout = scan_locate(scan, row);
    readout.count = kept_samples(head);
    readout.channels = head->active_channels;
    if (readout.count < 1 || readout.channels < 1 || readout.channels > MAX_COILS)
        return FAIL(error, "it has %d samples and %d channels; 1 to %d channels are supported", readout.count,
                    readout.channels, MAX_COILS);
    if (head->flags & FLAG(IS_NOISE_MEASUREMENT)) {
        scan->revision++;
        return copy_samples(scan, row, &readout, error) &&
               (noise_add(&scan->noise, &scan->arena, readout, head->sample_time_us) || OUT_OF_MEMORY(error));
    }
    bool both = head->flags & FLAG(IS_PARALLEL_CALIBRATION_AND_IMAGING),
         calibration = head->flags & FLAG(IS_PARALLEL_CALIBRATION);
    readout.aside = head->flags & FLAG(IS_PHASECORR_DATA);
    readout.imaging = !readout.aside && (both || !calibration);
    readout.calibration = !readout.aside && (both || calibration);
    readout.space = head->encoding_space_ref;
    if (readout.space >= MAX_SPACES || !header->encodings[readout.space] ||
        header->encodings[readout.space]->grid.modality != MODALITY_MRI)
        return FAIL(error, "the header has no usable encoding space %d (encoding_space_ref)", readout.space);
    if (readout.imaging && !scan->channels && !adopt_space(scan, head, error))
        return false;
    if (readout.space != scan_mri(scan)->space && scan->channels &&
        (readout.imaging || header->encodings[readout.space]->is_gridded != header->encoding.is_gridded)) {
        warnings_add(&scan->warnings, "readouts in encoding space %d cannot serve the image, and were left out",
                     readout.space);
        return true;
    }
    scan->revision += readout.imaging && readout.channels > scan->channels && scan->channels;
    scan->channels = readout.imaging ? MAX(scan->channels, readout.channels) : scan->channels;
    return (header->encoding.is_gridded ? copy_trajectory(scan, row, &readout, error)
                                        : place_line(scan, head, &readout, error)) &&
           copy_samples(scan, row, &readout, error) && filing_put(scan, head, head->idx.slice, readout, error);
}
