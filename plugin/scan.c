#include "plugin/scan.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "mri/kernels.h"
#include "mri/problem.h"
#include "plugin/placement.h"
#include "recon/vectors.h"

static const uint64_t NOT_IMAGE_DATA = FLAG(IS_NAVIGATION_DATA) | FLAG(IS_PHASECORR_DATA) | FLAG(IS_HPFEEDBACK_DATA) |
                                       FLAG(IS_DUMMYSCAN_DATA) | FLAG(IS_RTFEEDBACK_DATA) |
                                       FLAG(IS_SURFACECOILCORRECTIONSCAN_DATA) |
                                       FLAG(IS_PHASE_STABILIZATION_REFERENCE) | FLAG(IS_PHASE_STABILIZATION);
static const float MAX_LINE_INTEGRAL = 1e6F;
enum { MAX_READOUTS_A_SLICE = 1 << 20 };

struct NoiseRow {
    struct NoiseRow *next;
    int channels, count;
    float dwell;
    _Alignas(64) float samples[];
};

Scan *scan_create(const char *xml, size_t length, Error *error) {
    Scan *scan = calloc(1, sizeof *scan);
    if (scan)
        scan->budget.limit = budget_shared_limit();
    if (scan ? header_parse(xml, length, &scan->arena, &scan->header, error) : OUT_OF_MEMORY(error))
        return scan;
    scan_free(scan);
    return NULL;
}

void scan_free(Scan *scan) {
    if (scan && !scan->is_snapshot) {
        budget_release(&scan->budget);
        sample_store_close(&scan->samples);
    }
    if (scan)
        arena_free(&scan->arena);
    free(scan);
}

Scan *scan_snapshot(const Scan *scan, const int *ids, int count) {
    Scan *copy = malloc(sizeof *copy);
    if (!copy)
        return NULL;
    *copy = *scan;
    copy->arena = (Arena){0};
    copy->is_snapshot = true;
    copy->slice_count = ids ? count : scan->slice_count;
    copy->slices = NEW(&copy->arena, Slice, copy->slice_count);
    for (int i = 0; copy->slices && i < copy->slice_count; i++) {
        const Slice *slice = &scan->slices[ids ? ids[i] : i];
        copy->slices[i] = *slice;
        copy->slices[i].readouts = arena_copy(&copy->arena, slice->readouts, slice->count, sizeof(Readout));
    }
    if (!copy->arena.failed)
        return copy;
    scan_free(copy);
    return NULL;
}

static Slice *find_slice(Scan *scan, const ISMRMRD_AcquisitionHeader *head, Error *error) {
    for (int i = scan->slice_count - 1; i >= 0; i--)
        if (scan->slices[i].number == head->idx.slice)
            return placement_is_unchanged(&scan->slices[i].first, head, error) ? &scan->slices[i] : NULL;
    Slice *slices = arena_grow(&scan->arena, scan->slices, scan->slice_count, &scan->slice_capacity, sizeof *slices);
    if (!(slices || OUT_OF_MEMORY(error)) ||
        !budget_take(&scan->budget, 6 * sizeof(float) * volume_slice_size(&scan->header.grid), error))
        return NULL;
    scan->slices = slices;
    slices[scan->slice_count] = (Slice){.number = head->idx.slice, .id = scan->slice_count, .first = *head};
    return &slices[scan->slice_count++];
}

static int kept_samples(const ISMRMRD_AcquisitionHeader *head) {
    return head->number_of_samples - head->discard_pre - head->discard_post;
}

static const char NOT_FINITE[] = "its samples hold NaN or infinity";

/* Gives their largest magnitude. */
static float copy_kept(const ISMRMRD_AcquisitionHeader *head, const float *data, float *out) {
    const MriKernels *kernels = SELECT_KERNELS(mri_kernels);
    size_t floats = 2 * (size_t)kept_samples(head);
    float peak = 0;
    for (size_t channel = 0; channel < head->active_channels && isfinite(peak); channel++) {
        float own = kernels->copy(out + channel * floats,
                                  data + 2 * (channel * head->number_of_samples + head->discard_pre), floats);
        peak = peak > own ? peak : own;
    }
    return peak;
}

static float copy_view(const ISMRMRD_AcquisitionHeader *head, const float *data, float *out) {
    float peak = 0;
    for (size_t cell = 0; cell < head->number_of_samples; cell++)
        peak = MAX(peak, fabsf(out[cell] = data[2 * cell]));
    return peak;
}

