/* Reads one view of DICOM-CT-PD through DCMTK. Values are as the format has them: lengths in millimetres, angles in
 * radians, and elements counted from 1. */
#pragma once

#include "dicom/series.h"
#include "recon/arena.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    Study study;
    const char *series;
    int cells, rows;
    bool is_arc;
    double pitch, row_pitch, centre, centre_row, source_to_axis, source_to_detector, mu_water;
    double angle, z, angular_shift, axial_shift, radial_shift;
    float *values; /* [rows][cells] line integrals, if they were asked for */
} Projection;

typedef enum { FILE_PROJECTION, FILE_OTHER, FILE_REFUSED } ProjectionFile;

/* Other files are those that are not DICOM. Texts and values live in the arena. Turns DCMTK's logging off. */
ProjectionFile dicom_read_projection(const char *path, bool with_values, Arena *arena, Projection *projection,
                                     Error *error);

/* Sound DICOM that is no projection. */
bool dicom_is_other_than_projection(const char *path);

#ifdef __cplusplus
}
#endif
