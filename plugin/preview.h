/* A PNG of the middle slice of each series, side by side, in their DICOM windows. */
#pragma once

#include "dicom/series.h"

bool preview_write(const char *path, const Series *series, int count, Error *error);

/* A row for each component: the image, moved along it from -3 to 3 standard deviations. */
bool preview_write_components(const char *path, const Series *image, const Series *components, int count, Error *error);
