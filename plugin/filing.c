#include "plugin/filing.h"

#include <string.h>

#include "plugin/placement.h"
#include "recon/vectors.h"

static const uint64_t NOT_IMAGE_DATA = FLAG(IS_NAVIGATION_DATA) | FLAG(IS_HPFEEDBACK_DATA) | FLAG(IS_DUMMYSCAN_DATA) |
                                       FLAG(IS_RTFEEDBACK_DATA) | FLAG(IS_SURFACECOILCORRECTIONSCAN_DATA) |
                                       FLAG(IS_PHASE_STABILIZATION_REFERENCE) | FLAG(IS_PHASE_STABILIZATION);
enum { MAX_READOUTS_A_SLICE = 1 << 20, MAX_SETS = 1000 };

static uint64_t counters_of(const ISMRMRD_EncodingCounters *idx) {
    return (uint64_t)idx->contrast << 48 | (uint64_t)idx->set << 32 | (uint64_t)idx->phase << 16 | idx->repetition;
}

/* Its entry is a slice's index plus 1, or 0. */
static int *table_entry(const Scan *scan, int number, uint64_t counters) {
    size_t place = (counters * 0xD6E8FEB86659FD93ULL + (uint64_t)number) * 0x9E3779B97F4A7C15ULL >> 32;
    for (;; place++) {
        int *entry = &scan->table[place % scan->table_size];
        if (!*entry ||
            (scan->slices[*entry - 1].number == number && counters_of(&scan->slices[*entry - 1].first.idx) == counters))
            return entry;
    }
}

static bool make_room_for_slice(Scan *scan) {
    if (scan->slice_count < scan->slice_capacity)
        return true;
    Slice *slices = arena_grow(&scan->arena, scan->slices, scan->slice_count, &scan->slice_capacity, sizeof *slices);
    if (!slices || !(scan->table = NEW(&scan->arena, int, scan->table_size = 2 * scan->slice_capacity + 1)))
        return false;
    scan->slices = slices;
    for (int i = 0; i < scan->slice_count; i++)
        *table_entry(scan, slices[i].number, counters_of(&slices[i].first.idx)) = i + 1;
    return true;
}

static Slice *find_slice(Scan *scan, const ISMRMRD_AcquisitionHeader *head, int number, Error *error) {
    if (!(make_room_for_slice(scan) || OUT_OF_MEMORY(error)))
        return NULL;
    int *entry = table_entry(scan, number, counters_of(&head->idx));
    if (*entry)
        return &scan->slices[*entry - 1];
    size_t planes = scan_planes(scan), volumes = planes > 1 ? 3 : 6; /* a slice may also be kept from an early run */
    if (!((scan->slice_count + 1) * planes <= MAX_IMAGES ||
          FAIL(error, "the scan has more than %d images", MAX_IMAGES)) ||
        !budget_take(&scan->budget,
                     volumes * planes * sizeof(float) * volume_slice_size(scan_grid(scan)) + 4 * sizeof(Slice), error))
        return NULL;
    scan->slices[scan->slice_count] = (Slice){number, scan->slice_count, .first = *head};
    *entry = ++scan->slice_count;
    return &scan->slices[*entry - 1];
}

/* A flag on the last readout of a slice is believed only where nothing suggests that more will follow: files are
 * shuffled, and some set the flag in every average or partition. */
static void note_arrival(Scan *scan, Slice *slice, const ISMRMRD_AcquisitionHeader *head) {
    const Encoding *encoding = &scan->header.encoding;
    const KSpace *space = mri_space(&encoding->mri);
    scan->interleaved |= slice->id != scan->newest && slice->count > 0;
    scan->counter_fell |= scan->readouts && head->scan_counter <= scan->last_counter;
    scan->ended_too_soon |= slice->ended;
    scan->newest = slice->id;
    scan->last_counter = head->scan_counter;
    bool in_order = (!scan->counter_fell || slice->first.flags & FLAG(FIRST_IN_SLICE)) &&
                    (space->size[2] <= 1 || head->idx.kspace_encode_step_2 >= space->high[2]);
    bool full =
        !scan_has_angles(scan) && slice->count + 1 == (int64_t)space->size[1] * space->size[2] * encoding->averages;
    slice->ended = head->flags & FLAG(LAST_IN_SLICE) && head->idx.average + 1 >= encoding->averages &&
                   !scan->ended_too_soon && slice->count > 0 && (in_order || full);
}

static void widen(Extent *extent, int value) { *extent = (Extent){MIN(extent->low, value), MAX(extent->high, value)}; }

