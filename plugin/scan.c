#include "plugin/scan.h"

#include <stdlib.h>

#include "recon/vectors.h"

Scan *scan_create(const char *xml, size_t length, Corrections corrections, Error *error) {
    Scan *scan = malloc(sizeof *scan);
    Extent none = {INT32_MAX, -1};
    if (scan)
        *scan = (Scan){.corrections = corrections,
                       .steps = {none, none, none},
                       none,
                       none,
                       none,
                       none,
                       .budget.limit = budget_shared_limit()};
    if (scan ? header_parse(xml, length, &scan->arena, &scan->header, error) &&
                   encoding_correct(&scan->header.encoding, corrections, error)
             : OUT_OF_MEMORY(error))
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

static void copy_slice(Scan *copy, const Slice *slice, bool only_lends) {
    Slice *own = &copy->slices[copy->slice_count++];
    *own = *slice;
    own->only_lends = only_lends;
    own->readouts = arena_copy(&copy->arena, slice->readouts, slice->count, sizeof(Readout));
}

/* A part also gets the slices whose calibration it may borrow. */
Scan *scan_snapshot(const Scan *scan, const int *ids, int count) {
    SCRATCH(scratch);
    Scan *copy = malloc(sizeof *copy);
    if (!copy)
        return NULL;
    *copy = *scan;
    copy->arena = (Arena){0};
    copy->is_snapshot = true;
    copy->is_part = ids;
    copy->slice_count = 0;
    copy->slices = NEW(&copy->arena, Slice, scan->slice_count);
    bool *chosen = NEW(&scratch, bool, scan->slice_count), borrows = false;
    for (int i = 0; chosen && copy->slices && i < (ids ? count : scan->slice_count); i++) {
        chosen[ids ? ids[i] : i] = true;
        copy_slice(copy, &scan->slices[ids ? ids[i] : i], false);
        borrows |= !copy->slices[i].has_calibration;
    }
    for (int id = 0; borrows && id < scan->slice_count; id++)
        if (!chosen[id] && scan->slices[id].has_calibration)
            copy_slice(copy, &scan->slices[id], true);
    if (!copy->arena.failed && chosen)
        return copy;
    scan_free(copy);
    return NULL;
}

bool scan_is_undersampled(const Scan *scan) {
    for (int slice = 0; slice < scan->slice_count; slice++) {
        Readouts readouts = scan_readouts(scan, slice);
        if (readouts.count && (scan_is_ct(scan) ? ct_is_undersampled(scan_ct(scan), readouts)
                                                : mri_is_undersampled(scan_mri(scan), readouts)))
            return true;
    }
    return false;
}

const char *scan_unfamiliar(const Scan *scan) {
    if (scan_is_ct(scan))
        return scan_ct(scan)->is_cone ? "it is a cone-beam scan" : scan_grid(scan)->lacks_water ? NOT_IN_HU : NULL;
    return scan->header.encoding.is_gridded ? "it is not Cartesian"
           : scan_mri(scan)->grid[2] > 1    ? "it is a 3D scan"
           : scan_mri(scan)->is_epi         ? "it is an EPI scan"
                                            : NULL;
}

Problem *scan_problem(const Scan *scan, int slice, Readouts readouts, DirectOptions options, bool direct_only,
                      Error *error) {
    const Slice *own = &scan->slices[slice];
    if (scan_is_ct(scan))
        return ct_problem_create(scan_ct(scan), readouts,
                                 (CtOptions){options.filter, options.rings, direct_only, options.with_counts,
                                             (own->lowest + own->highest) / 2},
                                 error);
    return mri_problem_create(
        scan_mri(scan), readouts,
        (MriOptions){options.unfolding, direct_only, options.phase ? scan->phase_reference : NULL}, error);
}

void scan_direct_problems(const Scan *scan, const Readouts *readouts, int count, DirectOptions options,
                          Problem **problems) {
    ct_direct_problems(scan_ct(scan), readouts, count, (CtOptions){options.filter, options.rings, .direct_only = true},
                       problems);
}

size_t scan_working_bytes(const Scan *scan, bool direct_only) {
    int largest = 0;
    for (int slice = 1; slice < scan->slice_count; slice++)
        largest = scan->slices[slice].count > scan->slices[largest].count ? slice : largest;
    Readouts readouts = scan_readouts(scan, largest);
    return scan_is_ct(scan) ? ct_working_bytes(scan_ct(scan), readouts, direct_only)
                            : mri_working_bytes(scan_mri(scan), readouts, direct_only);
}

Frame slice_frame(const Slice *slice, int plane) {
    Frame frame = slice->frame;
    for (int axis = 0; axis < 3; axis++)
        frame.corner[axis] += plane * slice->plane_step * frame.normal[axis];
    return frame;
}

Volume scan_new_volume(const Scan *scan, Arena *arena) {
    Volume volume = *scan_grid(scan);
    int planes = scan_planes(scan);
    volume.slices = scan->slice_count * planes;
    volume.frames = NEW(arena, Frame, volume.slices);
    volume.values = NEW(arena, float, volume.slices *volume_slice_size(&volume));
    for (int i = 0; volume.frames && i < volume.slices; i++)
        volume.frames[i] = slice_frame(&scan->slices[i / planes], i % planes);
    return volume;
}
