/* From the readouts of one slice or slab to its direct image and its inverse problem. */
#pragma once

#include "mri/scan.h"
#include "recon/problem.h"

/* How missing lines are made up in the direct image. The default is SENSE, or GRAPPA where no coil maps fit. */
typedef enum { UNFOLD_AUTO, UNFOLD_SENSE, UNFOLD_GRAPPA } Unfolding;

extern const char *const UNFOLDING_NAMES[4];

typedef struct {
    Unfolding unfolding;
    bool direct_only;
    const Complex *phase_reference; /* [coils]: the phase image is that of this combination; NULL for no such image */
} MriOptions;

/* Cartesian: some line of the protocol is missing. Otherwise: the readouts leave gaps that would alias. */
bool mri_is_undersampled(const MriScan *scan, Readouts readouts);

/* The lines about the centre are too few for coil maps; or, for a non-Cartesian scan, more would help. */
bool mri_lacks_calibration(const MriScan *scan, Readouts readouts);

/* The readouts must all have one channel count. The direct image of a scan with no gaps is the coils' root sum of
 * squares. */
Problem *mri_problem_create(const MriScan *scan, Readouts readouts, MriOptions options, Error *error);

/* What that will need, at the most. */
size_t mri_working_bytes(const MriScan *scan, Readouts readouts, bool direct_only);
