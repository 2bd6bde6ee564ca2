/* What a user may choose about one scan, under the same names on the command line, on the wire and in the C API. */
#pragma once

#include "plugin/certification.h"
#include "plugin/option.h"

/* The sampler's numbers are negative until they are given, since a calibration supplies their defaults. */
typedef struct {
    int method, filter, steps, samples, seed, metric, rule, interval, round_ends, unfolding, rings, likelihood,
        components;
    bool phase;
    int device;
    const Device *opened; /* by parameters_open_device */
    Corrections corrections;
    double guidance, alpha, shift;
    const char *target, *perceptual;
    TextList tasks;
} Parameters;

enum { ROUND_ENDS_COUNTED, ROUND_ENDS_FLAGGED };
enum { PARAMETER_COUNT = 25 };

Parameters parameters_default(void);

void parameters_list(Parameters *parameters, Option options[PARAMETER_COUNT]);

/* Names match whatever their case, dashes and underscores. Its name is NULL where there is none. */
Option parameters_option(Parameters *parameters, const char *name);

/* Checks that they agree with each other. `calibrated` says whether there will be a calibration. */
bool parameters_goal(const Parameters *parameters, bool calibrated, Goal *goal, Error *error);

/* The learned method that they call for, should one be needed. The calibration may be NULL. */
Method parameters_learned(const Parameters *parameters, const Calibration *calibration);

/* The model and the calibration may be NULL. */
Settings parameters_settings(const Parameters *parameters, const Model *model, const Calibration *calibration);

bool parameters_open_device(Parameters *parameters, Error *error);

/* parameters_close_tasks is due even after a failure. */
bool parameters_open_tasks(const Parameters *parameters, Arena *arena, Tasks *tasks, Error *error);
void parameters_close_tasks(Tasks *tasks);
