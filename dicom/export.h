/* Sorts the files of a PACS export into series, by their tags alone. */
#pragma once

#include "dicom/series.h"
#include "recon/arena.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Images of one series, size and orientation. */
typedef struct {
    const char *label; /* its SeriesNumber; later ones with that number get .2, .3 and so on */
    const char *uid, *description;
    const char *flaw; /* why it cannot be read, or NULL */
    Study study;
    Modality modality;
    bool is_localiser, lacks_lengths;
    int columns, rows, slices, file_count;
    const char **files;   /* in order along the normal */
    SourceImage *sources; /* [slices] */
} ExportSeries;

typedef struct {
    ExportSeries *series; /* by patient, study and number */
    int count;
    int unreadable; /* DICOM files too damaged to tell their series */
} Export;

/* `path` is a file, a DICOMDIR, or a folder with all below it. What is not an image is passed over, and of copies one
 * is kept. All lives in the arena. */
bool dicom_sort_export(const char *path, Arena *arena, Export *found, Error *error);

#ifdef __cplusplus
}
#endif
