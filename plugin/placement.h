/* Where a scan's slices lie in the patient, and their order. */
#pragma once

#include "plugin/scan.h"

/* A head's position along its normal, and a move along that. */
double placement_height(const ISMRMRD_AcquisitionHeader *head);
void placement_raise(ISMRMRD_AcquisitionHeader *head, double distance);

/* Of a slice that has its place: slice_dir points against its normal. */
bool placement_is_reversed(const Slice *slice);

/* Two readouts of a slice have one orientation and one position, or with `may_rise` one axis. */
bool placement_is_unchanged(const ISMRMRD_AcquisitionHeader *first, const ISMRMRD_AcquisitionHeader *head,
                            bool may_rise, Error *error);

/* A frame is the slices of one set, contrast, repetition and phase, and frames are sorted by those. */
uint64_t placement_frame_rank(const Slice *slice);
bool placement_same_frame(const Slice *a, const Slice *b);

void placement_sort_by_counters(Scan *scan);

/* Gives each slice its place, and sorts those of each frame along their normal. */
bool placement_arrange(Scan *scan, Error *error);
