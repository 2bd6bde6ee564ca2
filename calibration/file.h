/* A calibration and its JSON file. docs/calibration.md describes the format. */
#pragma once

#include <jansson.h>

#include "calibration/schedule.h"

/* A calibration with no perceptual metric is written in format 1. */
enum { CALIBRATION_FORMAT = 2 };

typedef struct {
    Arena arena;
    json_t *binding; /* an object: what a scan and its reconstruction must share with the calibration's */
    Schedule schedule;
    RecordShape shape;
    const char *tasks[MAX_TASKS];
    Subject *subjects; /* in an order that owes nothing to their results */
    int subject_count;
} Calibration;

/* Fills a zeroed calibration; calibration_close is due even after a failure. */
bool calibration_read(const char *path, Calibration *calibration, Error *error);
bool calibration_write(const char *path, const Calibration *calibration, Error *error);
void calibration_close(Calibration *calibration);

/* Everything but the subjects. NULL when memory runs out. */
json_t *calibration_setup_to_json(const Calibration *calibration);

json_t *subject_to_json(const Subject *subject, RecordShape shape);
bool subject_from_json(json_t *json, RecordShape shape, Arena *arena, Subject *subject);

/* With as many digits as the records have. */
#define CALIBRATION_JSON_FLAGS (JSON_REAL_PRECISION(7) | JSON_ENCODE_ANY)
