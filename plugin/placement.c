#include "plugin/placement.h"

#include <math.h>
#include <stdlib.h>

static const double SAME_PLACE_MM = 0.01, SAME_DIRECTION = 1e-3, ORTHONORMAL = 0.02;

static Frame axes_of(const ISMRMRD_AcquisitionHeader *head) {
    Frame frame = {0};
    for (int axis = 0; axis < 3; axis++) {
        frame.across[axis] = head->read_dir[axis];
        frame.down[axis] = head->phase_dir[axis];
    }
    if (dot3(frame.across, frame.across) + dot3(frame.down, frame.down) == 0)
        frame.across[0] = frame.down[1] = 1;
    frame_set_normal(&frame);
    return frame;
}

/* A head is packed, so its arrays cannot be pointed at. */
#define ALONG(vector, direction) dot3((double[]){(vector)[0], (vector)[1], (vector)[2]}, direction)

double placement_height(const ISMRMRD_AcquisitionHeader *head) {
    Frame frame = axes_of(head);
    return ALONG(head->position, frame.normal);
}

void placement_raise(ISMRMRD_AcquisitionHeader *head, double distance) {
    Frame frame = axes_of(head);
    for (int axis = 0; axis < 3; axis++)
        head->position[axis] += (float)(distance * frame.normal[axis]);
}

bool placement_is_reversed(const Slice *slice) { return ALONG(slice->first.slice_dir, slice->frame.normal) < 0; }

bool placement_is_unchanged(const ISMRMRD_AcquisitionHeader *first, const ISMRMRD_AcquisitionHeader *head,
                            bool may_rise, Error *error) {
    ISMRMRD_AcquisitionHeader lowered = *head;
    if (may_rise)
        placement_raise(&lowered, placement_height(first) - placement_height(head));
    for (int axis = 0; axis < 3; axis++) {
        if (fabsf(head->read_dir[axis] - first->read_dir[axis]) > SAME_DIRECTION ||
            fabsf(head->phase_dir[axis] - first->phase_dir[axis]) > SAME_DIRECTION)
            return FAIL(error, "read_dir or phase_dir changes within slice %d", head->idx.slice);
        if (fabsf(lowered.position[axis] - first->position[axis]) > SAME_PLACE_MM)
            return FAIL(error, "position changes within slice %d; only a cone beam may move, and only along its axis",
                        head->idx.slice);
    }
    return true;
}

static void normalise(double vector[3]) {
    double length = sqrt(dot3(vector, vector));
    for (int axis = 0; axis < 3; axis++)
        vector[axis] /= length;
}

/* A 3D FFT is centred on plane size / 2 along slice_dir, and a cone beam's volume on the middle of its travel. */
static double first_plane_height(const Scan *scan, const Slice *slice) {
    int middle = scan_planes(scan) / 2;
    if (!scan_is_ct(scan))
        return -middle * slice->plane_step;
    return (slice->lowest + slice->highest) / 2 - placement_height(&slice->first) -
           (scan_planes(scan) - 1) / 2.0 * slice->plane_step;
}

static bool place(Scan *scan, Slice *slice, Error *error) {
    Frame *frame = &slice->frame;
    *frame = axes_of(&slice->first);
    for (int axis = 0; axis < 3; axis++)
        if (!(fabsf(slice->first.position[axis]) < 1e7F))
            return FAIL(error, "the position of slice %d is %g", slice->number, slice->first.position[axis]);
    if (ALONG(slice->first.read_dir, frame->across) == 0)
        warnings_add(&scan->warnings,
                     "read_dir and phase_dir are zero, so the orientation in the DICOM files is nominal");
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
    slice->plane_step = (!scan_is_ct(scan) && placement_is_reversed(slice) ? -1 : 1) * scan_grid(scan)->thickness;
    for (int axis = 0; axis < 3; axis++)
        frame->corner[axis] = slice->first.position[axis] - volume_centre_offset(scan_grid(scan), frame, axis) +
                              first_plane_height(scan, slice) * frame->normal[axis];
    return true;
}

uint64_t placement_frame_rank(const Slice *slice) {
    const ISMRMRD_EncodingCounters *idx = &slice->first.idx;
    return ((uint64_t)idx->set << 48 | (uint64_t)idx->contrast << 32 | (uint64_t)idx->repetition << 16 | idx->phase);
}

bool placement_same_frame(const Slice *a, const Slice *b) { return placement_frame_rank(a) == placement_frame_rank(b); }

static int by_number(const void *a, const void *b) { return ((const Slice *)a)->number - ((const Slice *)b)->number; }

static int by_counters(const void *a, const void *b) {
    return placement_same_frame(a, b) ? by_number(a, b) : placement_frame_rank(a) > placement_frame_rank(b) ? 1 : -1;
}

void placement_sort_by_counters(Scan *scan) {
    qsort(scan->slices, scan->slice_count, sizeof *scan->slices, by_counters);
}

static double height(const Slice *slice) { return dot3(slice->frame.corner, slice->frame.normal); }

static int by_height(const void *a, const void *b) {
    double difference = height(a) - height(b);
    return difference != 0 ? (difference > 0) - (difference < 0) : by_number(a, b);
}

static bool arrange_frame(Scan *scan, Slice *slices, int count, Error *error) {
    bool parallel = true, coincident = count > 1;
    for (int i = 0; i < count; i++) {
        if (!place(scan, &slices[i], error))
            return false;
        parallel &= dot3(slices[i].frame.normal, slices[0].frame.normal) > 1 - SAME_DIRECTION * SAME_DIRECTION;
        for (int axis = 0; axis < 3; axis++)
            coincident &= slices[i].first.position[axis] == 0;
    }
    if (parallel && coincident) {
        double gap = scan_planes(scan) * (scan_grid(scan)->thickness > 0 ? scan_grid(scan)->thickness : 1);
        for (int i = 0; i < count; i++)
            for (int axis = 0; axis < 3; axis++)
                slices[i].frame.corner[axis] += slices[i].number * gap * slices[i].frame.normal[axis];
        warnings_add(&scan->warnings,
                     "every position is zero, so the slices are stacked by number and their spacing is nominal");
    }
    qsort(slices, count, sizeof *slices, parallel ? by_height : by_number);
    return true;
}

bool placement_arrange(Scan *scan, Error *error) {
    for (int first = 0, end = 0; first < scan->slice_count; first = end) {
        while (end < scan->slice_count && placement_same_frame(&scan->slices[first], &scan->slices[end]))
            end++;
        if (!arrange_frame(scan, scan->slices + first, end - first, error))
            return false;
    }
    return true;
}
