/* A scan: its header and its readouts, each checked as it arrives and filed under its slice, in any order. */
#pragma once

#include <ismrmrd/ismrmrd.h>

#include "ct/problem.h"
#include "mri/problem.h"
#include "plugin/budget.h"
#include "plugin/encoding.h"
#include "plugin/noise.h"
#include "plugin/sample_store.h"
#include "plugin/warnings.h"

enum { MAX_IMAGES = 1 << 20 };

#define FLAG(name) (1ULL << (ISMRMRD_ACQ_##name - 1))
#define COMPRESSED_FLAGS (FLAG(COMPRESSION1) | FLAG(COMPRESSION2) | FLAG(COMPRESSION3) | FLAG(COMPRESSION4))

/* The readouts that are reconstructed together: a slice, a slab or a cone-beam volume, of one contrast, set, phase and
 * repetition. It gives encoding.planes images. */
typedef struct {
    int number; /* idx.slice; for parallel CT with several detector rows, counted through those too */
    int id;     /* counts slices in the order in which they first came */
    bool ended; /* its last readout says that it is the last, and that is credible */
    bool has_imaging, has_calibration, only_lends;
    ISMRMRD_AcquisitionHeader first; /* of its imaging readouts, if it has any; with their earliest time stamps */
    double lowest, highest;          /* of a cone beam's positions along the axis */
    Frame frame;                     /* of its first plane */
    double plane_step;               /* along the normal */
    Readout *readouts;
    int count, capacity;
    int arrived; /* the count before scan_finish, which lends some readouts and leaves some out */
} Slice;

/* The range of a counter over the imaging readouts so far. */
typedef struct {
    int low, high;
} Extent;

typedef struct {
    Arena arena;
    Header header;
    Corrections corrections;
    Warnings warnings;
    Slice *slices; /* after scan_finish: by set, contrast, repetition and phase, and then along their normal */
    int slice_count, slice_capacity;
    int channels; /* the most that an imaging readout has; 0 before the first */
    bool has_signal;
    Noise noise;
    float dwell;           /* of the first imaging readout */
    size_t rows, readouts; /* all that came; those that were kept for a slice */
    Extent steps[3], contrasts, sets, phases, repetitions;
    float farthest;                 /* of the trajectories' coordinates */
    int revision;                   /* rises whenever something comes that may change the image of every slice */
    const Complex *phase_reference; /* [channels] */
    Budget budget;
    bool is_snapshot, is_part;
    SampleStore samples;
    int *table, table_size; /* finds a slice from its counters */

    /* How the readouts have come so far. */
    int newest; /* the slice of the last one */
    uint32_t last_counter;
    bool interleaved, counter_fell, ended_too_soon;
} Scan;

Scan *scan_create(const char *xml, size_t length, Corrections corrections, Error *error);
void scan_free(Scan *scan);

/* The counts are of the floats that are really there, whatever the head says. */
typedef struct {
    ISMRMRD_AcquisitionHeader head;
    const float *trajectory, *data;
    size_t trajectory_floats, floats;
} Acquisition;

/* Copies what it needs. */
bool scan_add(Scan *scan, const Acquisition *row, Error *error);

/* Settles what only all the readouts show: their order, the centre of k-space or the rotation axis, which calibration
 * serves which slice, the slices' places, and noise whitening. */
bool scan_finish(Scan *scan, Error *error);

/* Of a scan that is still growing: these slices, or with NULL all, as they are now and ready for scan_finish. It shares
 * the samples, which never change, so another thread may use it while more are added. NULL when memory runs out. */
Scan *scan_snapshot(const Scan *scan, const int *ids, int count);

static inline Readouts scan_readouts(const Scan *scan, int slice) {
    return (Readouts){scan->slices[slice].readouts, scan->slices[slice].count};
}

static inline const Volume *scan_grid(const Scan *scan) { return &scan->header.encoding.grid; }
static inline const MriScan *scan_mri(const Scan *scan) { return &scan->header.encoding.mri; }
static inline const CtScan *scan_ct(const Scan *scan) { return &scan->header.encoding.ct; }
static inline int scan_planes(const Scan *scan) { return scan->header.encoding.planes; }
static inline bool scan_is_ct(const Scan *scan) { return scan_grid(scan)->modality == MODALITY_CT; }

/* Images in all. */
static inline int scan_images(const Scan *scan) { return scan->slice_count * scan_planes(scan); }

/* Its readouts are known by their angles: views, spokes or spirals. */
static inline bool scan_has_angles(const Scan *scan) { return scan_is_ct(scan) || scan->header.encoding.is_gridded; }

/* A row's steps and angle, and nothing else. */
Readout scan_locate(const Scan *scan, const Acquisition *row);

/* Of a finished scan: whether a row with this head became a line or view of the image. */
bool scan_is_imaging_row(const Scan *scan, const ISMRMRD_AcquisitionHeader *head);

bool scan_is_undersampled(const Scan *scan);

#define NOT_IN_HU "its attenuation is not known in HU"

/* Why the shipped networks are not to be trusted with this kind of scan, or NULL. */
const char *scan_unfamiliar(const Scan *scan);

typedef struct {
    FbpFilter filter;
    Rings rings;
    Unfolding unfolding;
    bool phase;       /* MRI: also a phase image */
    bool with_counts; /* CT: also the Poisson likelihood */
} DirectOptions;

/* The problem of a slice's readouts, or of some of them. */
Problem *scan_problem(const Scan *scan, int slice, Readouts readouts, DirectOptions options, bool direct_only,
                      Error *error);

/* ct_direct_problems, for a CT scan. */
void scan_direct_problems(const Scan *scan, const Readouts *readouts, int count, DirectOptions options,
                          Problem **problems);

/* What a problem takes, for the largest slice. */
size_t scan_working_bytes(const Scan *scan, bool direct_only);

Frame slice_frame(const Slice *slice, int plane);

/* An empty volume with every plane of every slice, in the arena. */
Volume scan_new_volume(const Scan *scan, Arena *arena);
