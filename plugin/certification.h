/* Certifies a scan against a calibration: as it was acquired, or round by round until it is good enough. */
#pragma once

#include "calibration/certifier.h"
#include "calibration/file.h"
#include "plugin/rounds.h"

typedef enum { DECISION_CONTINUE, DECISION_STOP, DECISION_COMPLETE } Decision;

extern const char *const DECISION_NAMES[3];

/* What the scanner is told after a round. */
typedef struct {
    int number; /* from 1; 0 opens the scan, and only says what to acquire first */
    Decision decision;
    int acquired, total;    /* lines or views of a slice: so far, and in the full scan */
    double estimate, bound; /* NaN where the round was not judged, and where the rule does not guarantee the bound */
    double width;           /* of the interval, if the target is one; without a guarantee */
    double seconds;         /* from the round's last readout to the decision */

    /* The rest of the scan, so that a scanner can go on when a decision is late. Nothing after a stop. */
    int rounds_left;
    const int *ends;         /* what `acquired` will be after each */
    const int *steps;        /* in the order of acquisition */
    const double *positions; /* the same as rows of k-space, or as view angles */
} RoundReport;

/* With no verdict in it. A schedule of no steps has no rounds: the whole protocol is due. */
RoundReport round_describe(const Schedule *schedule, int number, Decision decision);

static inline int round_next_count(const RoundReport *report) {
    return report->rounds_left ? report->ends[0] - report->acquired : 0;
}

typedef struct Certification Certification;

typedef struct {
    const Calibration *calibration;
    Goal goal;   /* its task, if it has one, is an index into `tasks` */
    Tasks tasks; /* intervals are reported for these */
    /* Optional. `scan` is what the round was judged from. */
    void (*on_round)(void *context, const RoundReport *report, const Scan *scan);
    void *context;
} Request;

static inline const char *request_metric_name(const Request *request) {
    return request->goal.metric == METRIC_PERCEPTUAL && request->tasks.perceptual ? request->tasks.perceptual->name
                                                                                  : METRIC_NAMES[request->goal.metric];
}

struct Certification {
    Arena arena;
    Request request;
    Modality modality;
    const Result *result; /* the images to write */

    const char *reason; /* why there is no certificate; NULL where there is one */
    Verdict verdict, intervals[MAX_TASKS];
    int calibrating; /* subjects */
    double p_value;  /* of the out-of-distribution test; NaN where it did not run */

    Schedule schedule; /* for a multi-round scan, with its rounds so far */
    RoundReport rounds[MAX_ROUNDS + 1];
    int round_count;
    size_t unused; /* readouts that came after the certified round */

    Settings settings;
    bool has_own_schedule;  /* the calibration's does not fit */
    size_t judged_readouts; /* of the last round */
    Certifier *certifiers;
    Rounds *walk;
    Session *plain;
};

/* The next three fill a zeroed certification, and certification_close is due even after a failure. Having no
 * certificate is no failure. */

/* One scan as it is, by the one-round rule. */
bool certification_of_scan(Certification *self, const Scan *scan, const Settings *settings, const Request *request,
                           Error *error);

/* Plays a full scan round by round. Each round sees only the readouts scheduled so far. */
bool certification_acquire(Certification *self, const Scan *scan, const Settings *settings, const Request *request,
                           Error *error);

/* For a scan that has yet to arrive: of it, only the header is needed. */
bool certification_begin(Certification *self, const Scan *scan, const Settings *settings, const Request *request,
                         Error *error);

/* Judges the next round, whose last readout came at the omp_get_wtime() `arrived`. The snapshots given here and to
 * certification_end must outlive the certification. */
bool certification_next(Certification *self, const Scan *so_far, double arrived, Error *error);

/* `whole` says that the scanner has nothing left to acquire. */
bool certification_end(Certification *self, const Scan *scan, bool whole, Error *error);

/* That a scan can be played round by round. */
bool certification_check_full(const Scan *scan, Error *error);

void certification_close(Certification *self);

/* The certificate as a sentence, in the arena; NULL where there is none. */
const char *certification_sentence(const Certification *self, Arena *arena);

/* A value of the goal's metric, or a width, with its unit. A bound is rounded so that it stays true. */
const char *goal_format(const Goal *goal, Modality modality, double value, bool is_bound, Arena *arena);
