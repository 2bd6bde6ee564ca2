/* The files that come with the program or the library. */
#pragma once

#include "recon/model.h"
#include "recon/volume.h"

/* Where it lies in the build folder or once installed. */
const char *shipped_file(Arena *arena, const char *name);

/* The default model for a modality and a role, from this folder or, given NULL, the shipped one. */
Model *shipped_model(const char *folder, Modality modality, Role role, Error *error);

/* By modality; NULL where there is none. */
typedef struct {
    Model *of[2][ROLES];
} Models;

/* Replaces the model of this file's modality and role. */
bool models_load_file(Models *models, const char *path, Error *error);

/* Loads shipped_model wherever one is missing. Only the ControlNets must be there. */
bool models_complete(Models *models, const char *folder, Error *error);

void models_close(Models *models);

/* From a module, which stays loaded. */
void *shipped_function(const char *module, const char *name, Error *error);
