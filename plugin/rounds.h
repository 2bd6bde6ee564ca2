/* Reconstructs a scan round by round, each from the readouts scheduled so far, and keeps its record. Calibration and
 * certification both go through this, so that they see the same numbers. */
#pragma once

#include "calibration/schedule.h"
#include "calibration/tasks.h"
#include "plugin/session.h"

typedef struct {
    const Task *items;
    int count;
} Tasks;

/* The schedule for a full scan like this one. */
bool rounds_schedule(const Scan *scan, const double *accelerations, int count, Arena *arena, Schedule *schedule,
                     Error *error);

/* The round whose lines or views, and no others, every slice has; schedule->rounds for a full scan; otherwise -1. */
int rounds_acquired(const Scan *scan, const Schedule *schedule);

typedef struct Rounds Rounds;

/* `reference`, series 1 of the full scan, is given only when calibrating. All arguments must outlive the result. */
Rounds *rounds_create(const Scan *scan, const Settings *settings, const Schedule *schedule, Tasks tasks,
                      const Volume *reference, Error *error);
void rounds_free(Rounds *rounds);

bool rounds_next(Rounds *rounds, Error *error);

/* Of the rounds so far, and of the last. */
const Subject *rounds_record(const Rounds *rounds);
const Result *rounds_result(const Rounds *rounds);
