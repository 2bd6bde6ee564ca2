/* A result as a folder: a DICOM series each, a preview, a report, and for a multi-round scan a plot. */
#pragma once

#include "plugin/certification.h"

typedef struct {
    const Scan *scan;
    const Result *result;
    const Certification *certification; /* NULL where no calibration was given */
    double started;                     /* the omp_get_wtime() from which the report counts its seconds */
} Output;

/* Finds out, before the work is done, whether output_write would refuse. */
bool output_check(const char *folder, bool overwrite, Error *error);

bool output_write(const char *folder, bool overwrite, const Output *output, Error *error);
