/* Certifies a scan against a calibration: as it was acquired, or round by round until it is good enough. */
#pragma once

#include "calibration/certifier.h"
#include "calibration/file.h"
#include "plugin/rounds.h"

typedef enum { DECISION_CONTINUE, DECISION_STOP, DECISION_COMPLETE } Decision;

extern const char *const DECISION_NAMES[3];

typedef struct {
    Verdict verdict; /* NaN and not guaranteed where the round was not judged */
    Decision decision;
    double seconds; /* from the round's last readout to the decision */
} RoundReport;

typedef struct Certification Certification;

typedef struct {
    const Calibration *calibration;
    Goal goal;   /* its task, if it has one, is an index into `tasks` */
    Tasks tasks; /* intervals are reported for these */
    void (*on_round)(void *context, const Certification *certification); /* optional */
    void *context;
} Request;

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

    Rounds *walk;
    Session *plain;
};

/* Both fill a zeroed certification, and certification_close is due even after a failure. Having no certificate is
 * no failure. */

/* One scan as it is, by the one-round rule. */
bool certification_of_scan(Certification *self, const Scan *scan, const Settings *settings, const Request *request,
                           Error *error);

/* Plays a full scan round by round. Each round sees only the readouts scheduled so far. */
bool certification_acquire(Certification *self, const Scan *scan, const Settings *settings, const Request *request,
                           Error *error);

void certification_close(Certification *self);

/* The certificate as a sentence, in the arena; NULL where there is none. */
const char *certification_sentence(const Certification *self, Arena *arena);

/* A value of the goal's metric, or a width, with its unit. A bound is rounded so that it stays true. */
const char *certification_format(const Certification *self, double value, bool is_bound, Arena *arena);
