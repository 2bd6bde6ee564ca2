/* Images as input and as further output. ITK is slow to load, so it is a module that only these open. */
#pragma once

#include "dicom/export.h"
#include "plugin/folder.h"
#include "plugin/option.h"

static inline Option images_series_option(const char **choice) {
    return (Option){"series", "S", "of an export with several: the label that info shows, or the UID", .text = choice};
}

/* A PACS export, or a file of images. `choice` may be NULL. `series` has no slices unless they were DICOM. */
bool images_read(const char *path, const char *choice, Arena *arena, Volume *volume, ExportSeries *series,
                 Error *error);
bool images_read_series(const ExportSeries *series, Arena *arena, Volume *volume, Error *error);

/* Folder.add_formats. */
bool images_write(const char *root, const Folder *folder, const Output *output, Error *error);
