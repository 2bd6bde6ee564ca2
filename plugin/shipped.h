/* The files that come with the program or the library. */
#pragma once

#include "recon/model.h"
#include "recon/volume.h"

/* Where it lies in the build folder or once installed. */
const char *shipped_file(Arena *arena, const char *name);

/* A modality's default model, from this folder or, given NULL, the shipped one. */
Model *shipped_model(const char *folder, Modality modality, Error *error);

/* One for each modality. */
typedef struct {
    Model *of[2];
} Models;

/* Replaces the model of this file's modality. */
bool models_load_file(Models *models, const char *path, Error *error);

/* Loads shipped_model for each modality that has none. */
bool models_complete(Models *models, const char *folder, Error *error);

void models_close(Models *models);
