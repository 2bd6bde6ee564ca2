/* Makes a calibration from fully sampled scans. */
#pragma once

#include "calibration/file.h"
#include "plugin/input/intake.h"
#include "plugin/rounds.h"
#include "plugin/shard.h"

typedef struct {
    char *const *paths;
    int path_count;
    Scan *(*read)(const char *path, InputOptions options, Error *error); /* from several threads */
    InputOptions input;
    Settings settings; /* with the model; its progress counts subjects */
    const double *accelerations;
    int round_count;
    Tasks tasks;
    const char *journal; /* a file that keeps finished subjects, so that an interrupted run goes on from there */

    Shard shard; /* with one, the journal is all that comes of a run */

    int repeats, resumed; /* results: scans left out as repeats of a subject, and subjects found in the journal */
} Calibrator;

/* Checks every scan before the long work starts. calibration_close is due even after a failure. */
bool calibrator_run(Calibrator *calibrator, Calibration *calibration, Error *error);
