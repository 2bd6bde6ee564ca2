/* How scan_add files a row: the steps that both modalities share, and each one's own. */
#pragma once

#include "plugin/scan.h"

#define NOT_FINITE "its samples hold NaN or infinity"

/* Under the slice of this number and the head's counters. */
bool filing_put(Scan *scan, const ISMRMRD_AcquisitionHeader *head, int number, Readout readout, Error *error);

/* Room that lasts as long as the scan, or NULL. */
float *filing_room(Scan *scan, size_t floats, Error *error);

bool filing_mri(Scan *scan, const Acquisition *row, Error *error);
bool filing_ct(Scan *scan, const Acquisition *row, Error *error);

/* That of a spoke or a spiral. */
float filing_trajectory_angle(const Acquisition *row);
