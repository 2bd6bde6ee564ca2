/* From the views of one slice to its FBP image and its inverse problem. */
#pragma once

#include "ct/fbp.h"
#include "recon/problem.h"

typedef struct {
    CtGeometry geometry;
    double mu_water; /* per millimetre */
    double photons;  /* a ray; 0 where the scan does not say */
} CtScan;

/* Fewer distinct views than pixels across the image, or too short an arc of them. */
bool ct_is_undersampled(const CtScan *scan, Readouts views);

Problem *ct_problem_create(const CtScan *scan, Readouts views, FbpFilter filter, bool direct_only, Error *error);
