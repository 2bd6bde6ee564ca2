#include "plugin/cli/images.h"

#include <dlfcn.h>

#include "dicom/volume_reader.h"
#include "plugin/header.h"
#include "plugin/shipped.h"
#include "recon/vectors.h"

bool images_read(const char *path, Arena *arena, Volume *volume, Error *error) {
    void *module = dlopen(shipped_file(arena, "conrecon-volumes.so"), RTLD_NOW);
    VolumeReader *read = module ? (VolumeReader *)dlsym(module, "volume_read") : NULL;
    if (!read)
        return FAIL(error, "cannot load the image reader: %s", dlerror());
    if (!read(path, arena, volume, error))
        return false;
    if (MIN(volume->columns, volume->rows) < 8 || MAX(volume->columns, volume->rows) > MAX_MATRIX ||
        volume->slices > UINT16_MAX)
        return FAIL(error, "%s: slices must be 8 to %d pixels across, and at most %d", path, MAX_MATRIX, UINT16_MAX);
    return vector_is_finite(volume->values, volume->slices * volume_slice_size(volume)) ||
           FAIL(error, "%s: it holds NaN or infinity", path);
}
