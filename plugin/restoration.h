/* Restores images, slice by slice, with the methods that reconstruct scans. */
#pragma once

#include "plugin/session.h"
#include "recon/degradation.h"

typedef struct {
    Arena arena;
    Degradation degradation;    /* its kind, values and noise */
    bool simulates;             /* the input is clean, and is degraded first */
    const SourceImage *sources; /* optional */
    Result result;
} Restoration;

/* `settings` name a method. `study` may be blank; it, the input and `problem`, which is the degradation as text, must
 * outlive the result. Free the arena even after a failure. */
bool restoration_run(Restoration *self, const Volume *input, const Study *study, const char *problem,
                     const Settings *settings, Error *error);
