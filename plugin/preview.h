/* A PNG of the middle slice of each series, side by side, in their DICOM windows. */
#pragma once

#include "dicom/series.h"

bool preview_write(const char *path, const Series *series, int count, Error *error);
