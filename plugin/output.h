/* A result as a folder: a DICOM series each, a preview and a report. */
#pragma once

#include "plugin/session.h"

/* Finds out, before the work is done, whether output_write would refuse. */
bool output_check(const char *folder, bool overwrite, Error *error);

/* `started` is the omp_get_wtime() from which the report counts its seconds. */
bool output_write(const char *folder, bool overwrite, const Scan *scan, const Result *result, double started,
                  Error *error);
