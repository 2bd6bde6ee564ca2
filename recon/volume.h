/* A stack of slices in the patient's space: DICOM's LPS axes, in millimetres. */
#pragma once

#include <stddef.h>

typedef enum { MODALITY_CT, MODALITY_MRI, MODALITY_UNKNOWN } Modality;

typedef struct {
    double corner[3];                     /* the centre of the first pixel */
    double across[3], down[3], normal[3]; /* where the column and the row index grow, and their cross product */
} Frame;

typedef struct {
    Modality modality;
    int columns, rows, slices;
    double pixel[2], thickness; /* pixel[0] is the distance between columns */
    Frame *frames;
    float *values;                   /* [slices][rows][columns] */
    bool lacks_lengths, lacks_water; /* a CT file gave none: pixels are 1 wide; values are attenuation, not HU */
} Volume;

static inline bool volume_is_in_hu(const Volume *volume) {
    return volume->modality == MODALITY_CT && !volume->lacks_water;
}
static inline size_t volume_slice_size(const Volume *volume) { return (size_t)volume->rows * volume->columns; }
static inline float *volume_slice(const Volume *volume, int slice) {
    return volume->values + slice * volume_slice_size(volume);
}

/* From a slice's first pixel to the point that a scanner calls its position: the rotation axis lies midway across a
 * CT image, and an FFT is centred on pixel size / 2. */
static inline double volume_centre_offset(const Volume *volume, const Frame *frame, int axis) {
    int column = volume->columns / 2, row = volume->rows / 2;
    double x = volume->modality == MODALITY_CT ? (volume->columns - 1) / 2.0 : column;
    double y = volume->modality == MODALITY_CT ? (volume->rows - 1) / 2.0 : row;
    return x * volume->pixel[0] * frame->across[axis] + y * volume->pixel[1] * frame->down[axis];
}

static inline double dot3(const double a[3], const double b[3]) { return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]; }

static inline void frame_set_normal(Frame *frame) {
    for (int axis = 0; axis < 3; axis++) {
        int next = (axis + 1) % 3, last = (axis + 2) % 3;
        frame->normal[axis] = frame->across[next] * frame->down[last] - frame->across[last] * frame->down[next];
    }
}
