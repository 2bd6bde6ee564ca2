/* From the k-space lines of one slice to its direct image and its inverse problem. */
#pragma once

#include "mri/scan.h"
#include "recon/problem.h"

/* Some line of the encoded matrix has no imaging readout. */
bool mri_is_undersampled(const MriScan *scan, Readouts readouts);

/* The direct image is the coils' root sum of squares for a full scan, and CG-SENSE otherwise. */
Problem *mri_problem_create(const MriScan *scan, Readouts readouts, bool direct_only, Error *error);