static bool add_noise(Scan *scan, const ISMRMRD_AcquisitionHeader *head, const float *data, size_t floats,
                      Error *error) {
    struct NoiseRow *row = arena_allocate(&scan->arena, 1, sizeof *row + floats * sizeof *data);
    if (!row)
        return OUT_OF_MEMORY(error);
    *row = (struct NoiseRow){scan->noise, head->active_channels, kept_samples(head), head->sample_time_us};
    if (!isfinite(copy_kept(head, data, row->samples)))
        return FAIL(error, NOT_FINITE);
    scan->noise = row;
    scan->noise_rows++;
    return true;
}

static bool check_counters(const Scan *scan, const ISMRMRD_AcquisitionHeader *head, Error *error) {
    const ISMRMRD_EncodingCounters *now = &head->idx, *first = scan->slice_count ? &scan->slices[0].first.idx : now;
    const char *varying = now->contrast != first->contrast       ? "contrast"
                          : now->phase != first->phase           ? "phase"
                          : now->repetition != first->repetition ? "repetition"
                          : now->set != first->set               ? "set"
                                                                 : NULL;
    if (varying)
        return FAIL(error, "scans with more than one %s (idx.%s) are not supported", varying, varying);
    if (now->kspace_encode_step_2 != first->kspace_encode_step_2)
        return FAIL(error, "3D scans are not supported (idx.kspace_encode_step_2 varies)");
    if (head->encoding_space_ref)
        return FAIL(error, "readouts in a second encoding space (encoding_space_ref) are not supported");
    if (head->flags & FLAG(IS_REVERSE))
        return FAIL(error, "reversed readouts (flag 22) are not supported");
    if (scan->channels && head->active_channels != scan->channels)
        return FAIL(error, "mixed channel counts (%d and %d) are not supported", scan->channels, head->active_channels);
    return true;
}

static bool check_view(Scan *scan, const ISMRMRD_AcquisitionHeader *head, const float *data, Error *error) {
    CtGeometry *geometry = &scan->header.ct.geometry;
    if (head->active_channels != 1)
        return FAIL(error, "CT with %d detector rows (cone beam or helical) is not supported", head->active_channels);
    if (head->discard_pre || head->discard_post)
        return FAIL(error, "discard_pre and discard_post have no meaning for a CT view");
    if (!(fabsf(head->user_float[0]) < 1e6F))
        return FAIL(error, "the view angle (user_float[0]) is %g", head->user_float[0]);
    for (size_t cell = 0; cell < head->number_of_samples; cell++)
        if (data[2 * cell + 1] != 0 || fabsf(data[2 * cell]) > MAX_LINE_INTEGRAL)
            return FAIL(error, "a CT sample must be a line integral, with no imaginary part and under %g",
                        MAX_LINE_INTEGRAL);
    if (geometry->cells)
        return head->number_of_samples == geometry->cells ||
               FAIL(error, "this view has %d detector columns, and earlier ones %d", head->number_of_samples,
                    geometry->cells);
    geometry->cells = head->number_of_samples;
    return ct_geometry_check(geometry, error);
}

static bool check_line(const Scan *scan, const ISMRMRD_AcquisitionHeader *head, Error *error) {
    const MriScan *mri = &scan->header.mri;
    int samples = kept_samples(head), line = mri_line(mri, head->idx.kspace_encode_step_1);
    if (samples != mri->encoded[0])
        return FAIL(error, "the readout has %d samples but encodedSpace/matrixSize/x is %d%s", samples, mri->encoded[0],
                    samples < mri->encoded[0] ? "; asymmetric echoes are not supported" : "");
    /* Home-made files leave center_sample at 0. */
    if (head->center_sample && abs(head->center_sample - head->discard_pre - samples / 2) > 1)
        return FAIL(error, "center_sample is %d of %d; asymmetric echoes are not supported", head->center_sample,
                    samples);
    if (line < 0 || line >= mri->encoded[1])
        return FAIL(
            error,
            "kspace_encode_step_1 is %d, outside the %d lines of encodedSpace about the centre %d of encodingLimits",
            head->idx.kspace_encode_step_1, mri->encoded[1], mri->centre_step);
    return true;
}

/* A flag on the last readout of a slice is believed only where nothing suggests that more will follow: files are
 * shuffled, and some set the flag in every average. */
