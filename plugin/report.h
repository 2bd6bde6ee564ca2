/* report.json. docs/output.md lists its fields. */
#pragma once

#include "plugin/certification.h"

/* `certification` is NULL where no calibration was given. */
bool report_write(const char *path, const Result *result, const Certification *certification, double seconds,
                  Error *error);
