/* Rows of a CT scan, by the convention in docs/input.md. */
#include <math.h>

#include "plugin/filing.h"
#include "plugin/placement.h"
#include "recon/vectors.h"

static const float MAX_LINE_INTEGRAL = 1e6F, MAX_COUNT = 1e15F;
enum { MAX_DETECTOR_ROWS = 4096 };

static bool adopt_detector(Scan *scan, const ISMRMRD_AcquisitionHeader *head, Error *error) {
    CtScan *ct = &scan->header.encoding.ct;
    int rows = head->active_channels;
    if (rows < 1 || rows > MAX_DETECTOR_ROWS)
        return FAIL(error, "it has %d detector rows; 1 to %d are supported", rows, MAX_DETECTOR_ROWS);
    if (rows > 1 && !ct->is_cone && (ct->geometry.beam != BEAM_PARALLEL || !ct->row_pitch))
        return FAIL(
            error, "CT with %d detector rows needs detector_row_pitch_mm, and ct-cone-flat, ct-cone-arc or ct-parallel",
            rows);
    scan->channels = rows;
    ct->geometry.cells = head->number_of_samples;
    ct->geometry.centre = ct->lacks_centre ? (ct->geometry.cells - 1) / 2.0 : ct->geometry.centre;
    ct->centre_row = isfinite(ct->centre_row) ? ct->centre_row : (rows - 1) / 2.0;
    double row =
        ct->is_cone ? ct->row_pitch * ct->geometry.source_to_axis / ct->geometry.source_to_detector : ct->thickness;
    if (ct->is_cone && (ct->thickness > 256 * row || ct->thickness < row / 64))
        return FAIL(error, "detector_row_pitch_mm (%g) does not fit slices of %g mm: check the units", ct->row_pitch,
                    ct->thickness);
    return ct_geometry_check(&ct->geometry, error);
}

static bool check_view(Scan *scan, const Acquisition *row, Error *error) {
    const ISMRMRD_AcquisitionHeader *head = &row->head;
    const CtScan *ct = scan_ct(scan);
    if (head->discard_pre || head->discard_post)
        return FAIL(error, "discard_pre and discard_post have no meaning for a CT view");
    if (!(fabsf(head->user_float[0]) < 1e6F))
        return FAIL(error, "the view angle (user_float[0]) is %g", head->user_float[0]);
    for (int i = 1; ct->is_cone && i < 5; i++)
        if (!(fabsf(head->user_float[i]) < (i == 1 ? 1e6 : ct->geometry.source_to_axis / 10)) ||
            !(fabs(placement_height(head)) < 1e6))
            return FAIL(error, "the source's place (position, and user_float[%d] = %g) cannot be right", i,
                        head->user_float[i]);
    if (!scan->channels)
        return adopt_detector(scan, head, error);
    return (head->number_of_samples == ct->geometry.cells && head->active_channels == scan->channels) ||
           FAIL(error, "this view has %d detector columns and %d rows, and earlier ones %d and %d",
                head->number_of_samples, head->active_channels, ct->geometry.cells, scan->channels);
}

static bool copy_real_parts(const Scan *scan, const float *data, size_t count, float *out, float *peak, Error *error) {
    float limit = scan_ct(scan)->has_counts ? MAX_COUNT : MAX_LINE_INTEGRAL;
    int sound = 1, signal = 0;
    for (size_t i = 0; i < count; i++) {
        out[i] = data[2 * i];
        sound &= (fabsf(out[i]) <= limit) & (data[2 * i + 1] == 0);
        signal |= out[i] != 0;
    }
    *peak = (float)signal;
    return sound || (vector_is_finite(data, 2 * count)
                         ? FAIL(error, "a CT sample must have no imaginary part, and be under %g", limit)
                         : FAIL(error, NOT_FINITE));
}

bool filing_ct(Scan *scan, const Acquisition *row, Error *error) {
    const CtScan *ct = scan_ct(scan);
    ISMRMRD_AcquisitionHeader head = row->head;
    bool dark = head.flags & FLAG(IS_NOISE_MEASUREMENT),
         flat = ct->has_counts && !dark && head.flags & FLAG(IS_PARALLEL_CALIBRATION);
    if (dark && !ct->has_counts)
        return true;
    if (!check_view(scan, row, error))
        return false;
    Readout readout = scan_locate(scan, row);
    readout.imaging = !dark && !flat;
    readout.calibration = flat;
    readout.aside = dark;
    readout.count = head.number_of_samples;
    readout.channels = ct->is_cone ? scan->channels : 1;
    if (ct->is_cone) {
        readout.z = (float)(placement_height(&head) + head.user_float[1]);
        for (int i = 0; i < 3; i++)
            readout.shift[i] = head.user_float[2 + i];
    }
    /* Each row of a parallel beam is a slice of its own. */
    size_t size = (size_t)readout.channels * readout.count;
    for (int part = 0, parts = scan->channels / readout.channels; part < parts; part++) {
        float *samples = filing_room(scan, size, error);
        readout.samples = samples;
        head = row->head;
        if (parts > 1)
            placement_raise(&head, (part - ct->centre_row) * ct->row_pitch);
        if (!samples || !copy_real_parts(scan, row->data + 2 * size * part, size, samples, &readout.peak, error) ||
            !filing_put(scan, &head, head.idx.slice * parts + part, readout, error))
            return false;
    }
    return true;
}
