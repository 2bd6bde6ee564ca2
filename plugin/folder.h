/* An output as a folder: a DICOM series each, a preview, a report as JSON and as a page, and for a multi-round scan a
 * plot. */
#pragma once

#include "plugin/output.h"

/* An empty file of this name says that the PACS has yet to confirm the folder's series. */
#define FOR_PACS_MARK "waiting-for-pacs"

#define MRD_IMAGES "images.h5"
#define NIFTI_SUFFIX ".nii"

typedef struct Folder {
    const char *path;
    bool overwrite;
    bool for_pacs;
    bool identifies; /* report.html names the patient */
    bool nifti, mrd; /* are for the next, which only the program has the libraries for */
    bool (*add_formats)(const char *root, const struct Folder *folder, const Output *output, Error *error);
} Folder;

/* Finds out, before the work is done, whether folder_write would refuse. */
bool folder_check(Folder folder, Error *error);

bool folder_write(Folder folder, const Output *output, Error *error);

/* A new folder `name` inside folder.path, which appears with all its entries at once, and is then on the disk. */
bool folder_write_inside(Folder folder, const char *name, const Output *output, Error *error);
