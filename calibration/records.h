/* What is kept of a multi-round scan: a few numbers a slice and round, and no image. */
#pragma once

#include "calibration/metrics.h"

/* All in decibels. Features are mean squares, below the squared peak. */
typedef enum {
    FEATURE_SPREAD,     /* of the samples about series 2 */
    FEATURE_FLOOR,      /* what the reference's own noise will add to the error */
    FEATURE_CORRECTION, /* of the last hard step */
    FEATURE_FROM_DIRECT,
    FEATURE_NOISE,
    FEATURE_GRADIENT,
    FEATURE_ENERGY,
    FEATURE_REVEALED, /* the last round's image, corrected by this round's data alone */
    FEATURE_CHANGE,   /* from the last round's image to this one's */
    FEATURES
} Feature;

typedef struct {
    double measured[METRICS]; /* against the reference; NaN outside calibration */
    double sampled[METRICS];  /* against the samples */
    double features[FEATURES];
} SliceRecord;

enum { DESCRIPTORS = 14, MAX_ROUNDS = 32, MAX_TASKS = 8 };

typedef struct {
    int rounds, tasks, samples;
    bool perceptual; /* that metric is kept too */
} RecordShape;

typedef struct {
    int slice_count;
    SliceRecord *slices;             /* [rounds][slices] */
    double *task_samples;            /* [rounds][tasks][samples] */
    double task_truths[MAX_TASKS];   /* NaN outside calibration */
    double descriptors[DESCRIPTORS]; /* of the first round, for the out-of-distribution test */
} Subject;

static inline SliceRecord *subject_slices(const Subject *subject, int round) {
    return subject->slices + (size_t)round * subject->slice_count;
}

static inline double *subject_task_samples(const Subject *subject, RecordShape shape, int round, int task) {
    return subject->task_samples + ((size_t)round * shape.tasks + task) * shape.samples;
}

static inline bool subject_init(Subject *subject, RecordShape shape, int slices, Arena *arena) {
    *subject = (Subject){.slice_count = slices,
                         .slices = NEW(arena, SliceRecord, (size_t)shape.rounds * slices),
                         .task_samples = NEW(arena, double, (size_t)shape.rounds *shape.tasks *shape.samples)};
    return !arena->failed;
}
