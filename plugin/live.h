/* A scan that is reconstructed while it arrives. The server and the C API are shells over this.
 *
 * One thread pushes readouts, and never waits for a reconstruction. Another, of the scan's own, reconstructs snapshots
 * with the sessions that recon uses. Callbacks come from that side, one at a time. */
#pragma once

#include "plugin/output.h"
#include "plugin/parameters.h"
#include "plugin/shipped.h"

/* A direct image of the middle slice after each round, which carries the decision. */
enum { ROUND_SERIES = 9 };

typedef struct Live Live;

/* One image of a series. Valid during the callback. */
typedef struct {
    Series series; /* its window suits this slice */
    const float *pixels;
    const Scan *scan;
    const Slice *slice;
    int plane;
    const RoundReport *round; /* the latest of a multi-round scan, or NULL */
    const char *reason;       /* why there is no certificate, where one was asked for and that is known */
    Live *live;
} Picture;

/* Of the point that a scanner calls the image's position. */
void picture_position(const Picture *picture, double position[3]);

/* All that it points to must outlive the scan. Callbacks are optional. */
typedef struct {
    const Models *models;
    const Calibration *calibration; /* or NULL */
    Parameters parameters;
    int threads;   /* 0 for all cores; scans that are at work together share them */
    size_t memory; /* 0 for the default */
    void (*on_picture)(void *context, const Picture *picture);
    void (*on_round)(void *context, const RoundReport *report);
    void (*on_progress)(void *context); /* after each slice */
    void *context;
    bool (*find_noise)(void *context, Scan *scan); /* once its header is read; false when memory runs out */
} LiveSetup;

Live *live_start(const LiveSetup *setup, const char *xml, size_t length, Error *error);

/* As scan_add. After a failure, of this or of the reconstruction, every call gives that failure. */
bool live_push(Live *live, const Acquisition *row, Error *error);

/* Ends the scan, and returns once its last image has been given. The output lives until live_free. */
const Output *live_finish(Live *live, Error *error);

/* From any thread or callback. */
void live_cancel(Live *live);

/* For the pushing thread. */
const Scan *live_scan(const Live *live);

/* Cancels what is left. */
void live_free(Live *live);