static bool note_imaging(Scan *scan, Slice *slice, const ISMRMRD_AcquisitionHeader *head, Error *error) {
    ISMRMRD_AcquisitionHeader *first = &slice->first;
    double height = placement_height(head);
    if (!slice->has_imaging) {
        *first = *head;
        slice->lowest = slice->highest = height;
    }
    slice->has_imaging = true;
    slice->lowest = MIN(slice->lowest, height);
    slice->highest = MAX(slice->highest, height);
    first->acquisition_time_stamp = MIN(first->acquisition_time_stamp, head->acquisition_time_stamp);
    first->physiology_time_stamp[0] = MIN(first->physiology_time_stamp[0], head->physiology_time_stamp[0]);
    widen(&scan->contrasts, head->idx.contrast);
    widen(&scan->sets, head->idx.set);
    widen(&scan->phases, head->idx.phase);
    widen(&scan->repetitions, head->idx.repetition);
    if (scan->contrasts.high - scan->contrasts.low >= MAX_CONTRASTS || scan->sets.high - scan->sets.low >= MAX_SETS)
        return FAIL(error, "a scan may have %d contrasts (idx.contrast) and %d sets (idx.set)", MAX_CONTRASTS,
                    MAX_SETS);
    return placement_is_unchanged(first, head, scan_is_ct(scan) && scan_ct(scan)->is_cone, error);
}

bool filing_put(Scan *scan, const ISMRMRD_AcquisitionHeader *head, int number, Readout readout, Error *error) {
    Slice *slice = find_slice(scan, head, number, error);
    if (!slice || (readout.imaging && !note_imaging(scan, slice, head, error)))
        return false;
    note_arrival(scan, slice, head);
    if (readout.peak == 0 && !scan_is_ct(scan)) /* how a masked full scan stores a line that was not acquired */
        return true;
    if (slice->count == MAX_READOUTS_A_SLICE)
        return FAIL(error, "a slice has more than %d readouts", MAX_READOUTS_A_SLICE);
    Readout *readouts = arena_grow(&scan->arena, slice->readouts, slice->count, &slice->capacity, sizeof *readouts);
    if (!readouts)
        return OUT_OF_MEMORY(error);
    slice->readouts = readouts;
    readouts[slice->count++] = readout;
    slice->arrived++;
    slice->has_calibration |= readout.calibration;
    scan->has_signal |= readout.peak > 0 && !readout.aside;
    scan->readouts++;
    return true;
}

float *filing_room(Scan *scan, size_t floats, Error *error) {
    if (!budget_take(&scan->budget, floats * sizeof(float) + 6 * sizeof(Readout), error))
        return NULL;
    float *room = sample_store_take(&scan->samples, floats);
    return room || OUT_OF_MEMORY(error) ? room : NULL;
}

static bool add_row(Scan *scan, const Acquisition *row, Error *error) {
    const ISMRMRD_AcquisitionHeader *head = &row->head;
    size_t stated = (size_t)2 * head->number_of_samples * head->active_channels;
    if (head->flags & COMPRESSED_FLAGS)
        return FAIL(error, "compressed readouts (flags 53 to 56) are not supported");
    if (row->floats != stated)
        return FAIL(error, "its header says %d samples and %d channels, which is %zu values, but it holds %zu",
                    head->number_of_samples, head->active_channels, stated, row->floats);
    /* The Siemens converter may add flags 23 and 28 to the phase-correction lines of EPI. */
    bool corrects_phase = head->flags & FLAG(IS_PHASECORR_DATA);
    if ((corrects_phase && scan_has_angles(scan)) ||
        head->flags & NOT_IMAGE_DATA & ~(corrects_phase ? FLAG(IS_NAVIGATION_DATA) | FLAG(IS_RTFEEDBACK_DATA) : 0))
        return true;
    return (scan_is_ct(scan) ? filing_ct : filing_mri)(scan, row, error);
}

bool scan_add(Scan *scan, const Acquisition *row, Error *error) {
    scan->rows++;
    return add_row(scan, row, error) || FAIL_IN(error, "row %zu", scan->rows - 1);
}

Readout scan_locate(const Scan *scan, const Acquisition *row) {
    const ISMRMRD_AcquisitionHeader *head = &row->head;
    return (Readout){.step = head->idx.kspace_encode_step_1,
                     head->idx.kspace_encode_step_2,
                     scan_is_ct(scan)        ? head->user_float[0]
                     : scan_has_angles(scan) ? filing_trajectory_angle(row)
                                             : 0};
}

bool scan_is_imaging_row(const Scan *scan, const ISMRMRD_AcquisitionHeader *head) {
    if (head->flags & (NOT_IMAGE_DATA | FLAG(IS_NOISE_MEASUREMENT) | FLAG(IS_PHASECORR_DATA)))
        return false;
    bool separate = false;
    for (int i = 0; head->flags & FLAG(IS_PARALLEL_CALIBRATION) && i < scan->slices[0].count; i++)
        separate |= scan->slices[0].readouts[i].calibration && !scan->slices[0].readouts[i].imaging;
    return !separate || head->flags & FLAG(IS_PARALLEL_CALIBRATION_AND_IMAGING);
}
