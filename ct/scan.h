/* A CT scan, as docs/input.md defines it. Lengths are in millimetres. */
#pragma once

#include "ct/geometry.h"

typedef struct {
    CtGeometry geometry;
    double mu_water; /* per millimetre; 0 where the scan does not say, as for the next */
    double photons;  /* a ray */
    bool has_counts; /* the samples are photon counts, not line integrals */
    bool lacks_centre;

    bool is_cone; /* the rest is for a cone beam */
    double row_pitch, centre_row;
    int planes;
    double thickness;
} CtScan;
