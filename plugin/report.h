/* report.json. docs/output.md lists its fields. */
#pragma once

#include "plugin/certification.h"

/* `certification` is NULL where no calibration was given; `started` is an omp_get_wtime(). NULL when memory runs out.
 */
json_t *report_describe(const Result *result, const Certification *certification, double started);
