/* An output as a folder: a DICOM series each, a preview, a report, and for a multi-round scan a plot. */
#pragma once

#include "plugin/output.h"

/* An empty file of this name says that the PACS has yet to confirm the folder's series. */
#define FOR_PACS_MARK "waiting-for-pacs"

typedef struct {
    const char *path;
    bool overwrite;
    bool for_pacs;
} Folder;

/* Finds out, before the work is done, whether folder_write would refuse. */
bool folder_check(Folder folder, Error *error);

bool folder_write(Folder folder, const Output *output, Error *error);

/* A new folder `name` inside folder.path, which appears with all its entries at once, and is then on the disk. */
bool folder_write_inside(Folder folder, const char *name, const Output *output, Error *error);
