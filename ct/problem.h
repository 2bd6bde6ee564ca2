/* From the views of one slice, or of one cone-beam volume, to its direct image and its inverse problem. */
#pragma once

#include "ct/detector.h"
#include "ct/fbp.h"

typedef struct {
    FbpFilter filter;
    Rings rings;
    bool direct_only;
    bool with_counts; /* also the Poisson likelihood */
    double centre_z;  /* of a cone beam's volume, on the scale of Readout.z */
} CtOptions;

/* Fewer distinct views in a turn than pixels across the image, or too short an arc of them. */
bool ct_is_undersampled(const CtScan *scan, Readouts readouts);

/* ct_find_axis on the detector row nearest the source's plane. */
bool ct_locate_axis(const CtScan *scan, Readouts readouts, double *centre, double *mismatch, Error *error);

Problem *ct_problem_create(const CtScan *scan, Readouts readouts, CtOptions options, Error *error);

/* What that will need, at the most, unless the object is much wider than the image. */
size_t ct_working_bytes(const CtScan *scan, Readouts readouts, bool direct_only);