static void note_arrival(Scan *scan, Slice *slice, const ISMRMRD_AcquisitionHeader *head) {
    const Header *header = &scan->header;
    scan->interleaved |= slice->id != scan->newest && slice->count > 0;
    scan->counter_fell |= scan->channels && head->scan_counter <= scan->last_counter;
    scan->ended_too_soon |= slice->ended;
    scan->newest = slice->id;
    scan->last_counter = head->scan_counter;
    bool in_order = !scan->counter_fell || slice->first.flags & FLAG(FIRST_IN_SLICE),
         full = !scan_is_ct(scan) && slice->count + 1 == header->mri.encoded[1] * header->averages;
    slice->ended = head->flags & FLAG(LAST_IN_SLICE) && head->idx.average + 1 >= header->averages &&
                   !scan->ended_too_soon && slice->count > 0 && (in_order || full);
}

static bool add_readout(Scan *scan, const ISMRMRD_AcquisitionHeader *head, const float *data, size_t floats,
                        Error *error) {
    if (!check_counters(scan, head, error) ||
        !(scan_is_ct(scan) ? check_view(scan, head, data, error) : check_line(scan, head, error)))
        return false;
    Slice *slice = find_slice(scan, head, error);
    if (!slice)
        return false;
    note_arrival(scan, slice, head);
    scan->dwell = scan->channels ? scan->dwell : head->sample_time_us;
    scan->channels = scan->header.mri.coils = head->active_channels;
    if (slice->count == MAX_READOUTS_A_SLICE)
        return FAIL(error, "a slice has more than %d readouts", MAX_READOUTS_A_SLICE);
    float *samples = sample_store_take(&scan->samples, scan_is_ct(scan) ? floats / 2 : floats);
    Readout *readouts = arena_grow(&scan->arena, slice->readouts, slice->count, &slice->capacity, sizeof *readouts);
    if (!samples || !readouts)
        return OUT_OF_MEMORY(error);
    slice->readouts = readouts;
    float peak = (scan_is_ct(scan) ? copy_view : copy_kept)(head, data, samples);
    if (!isfinite(peak))
        return FAIL(error, NOT_FINITE);
    scan->has_signal |= peak > 0;
    if (peak == 0 && !scan_is_ct(scan)) /* how a masked full scan stores a line that was not acquired */
        return true;
    bool calibration = head->flags & FLAG(IS_PARALLEL_CALIBRATION),
         both = head->flags & FLAG(IS_PARALLEL_CALIBRATION_AND_IMAGING);
    scan->readouts++;
    readouts[slice->count++] = (Readout){samples,
                                         head->idx.kspace_encode_step_1,
                                         scan_is_ct(scan) ? head->user_float[0] : 0,
                                         both || !calibration,
                                         both || calibration,
                                         peak};
    return true;
}

static bool add_row(Scan *scan, const ISMRMRD_AcquisitionHeader *head, const float *data, size_t floats, Error *error) {
    size_t stated = (size_t)2 * head->number_of_samples * head->active_channels;
    if (head->flags & COMPRESSED_FLAGS)
        return FAIL(error, "compressed readouts (flags 53 to 56) are not supported");
    if (floats != stated)
        return FAIL(error, "its header says %d samples and %d channels, which is %zu values, but it holds %zu",
                    head->number_of_samples, head->active_channels, stated, floats);
    if (head->flags & NOT_IMAGE_DATA)
        return true;
    if (kept_samples(head) < 1 || head->active_channels < 1 || head->active_channels > MAX_COILS)
        return FAIL(error, "it has %d samples and %d channels; 1 to %d channels are supported", kept_samples(head),
                    head->active_channels, MAX_COILS);
    if (scan_is_ct(scan) && !vector_is_finite(data, floats))
        return FAIL(error, NOT_FINITE);
    return budget_take(&scan->budget, floats * sizeof *data + 512, error) &&
           (head->flags & FLAG(IS_NOISE_MEASUREMENT) ? add_noise : add_readout)(scan, head, data, floats, error);
}

bool scan_add(Scan *scan, const Acquisition *row, Error *error) {
    scan->rows++;
    return add_row(scan, &row->head, row->data, row->floats, error) || FAIL_IN(error, "row %zu", scan->rows - 1);
}

static int by_place(const void *first, const void *second) {
    const Readout *a = first, *b = second;
    if (a->angle != b->angle)
        return a->angle > b->angle ? 1 : -1;
    if (a->step != b->step)
        return a->step - b->step;
    return a->imaging != b->imaging ? b->imaging - a->imaging
                                    : (*a->samples > *b->samples) - (*a->samples < *b->samples);
}

