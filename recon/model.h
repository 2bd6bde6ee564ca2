/* A trained network with the metadata that says how to run it: see docs/training.md. Immutable, so threads share it. */
#pragma once

#include "recon/graph.h"

enum { MODEL_FORMAT = 1, MODEL_MAX_STEPS = 32 };

typedef enum { HINT_BACKPROJECTION, HINT_LEAST_SQUARES, HINT_TV } Hint;

typedef enum { ROLE_CONTROLNET, ROLE_CONSISTENCY, ROLE_DENOISER, ROLE_GENERATOR, ROLES } Role;

typedef struct {
    Graph *graph;
    const char *modality, *kind;
    const char *problem; /* that a ControlNet for images was trained on, or NULL */
    Role role;
    int size_multiple;

    /* The rest describes a ControlNet or a generator; other kinds have no steps. */
    int steps;
    float levels[MODEL_MAX_STEPS], sample_level;
    bool renoise; /* every evaluation starts from a noised image, as in the CoSIGN paper */
    Hint hint;
    int solver_iterations;
} Model;

Model *model_load(const char *path, Error *error);
void model_free(Model *model);
