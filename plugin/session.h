/* Reconstructs a scan. Every interface is a shell over this, and so gives the same pixels. */
#pragma once

#include "calibration/features.h"
#include "plugin/method.h"
#include "plugin/scan.h"

typedef struct Result Result;

typedef struct {
    double residual, noise_level;
    const char *warnings[PROBLEM_WARNINGS], *unfamiliar; /* as the problem's */
    bool by_grappa;
} SliceSummary;

/* For a scan that is reconstructed as it arrives. Called from several threads at once, and never in a round. */
typedef struct {
    /* Whether an earlier run's slice is still right; and fills the slice from it. */
    bool (*remembers)(void *context, const Result *result, int slice);
    void (*recall)(void *context, const Result *result, int slice, SliceSummary *summary);
    void (*show_direct)(void *context, const Result *result, int slice, bool by_grappa);
    void (*keep)(void *context, const Result *result, int slice, const SliceSummary *summary);
    void *context;
} SliceHooks;

typedef struct {
    /* The default is the direct image alone for a full scan. For any other it is `learned`, or tv where the scan is
     * unlike those that the model was trained on. */
    Method method, learned;
    bool is_default;      /* the user named no method */
    const char *fallback; /* why the default is tv, if it is */
    DirectOptions direct;
    const Model *model;      /* for the learned method */
    SamplerSettings sampler; /* 0 steps mean the default */
    int samples;             /* 0, or at least 2 */
    int components;
    const Device *device; /* for the method; NULL is the CPU */
    uint64_t seed;
    void (*progress)(void *context, int done, int total); /* optional; never called by two threads at once */
    void *context;
    const SliceHooks *hooks;      /* optional */
    const atomic_bool *cancelled; /* optional: a run fails soon after it is set */
} Settings;

Settings settings_default(void);

/* What the settings mean for this scan. */
Method settings_method(const Settings *settings, const Scan *scan);

/* Fills in the defaults that depend on the scan or the model, and checks that the two fit. */
bool settings_resolve(Settings *settings, const Scan *scan, Error *error);

struct Result {
    const Scan *scan; /* NULL for restored images, which have the next three */
    const Study *study;
    const SourceImage *sources; /* for each slice, if they were DICOM */
    const char *problem;
    Settings settings;    /* as used: no defaults are left in them */
    Volume direct, phase; /* `values` is NULL where there is none */
    MethodVolumes made;
    bool undersampled, by_grappa;
    bool is_blind;                /* the operator is unknown, so nothing holds the image to the data */
    double residual, noise_level; /* of the slice with the largest residual; the level is 0 for a direct image, and the
                                     residual NaN where it is not known */
    double residual_over_noise;   /* the largest over slices */
    Warnings warnings;
};

enum { RESULT_VOLUMES = 4 + MAX_COMPONENTS };

/* Those that its settings call for. Returns how many. */
int result_list_volumes(Result *result, bool with_phase, Volume *volumes[RESULT_VOLUMES]);

/* The residuals and the warnings: of each slice, and then of the whole. */
void result_add_slice(Result *result, const SliceSummary *slice);
void result_check(Result *result);

/* One round of a multi-round scan. */
typedef struct {
    const Scan *scan;         /* with the slices of the session's first, and perhaps more readouts */
    const Readouts *readouts; /* for each slice; they hold those of the round before */
    /* Called for each learned image, from several threads at once. */
    bool (*observe)(void *context, int image, const Evidence *evidence, Error *error);
    void *context;
} Round;

/* Works with the calling thread's OpenMP thread count. The scan and the model must outlive it. */
typedef struct Session Session;

Session *session_create(const Scan *scan, const Settings *settings, Error *error);
void session_free(Session *session);

/* Reconstructs the whole scan, or one round of it. A round starts from the one before. */
bool session_run(Session *session, const Round *round, Error *error);

/* Valid until the next run. */
const Result *session_result(const Session *session);

/* Creates a session and runs it on the whole scan. */
Session *session_reconstruct(const Scan *scan, const Settings *settings, Error *error);
