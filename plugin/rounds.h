/* Reconstructs a scan round by round, each from the readouts scheduled so far, and keeps its record. Calibration and
 * certification both go through this, so that they see the same numbers. */
#pragma once

#include "calibration/perceptual.h"
#include "calibration/schedule.h"
#include "calibration/tasks.h"
#include "plugin/session.h"

typedef struct {
    const Task *items;
    int count;
    Perceptual *perceptual; /* or NULL */
} Tasks;

/* Of a Cartesian protocol: its lines, and the partitions that each must have. */
LineRange rounds_lines(const Scan *scan);
int rounds_partitions(const Scan *scan);

/* The schedule for a full scan like this one. */
bool rounds_schedule(const Scan *scan, const double *accelerations, int count, Arena *arena, Schedule *schedule,
                     Error *error);

/* The round whose lines or views, and no others, every slice has; schedule->rounds for a full scan; otherwise -1. */
int rounds_acquired(const Scan *scan, const Schedule *schedule);

/* The last round whose lines or views every slice has, beside some of later rounds; otherwise -1. */
int rounds_covered(const Scan *scan, const Schedule *schedule);

/* A readout's place in the schedule, or -1. */
int rounds_rank(const Scan *scan, const Schedule *schedule, const Readout *readout);

/* How many of the scan's readouts, noise included, this round is made from. */
size_t rounds_count_readouts(const Scan *scan, const Schedule *schedule, int round);

typedef struct Rounds Rounds;

/* `reference`, series 1 of the full scan, is given only when calibrating. All arguments must outlive the result. */
Rounds *rounds_create(const Scan *scan, const Settings *settings, const Schedule *schedule, Tasks tasks,
                      const Volume *reference, Error *error);
void rounds_free(Rounds *rounds);

/* `scan` is the first one, or a later snapshot with the same slices. */
bool rounds_next(Rounds *rounds, const Scan *scan, Error *error);

/* Of the rounds so far, and of the last. */
const Subject *rounds_record(const Rounds *rounds);
const Result *rounds_result(const Rounds *rounds);
