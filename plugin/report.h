/* report.json. docs/output.md lists its fields. */
#pragma once

#include "plugin/session.h"

bool report_write(const char *path, const Result *result, double seconds, Error *error);
