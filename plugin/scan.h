/* A scan: its header and its readouts, each checked as it arrives and filed under its slice, in any order. */
#pragma once

#include <ismrmrd/ismrmrd.h>

#include "mri/coils.h"
#include "plugin/header.h"
#include "plugin/warnings.h"

enum { MAX_COILS = 256 };

typedef struct {
    int number; /* idx.slice */
    ISMRMRD_AcquisitionHeader first;
    Frame frame;
    Readout *readouts;
    int count, capacity;
} Slice;

typedef struct {
    Arena arena;
    Header header;
    Warnings warnings;
    Slice *slices; /* after scan_finish, in order along their normal */
    int slice_count, slice_capacity;
    int channels; /* 0 before the first readout */
    bool has_signal;
    struct NoiseRow *noise;
    size_t rows, bytes;
} Scan;

Scan *scan_create(const char *xml, size_t length, Error *error);
void scan_free(Scan *scan);

/* Copies the samples. `floats` is how many are really there, whatever the head says. */
bool scan_add(Scan *scan, const ISMRMRD_AcquisitionHeader *head, const float *data, size_t floats, Error *error);

/* Orders slices and readouts, places the slices in the patient, and prepares noise whitening. */
bool scan_finish(Scan *scan, Error *error);

static inline Readouts scan_readouts(const Scan *scan, int slice) {
    return (Readouts){scan->slices[slice].readouts, scan->slices[slice].count};
}

static inline bool scan_is_ct(const Scan *scan) { return scan->header.grid.modality == MODALITY_CT; }

bool scan_is_undersampled(const Scan *scan);

/* The problem of a slice's readouts, or of some of them. */
Problem *scan_problem(const Scan *scan, Readouts readouts, FbpFilter filter, bool direct_only, Error *error);

/* An empty volume with the scan's geometry, in the arena. */
Volume scan_new_volume(const Scan *scan, Arena *arena);
