#include "plugin/cli/images.h"

#include "dicom/volume_reader.h"
#include "plugin/header.h"
#include "plugin/shipped.h"
#include "recon/vectors.h"

bool images_read(const char *path, Arena *arena, Volume *volume, Error *error) {
    VolumeReader *read = (VolumeReader *)shipped_function("conrecon-volumes.so", "volume_read", error);
    if (!read)
        return FAIL_IN(error, "cannot load the image reader");
    if (!read(path, arena, volume, error))
        return false;
    if (MIN(volume->columns, volume->rows) < 8 || MAX(volume->columns, volume->rows) > MAX_MATRIX ||
        volume->slices > UINT16_MAX)
        return FAIL(error, "%s: slices must be 8 to %d pixels across, and at most %d", path, MAX_MATRIX, UINT16_MAX);
    return vector_is_finite(volume->values, volume->slices * volume_slice_size(volume)) ||
           FAIL(error, "%s: it holds NaN or infinity", path);
}
