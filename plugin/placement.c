#include "plugin/placement.h"

#include <math.h>
#include <stdlib.h>

static const double SAME_PLACE_MM = 0.01, SAME_DIRECTION = 1e-3, ORTHONORMAL = 0.02;

bool placement_is_unchanged(const ISMRMRD_AcquisitionHeader *first, const ISMRMRD_AcquisitionHeader *head,
                            Error *error) {
    for (int axis = 0; axis < 3; axis++) {
        if (fabsf(head->position[axis] - first->position[axis]) > SAME_PLACE_MM)
            return FAIL(error, "position changes within slice %d; helical and moving-table scans are not supported",
                        head->idx.slice);
        if (fabsf(head->read_dir[axis] - first->read_dir[axis]) > SAME_DIRECTION ||
            fabsf(head->phase_dir[axis] - first->phase_dir[axis]) > SAME_DIRECTION)
            return FAIL(error, "read_dir or phase_dir changes within slice %d", head->idx.slice);
    }
    return true;
}

static void normalise(double vector[3]) {
    double length = sqrt(dot3(vector, vector));
    for (int axis = 0; axis < 3; axis++)
        vector[axis] /= length;
}

static bool place(Scan *scan, Slice *slice, Error *error) {
    Frame *frame = &slice->frame;
    for (int axis = 0; axis < 3; axis++) {
        frame->across[axis] = slice->first.read_dir[axis];
        frame->down[axis] = slice->first.phase_dir[axis];
        if (!(fabsf(slice->first.position[axis]) < 1e7F))
            return FAIL(error, "the position of slice %d is %g", slice->number, slice->first.position[axis]);
    }
    if (dot3(frame->across, frame->across) + dot3(frame->down, frame->down) == 0) {
        frame->across[0] = frame->down[1] = 1;
        warnings_add(&scan->warnings,
                     "read_dir and phase_dir are zero, so the orientation in the DICOM files is nominal");
    }
    double overlap = dot3(frame->across, frame->down);
    if (!(fabs(dot3(frame->across, frame->across) - 1) + fabs(dot3(frame->down, frame->down) - 1) + fabs(overlap) <
          ORTHONORMAL))
        return FAIL(error, "read_dir and phase_dir of slice %d are not perpendicular unit vectors", slice->number);
    normalise(frame->across);
    overlap = dot3(frame->across, frame->down);
    for (int axis = 0; axis < 3; axis++)
        frame->down[axis] -= overlap * frame->across[axis];
    normalise(frame->down);
    frame_set_normal(frame);
    for (int axis = 0; axis < 3; axis++)
        frame->corner[axis] = slice->first.position[axis] - volume_centre_offset(&scan->header.grid, frame, axis);
    return true;
}

static int by_number(const void *a, const void *b) { return ((const Slice *)a)->number - ((const Slice *)b)->number; }
static double height(const Slice *slice) { return dot3(slice->frame.corner, slice->frame.normal); }

static int by_height(const void *a, const void *b) {
    double difference = height(a) - height(b);
    return difference != 0 ? (difference > 0) - (difference < 0) : by_number(a, b);
}

bool placement_arrange(Scan *scan, Error *error) {
    Slice *slices = scan->slices;
    bool parallel = true, coincident = scan->slice_count > 1;
    for (int i = 0; i < scan->slice_count; i++) {
        if (!place(scan, &slices[i], error))
            return false;
        parallel &= dot3(slices[i].frame.normal, slices[0].frame.normal) > 1 - SAME_DIRECTION * SAME_DIRECTION;
        for (int axis = 0; axis < 3; axis++)
            coincident &= slices[i].first.position[axis] == 0;
    }
    if (parallel && coincident) {
        double gap = scan->header.grid.thickness > 0 ? scan->header.grid.thickness : 1;
        for (int i = 0; i < scan->slice_count; i++)
            for (int axis = 0; axis < 3; axis++)
                slices[i].frame.corner[axis] += slices[i].number * gap * slices[i].frame.normal[axis];
        warnings_add(&scan->warnings,
                     "every position is zero, so the slices are stacked by number and their spacing is nominal");
    }
    qsort(slices, scan->slice_count, sizeof *slices, parallel ? by_height : by_number);
    return true;
}
