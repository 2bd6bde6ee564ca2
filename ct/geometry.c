#include "ct/geometry.h"

#include <math.h>

#include "recon/vectors.h"

const char *const BEAM_NAMES[4] = {"parallel", "fan-flat", "fan-arc", NULL};

static const double MAX_PITCH_RATIO = 64;

bool ct_geometry_check(const CtGeometry *geometry, Error *error) {
    if (geometry->cells < 8)
        return FAIL(error, "a view has %d detector columns; at least 8 are needed", geometry->cells);
    if (geometry->centre < 1 || geometry->centre > geometry->cells - 2)
        return FAIL(error, "detector_center (%g) lies outside the %d detector columns", geometry->centre,
                    geometry->cells);
    if (geometry->beam != BEAM_PARALLEL && geometry->source_to_detector < geometry->source_to_axis)
        return FAIL(error, "source_to_detector_mm is less than source_to_isocenter_mm");
    double tilt = fmax(-ct_ray_tilt(geometry, -0.5), ct_ray_tilt(geometry, geometry->cells - 0.5)) * 180 / M_PI;
    if (tilt > CT_MAX_TILT_DEGREES)
        return FAIL(error, "a half fan angle of %.0f degrees is not supported; the limit is %g", tilt,
                    CT_MAX_TILT_DEGREES);
    for (int axis = 0; axis < 2; axis++) {
        double ratio = geometry->pixel[axis] / ct_pitch_at_axis(geometry);
        if (ratio > MAX_PITCH_RATIO || ratio < 1 / MAX_PITCH_RATIO)
            return FAIL(error, "detector_pitch_mm (%g) does not fit pixels of %g mm: check the units", geometry->pitch,
                        geometry->pixel[axis]);
    }
    return true;
}

double ct_ray_tilt(const CtGeometry *geometry, double cell) {
    if (geometry->beam == BEAM_PARALLEL)
        return 0;
    double ratio = (cell - geometry->centre) * geometry->pitch / geometry->source_to_detector;
    return geometry->beam == BEAM_FAN_ARC ? ratio : atan(ratio);
}

double ct_ray_offset(const CtGeometry *geometry, double cell) {
    return geometry->beam == BEAM_PARALLEL ? (cell - geometry->centre) * geometry->pitch
                                           : geometry->source_to_axis * sin(ct_ray_tilt(geometry, cell));
}

double ct_pitch_at_axis(const CtGeometry *geometry) {
    return geometry->pitch *
           (geometry->beam == BEAM_PARALLEL ? 1 : geometry->source_to_axis / geometry->source_to_detector);
}

double ct_measured_radius(const CtGeometry *geometry) {
    return fmin(-ct_ray_offset(geometry, -0.5), ct_ray_offset(geometry, geometry->cells - 0.5));
}

Span ct_measured_span(const CtGeometry *geometry, int axis, int line) {
    return ct_span_within(geometry, ct_measured_radius(geometry), axis, line);
}

Span ct_span_within(const CtGeometry *geometry, double radius, int axis, int line) {
    double length = ct_axis_length(geometry, axis);
    double height = (line - (ct_axis_length(geometry, !axis) - 1) / 2.0) * geometry->pixel[!axis];
    if (fabs(height) > radius)
        return (Span){0, 0};
    double reach = sqrt(radius * radius - height * height) / geometry->pixel[axis];
    int first = (int)fmax(0, ceil((length - 1) / 2 - reach));
    return (Span){first, MAX(first, (int)length - first)};
}

void ct_clear_unmeasured(const CtGeometry *geometry, int row, float *pixels) {
    Span span = ct_measured_span(geometry, 0, row);
    vector_fill(pixels, 0, span.first);
    vector_fill(pixels + span.end, 0, geometry->columns - span.end);
}
