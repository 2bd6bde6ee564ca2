/* A CT scanner and its image grid, as docs/input.md defines them. Lengths are in millimetres. */
#pragma once

#include "recon/error.h"

/* The projector walks image rows or columns, whichever the central ray crosses more steeply. */
#define CT_MAX_TILT_DEGREES 40.0

typedef enum { BEAM_PARALLEL, BEAM_FAN_FLAT, BEAM_FAN_ARC } Beam;

extern const char *const BEAM_NAMES[4];

typedef struct {
    Beam beam;
    int cells; /* detector columns */
    double pitch, centre;
    double source_to_axis, source_to_detector;
    int columns, rows; /* of the image, which is centred on the axis */
    double pixel[2];   /* along x and y */
} CtGeometry;

bool ct_geometry_check(const CtGeometry *geometry, Error *error);

/* The ray to a fractional detector column is the parallel ray of angle (view angle - tilt) at this offset. */
double ct_ray_tilt(const CtGeometry *geometry, double cell);
double ct_ray_offset(const CtGeometry *geometry, double cell);

double ct_pitch_at_axis(const CtGeometry *geometry);

/* Of the circle that every view sees. Pixels outside it are air. */
double ct_measured_radius(const CtGeometry *geometry);

/* The pixels [first, end) of an image row (axis 0) or column (axis 1) that lie in that circle. */
typedef struct {
    int first, end;
} Span;

Span ct_measured_span(const CtGeometry *geometry, int axis, int line);
Span ct_span_within(const CtGeometry *geometry, double radius, int axis, int line);

static inline int ct_axis_length(const CtGeometry *geometry, int axis) {
    return axis ? geometry->rows : geometry->columns;
}

/* Zeroes the rest of an image row. */
void ct_clear_unmeasured(const CtGeometry *geometry, int row, float *pixels);
