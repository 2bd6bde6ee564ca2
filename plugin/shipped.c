#include "plugin/shipped.h"

#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "plugin/header.h"

const char *shipped_file(Arena *arena, const char *name) {
    static const char *const FOLDERS[] = {CONRECON_DATA_FROM_PROGRAM, CONRECON_MODULES_FROM_PROGRAM,
                                          CONRECON_DATA_FROM_LIBRARY, "conrecon", "."};
    Dl_info info;
    bool in_library = dladdr(FOLDERS, &info) && strstr(info.dli_fname, "libconrecon.so");
    char file[PATH_MAX];
    const char *base = realpath(in_library ? info.dli_fname : "/proc/self/exe", file) ? dirname(file) : NULL, *path;
    for (int i = 0; base && i < COUNT(FOLDERS); i++)
        if ((path = arena_print(arena, "%s/%s/%s", base, FOLDERS[i], name)) && access(path, F_OK) == 0)
            return path;
    path = arena_print(arena, "%s/%s", CONRECON_DATA, name);
    return path ? path : "";
}

void *shipped_function(const char *module, const char *name, Error *error) {
    SCRATCH(scratch);
    void *handle = dlopen(shipped_file(&scratch, module), RTLD_NOW), *function = handle ? dlsym(handle, name) : NULL;
    return function || FAIL(error, "%s", dlerror()) ? function : NULL;
}

static const char *model_path(Arena *arena, const char *folder, Modality modality, Role role) {
    static const char *const STAGES[ROLES] = {"cosign", "consistency", "denoiser", "gan"};
    const char *path = arena_print(arena, "%s/%s-%s.onnx", folder ? folder : shipped_file(arena, "models"),
                                   MODALITY_NAMES[modality], STAGES[role]);
    return path ? path : "";
}

Model *shipped_model(const char *folder, Modality modality, Role role, Error *error) {
    SCRATCH(scratch);
    const char *path = model_path(&scratch, folder, modality, role);
    if (role != ROLE_GENERATOR || modality == MODALITY_MRI || access(path, F_OK) == 0)
        return model_load(path, error);
    error_set(error, "gan needs a generator, and the shipped one is for MRI");
    return NULL;
}

bool models_load_file(Models *models, const char *path, Error *error) {
    Model *model = model_load(path, error);
    if (!model)
        return false;
    for (int i = 0; i < COUNT(models->of); i++)
        if (strcmp(model->modality, MODALITY_NAMES[i]) == 0) {
            model_free(models->of[i][model->role]);
            return (models->of[i][model->role] = model);
        }
    model_free(model);
    return FAIL(error, "model %s: it is not for ct or mri", path);
}

bool models_complete(Models *models, const char *folder, Error *error) {
    SCRATCH(scratch);
    for (int i = 0; i < COUNT(models->of); i++)
        for (Role role = 0; role < ROLES; role++)
            if (!models->of[i][role] &&
                (role == ROLE_CONTROLNET || access(model_path(&scratch, folder, i, role), F_OK) == 0) &&
                !(models->of[i][role] = shipped_model(folder, i, role, error)))
                return false;
    return true;
}

void models_close(Models *models) {
    for (int i = 0; i < COUNT(models->of) * ROLES; i++)
        model_free(models->of[i / ROLES][i % ROLES]);
    *models = (Models){0};
}
