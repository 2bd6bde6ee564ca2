/* From the views of one slice, or of one cone-beam volume, to its direct image and its inverse problem. */
#pragma once

#include "ct/detector.h"
#include "ct/fbp.h"
#include "ct/kernels.h"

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

/* The direct images of up to CT_STACK slices, the same as one by one but faster. A slice that fails, or has no
 * readouts, gets NULL. */
void ct_direct_problems(const CtScan *scan, const Readouts *readouts, int count, CtOptions options, Problem **problems);

/* What one problem will need, at the most, unless the object is much wider than the image. */
size_t ct_working_bytes(const CtScan *scan, Readouts readouts, bool direct_only);
