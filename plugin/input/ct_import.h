/* Turns CT data of another format into a scan by our own convention. */
#pragma once

#include "plugin/input/intake.h"

typedef struct {
    const char *identifier;
    Study study; /* texts may be NULL */
    int cells, rows, matrix, planes;
    double pixel, thickness;
    double pitch, row_pitch, centre, centre_row, source_to_axis, source_to_detector, mu_water; /* NaN where unknown */
    bool has_counts, lacks_lengths;
} CtFacts;

CtFacts ct_import_unknown(void);

bool ct_import_header(Intake *intake, const CtFacts *facts, Error *error);

/* A head for the next view, which the caller completes. */
ISMRMRD_AcquisitionHeader ct_import_head(const CtFacts *facts, int view, double angle);

/* values[row * row_stride + cell]. `work` has room for two floats a pixel, and starts as zeros. */
bool ct_import_view(Intake *intake, ISMRMRD_AcquisitionHeader head, const float *values, size_t row_stride, float *work,
                    Error *error);
