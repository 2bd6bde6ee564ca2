/* A multi-round scan: the order of its lines or views, and where each round ends. Each round holds the one before. */
#pragma once

#include "calibration/records.h"
#include "recon/error.h"

typedef struct {
    int count;         /* of the full scan */
    int *steps;        /* kspace_encode_step_1 of each, in the order of acquisition */
    double *positions; /* the same as rows of k-space, or as view angles in radians */
    int rounds;        /* not counting the last, which completes the scan */
    int ends[MAX_ROUNDS + 1];
} Schedule;

/* "fine", "doubling", or falling accelerations like "8,4,2". Returns how many there are, or 0. */
int schedule_parse(const char *text, double accelerations[MAX_ROUNDS], Error *error);

/* The rows `low` to `high` of a k-space that has `count`, and whose row 0 has the step `first_step`. */
typedef struct {
    int count, first_step, low, high;
} LineRange;

/* Cartesian MRI. These three return false when memory runs out, or no round is left. */
bool schedule_lines(Schedule *schedule, LineRange lines, const double *accelerations, int rounds, Arena *arena,
                    Error *error);

/* CT: the views of a full scan. `period` is the angle after which views repeat. It is 0 for a helix, whose two ends
 * come first, since they fix where its slices lie. */
bool schedule_views(Schedule *schedule, int count, const int *steps, const double *angles, double period,
                    const double *accelerations, int rounds, Arena *arena, Error *error);

/* Spokes or spirals: each is the free one nearest to the golden angle on from the last. */
bool schedule_spokes(Schedule *schedule, int count, const int *steps, const double *angles, double period,
                     const double *accelerations, int rounds, Arena *arena, Error *error);

/* The place in the order of the line or view at this position, or -1. Of several there, the one with this step. */
int schedule_rank(const Schedule *schedule, bool is_angle, double position, int step);
