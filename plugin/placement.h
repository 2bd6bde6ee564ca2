/* Where a scan's slices lie in the patient. */
#pragma once

#include "plugin/scan.h"

/* Two readouts of a slice have one position and orientation. */
bool placement_is_unchanged(const ISMRMRD_AcquisitionHeader *first, const ISMRMRD_AcquisitionHeader *head,
                            Error *error);

/* Gives each slice its frame, and sorts the slices along their normal. */
bool placement_arrange(Scan *scan, Error *error);