/* Sums then run in one order, however the readouts arrived. An embedded calibration line is image data too. */
static void order_readouts(const Scan *scan, Slice *slice) {
    if (!slice->count)
        return;
    qsort(slice->readouts, slice->count, sizeof *slice->readouts, by_place);
    bool repeats_a_line = false;
    for (int i = 1; i < slice->count; i++)
        repeats_a_line |= slice->readouts[i].step == slice->readouts[i - 1].step &&
                          slice->readouts[i].imaging != slice->readouts[i - 1].imaging;
    for (int i = 0; i < slice->count && !repeats_a_line && !scan->header.separate_calibration; i++)
        slice->readouts[i].imaging = true;
}

static bool prepare_whitening(Scan *scan, Error *error) {
    SCRATCH(scratch);
    NoiseReadout *readouts = NEW(&scratch, NoiseReadout, scan->noise_rows);
    float dwell = scan->dwell;
    int count = 0;
    for (const struct NoiseRow *row = scan->noise; readouts && row; row = row->next) {
        float ratio = row->dwell / dwell > 1e-4F && row->dwell / dwell < 1e4F ? row->dwell / dwell : 1;
        if (row->channels == scan->channels)
            readouts[count++] = (NoiseReadout){row->samples, row->count, (float)(ratio / scan->header.noise_bandwidth)};
    }
    if (!readouts || !coils_whiten(&scan->header.mri, readouts, count, &scan->arena))
        return OUT_OF_MEMORY(error);
    if (!scan->header.mri.whitener)
        warnings_add(
            &scan->warnings,
            "the noise scan is too short, is zero or has other channels, so the noise was estimated from the data");
    return true;
}

bool scan_finish(Scan *scan, Error *error) {
    if (!scan->slice_count)
        return FAIL(error, "the scan has no imaging readouts");
    if (!scan->has_signal)
        return FAIL(error, "all samples are zero");
    if (scan->slice_count < scan->header.stated_slices)
        warnings_add(&scan->warnings, "the header states %d slices, but the data hold %d", scan->header.stated_slices,
                     scan->slice_count);
    for (int i = 0; i < scan->slice_count; i++) {
        order_readouts(scan, &scan->slices[i]);
        if (!scan->slices[i].count)
            warnings_add(&scan->warnings, "some slices hold only zeros, and are black");
    }
    return placement_arrange(scan, error) && (scan_is_ct(scan) || !scan->noise || prepare_whitening(scan, error));
}

bool scan_is_imaging_row(const Scan *scan, const ISMRMRD_AcquisitionHeader *head) {
    if (head->flags & (NOT_IMAGE_DATA | FLAG(IS_NOISE_MEASUREMENT)))
        return false;
    bool separate = false;
    for (int i = 0; head->flags & FLAG(IS_PARALLEL_CALIBRATION) && i < scan->slices[0].count; i++)
        separate |= !scan->slices[0].readouts[i].imaging;
    return !separate || head->flags & FLAG(IS_PARALLEL_CALIBRATION_AND_IMAGING);
}

bool scan_is_undersampled(const Scan *scan) {
    for (int slice = 0; slice < scan->slice_count; slice++) {
        Readouts readouts = scan_readouts(scan, slice);
        if (readouts.count && (scan_is_ct(scan) ? ct_is_undersampled(&scan->header.ct, readouts)
                                                : mri_is_undersampled(&scan->header.mri, readouts)))
            return true;
    }
    return false;
}

Problem *scan_problem(const Scan *scan, Readouts readouts, FbpFilter filter, bool direct_only, Error *error) {
    return scan_is_ct(scan) ? ct_problem_create(&scan->header.ct, readouts, filter, direct_only, error)
                            : mri_problem_create(&scan->header.mri, readouts, direct_only, error);
}

Volume scan_new_volume(const Scan *scan, Arena *arena) {
    Volume volume = scan->header.grid;
    volume.slices = scan->slice_count;
    volume.frames = NEW(arena, Frame, volume.slices);
    volume.values = NEW(arena, float, volume.slices *volume_slice_size(&volume));
    for (int slice = 0; volume.frames && slice < volume.slices; slice++)
        volume.frames[slice] = scan->slices[slice].frame;
    return volume;
}
