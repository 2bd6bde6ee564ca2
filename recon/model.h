/* A trained network with the metadata that says how to run it: see docs/models.md. Immutable, so threads share it. */
#pragma once

#include "recon/graph.h"

enum { MODEL_FORMAT = 1, MODEL_MAX_STEPS = 32 };

typedef enum { HINT_BACKPROJECTION, HINT_LEAST_SQUARES, HINT_TV } Hint;

typedef struct {
    Graph *graph;
    const char *modality, *kind;
    int size_multiple;

    /* The rest describes a ControlNet; other kinds have no steps. */
    int steps;
    float levels[MODEL_MAX_STEPS], sample_level;
    bool renoise; /* every evaluation starts from a noised image, as in the CoSIGN paper */
    Hint hint;
    int solver_iterations;
} Model;

Model *model_load(const char *path, Error *error);
void model_free(Model *model);
