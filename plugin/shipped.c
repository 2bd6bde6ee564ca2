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
                                          CONRECON_DATA_FROM_LIBRARY, "."};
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

Model *shipped_model(const char *folder, Modality modality, Error *error) {
    SCRATCH(scratch);
    const char *path = arena_print(&scratch, "%s/%s-cosign.onnx", folder ? folder : shipped_file(&scratch, "models"),
                                   MODALITY_NAMES[modality]);
    return (path || OUT_OF_MEMORY(error)) ? model_load(path, error) : NULL;
}

bool models_load_file(Models *models, const char *path, Error *error) {
    Model *model = model_load(path, error);
    if (!model)
        return false;
    for (int i = 0; i < COUNT(models->of); i++)
        if (model->steps && strcmp(model->modality, MODALITY_NAMES[i]) == 0) {
            model_free(models->of[i]);
            return (models->of[i] = model);
        }
    model_free(model);
    return FAIL(error, "model %s: it is not a ControlNet for ct or mri", path);
}

bool models_complete(Models *models, const char *folder, Error *error) {
    for (int i = 0; i < COUNT(models->of); i++)
        if (!models->of[i] && !(models->of[i] = shipped_model(folder, i, error)))
            return false;
    return true;
}

void models_close(Models *models) {
    for (int i = 0; i < COUNT(models->of); i++)
        model_free(models->of[i]);
    *models = (Models){0};
}
