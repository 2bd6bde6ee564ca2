/* A scan: its header and its readouts, each checked as it arrives and filed under its slice, in any order. */
#pragma once

#include <ismrmrd/ismrmrd.h>

#include "mri/coils.h"
#include "plugin/budget.h"
#include "plugin/header.h"
#include "plugin/sample_store.h"
#include "plugin/warnings.h"

enum { MAX_COILS = 256 };

#define FLAG(name) (1ULL << (ISMRMRD_ACQ_##name - 1))
#define COMPRESSED_FLAGS (FLAG(COMPRESSION1) | FLAG(COMPRESSION2) | FLAG(COMPRESSION3) | FLAG(COMPRESSION4))

typedef struct {
    int number; /* idx.slice */
    int id;     /* counts slices in the order in which they first came */
    bool ended; /* its last readout says that it is the last, and that is credible */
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
    int noise_rows;
    float dwell;           /* of the first imaging readout */
    size_t rows, readouts; /* all that came; those that were kept for a slice */
    Budget budget;
    bool is_snapshot;
    SampleStore samples;

    /* How the readouts have come so far. */
    int newest; /* the slice of the last one */
    uint32_t last_counter;
    bool interleaved, counter_fell, ended_too_soon;
} Scan;

Scan *scan_create(const char *xml, size_t length, Error *error);
void scan_free(Scan *scan);

/* The counts are of the floats that are really there, whatever the head says. */
typedef struct {
    ISMRMRD_AcquisitionHeader head;
    const float *trajectory, *data;
    size_t trajectory_floats, floats;
} Acquisition;

/* Copies what it needs. */
bool scan_add(Scan *scan, const Acquisition *row, Error *error);

/* Orders slices and readouts, places the slices in the patient, and prepares noise whitening. */
bool scan_finish(Scan *scan, Error *error);

/* Of a scan that is still growing: these slices, or with NULL all, as they are now and ready for scan_finish. It shares
 * the samples, which never change, so another thread may use it while more are added. NULL when memory runs out. */
Scan *scan_snapshot(const Scan *scan, const int *ids, int count);

static inline Readouts scan_readouts(const Scan *scan, int slice) {
    return (Readouts){scan->slices[slice].readouts, scan->slices[slice].count};
}

static inline bool scan_is_ct(const Scan *scan) { return scan->header.grid.modality == MODALITY_CT; }

/* Of a finished scan: whether a row with this head became a line or view of the image. */
bool scan_is_imaging_row(const Scan *scan, const ISMRMRD_AcquisitionHeader *head);

bool scan_is_undersampled(const Scan *scan);

/* The problem of a slice's readouts, or of some of them. */
Problem *scan_problem(const Scan *scan, Readouts readouts, FbpFilter filter, bool direct_only, Error *error);

/* An empty volume with the scan's geometry, in the arena. */
Volume scan_new_volume(const Scan *scan, Arena *arena);
