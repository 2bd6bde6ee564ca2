#include "plugin/cli/images.h"

#include <ismrmrd/dataset.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>

#include "dicom/volume_reader.h"
#include "plugin/cli/process.h"
#include "plugin/shipped.h"
#include "plugin/staging.h"
#include "plugin/wire/image.h"
#include "recon/vectors.h"

static const char MODULE[] = "conrecon-volumes.so";

static bool read_files(const char *const *paths, int count, Arena *arena, Volume *volume, Error *error) {
    VolumeReader *read = (VolumeReader *)shipped_function(MODULE, "volume_read", error);
    if (!read)
        return FAIL_IN(error, "cannot load the image reader");
    process_blame("conrecon: an image file is damaged: ITK cannot get through it\n");
    bool whole = read(paths, count, arena, volume, error);
    process_blame(NULL);
    if (!whole)
        return false;
    if (MIN(volume->columns, volume->rows) < 8 || MAX(volume->columns, volume->rows) > MAX_MATRIX ||
        volume->slices > UINT16_MAX)
        return FAIL(error, "%s: slices must be 8 to %d pixels across, and at most %d", *paths, MAX_MATRIX, UINT16_MAX);
    return vector_is_finite(volume->values, volume->slices * volume_slice_size(volume)) ||
           FAIL(error, "%s: it holds NaN or infinity", *paths);
}

/* ITK takes the frames of a file to be evenly spaced, and rising. */
bool images_read_series(const ExportSeries *series, Arena *arena, Volume *volume, Error *error) {
    if (series->flaw)
        return FAIL(error, "series %s: %s", series->label, series->flaw);
    if (!read_files(series->files, series->file_count, arena, volume, error))
        return false;
    volume->lacks_lengths = series->lacks_lengths;
    if (volume->slices != series->slices)
        return FAIL(error, "series %s has %d frames by its tags, but %d in its pixels", series->label, series->slices,
                    volume->slices);
    for (int slice = 0; slice < volume->slices; slice++) {
        const SourceImage *own = &series->sources[slice];
        for (int axis = 0; axis < 3 && own->frame > 1 && own->has_position; axis++)
            volume->frames[slice].corner[axis] =
                volume->frames[slice - 1].corner[axis] + own->position[axis] - own[-1].position[axis];
    }
    return true;
}

static const ExportSeries *choose(const Export *found, const char *choice, Error *error) {
    const ExportSeries *chosen = NULL;
    int count = 0;
    for (const ExportSeries *series = found->series; series < found->series + found->count; series++)
        if (choice ? strcmp(choice, series->label) == 0 || strcmp(choice, series->uid) == 0
                   : found->count == 1 || (!series->is_localiser && series->modality != MODALITY_UNKNOWN)) {
            chosen = series;
            count++;
        }
    if (count == 1)
        return chosen;
    if (choice && !count)
        error_set(error, "it has no series %.80s; 'conrecon info' lists them", choice);
    else
        error_set(error, "the folder holds %d DICOM series, not one%s", count ? count : found->count,
                  found->count ? "; choose with --series, from the list that 'conrecon info' prints" : "");
    return NULL;
}

bool images_read(const char *path, const char *choice, Arena *arena, Volume *volume, ExportSeries *series,
                 Error *error) {
    Export found;
    struct stat status;
    *series = (ExportSeries){.study = dicom_blank_study()};
    if (!dicom_sort_export(path, arena, &found, error))
        return false;
    if (!found.count && !(stat(path, &status) == 0 && S_ISDIR(status.st_mode)))
        return read_files(&path, 1, arena, volume, error);
    if (found.unreadable)
        process_warn(arena_print(arena, "%d DICOM files cannot be read, so slices may be missing", found.unreadable));
    const ExportSeries *chosen = choose(&found, choice, error);
    return chosen ? images_read_series(memcpy(series, chosen, sizeof *series), arena, volume, error)
                  : FAIL_IN(error, "%s", path);
}

/* NIfTI has one step between slices, and frames that repeat them. */
static bool is_regular(const Volume *volume, int depth) {
    const Frame *first = volume->frames;
    bool regular = depth && volume->slices % depth == 0;
    for (int slice = 1; regular && slice < volume->slices; slice++)
        for (int axis = 0; axis < 3; axis++) {
            double step = depth > 1 ? first[1].corner[axis] - first->corner[axis] : 0;
            regular &= fabs(first[slice].corner[axis] - first->corner[axis] - slice % depth * step) <
                           0.05 * volume->pixel[0] &&
                       fabs(first[slice].across[axis] - first->across[axis]) +
                               fabs(first[slice].down[axis] - first->down[axis]) <
                           1e-3 &&
                       fabs(step - first->normal[axis] * (depth > 1 ? dot3(first[1].corner, first->normal) -
                                                                          dot3(first->corner, first->normal)
                                                                    : 0)) < 0.01 * volume->pixel[0];
        }
    return regular;
}

static bool write_nifti(const char *root, const Output *output, const Series *series, Error *error) {
    SCRATCH(scratch);
    int depth = series->volume->slices / (series->moments ? MAX(series->moments->frames, 1) : 1);
    if (!is_regular(series->volume, depth))
        return json_array_append_new(
                   json_object_get(output->report, "warnings"),
                   json_sprintf("series %d has no NIfTI file: its slices are not an even, upright stack",
                                series->number)) == 0 ||
               OUT_OF_MEMORY(error);
    VolumeWriter *write = (VolumeWriter *)shipped_function(MODULE, "volume_write", error);
    const char *path = arena_print(&scratch, "%s/series-%d" NIFTI_SUFFIX, root, series->number);
    return write && (path || OUT_OF_MEMORY(error)) && write(path, series->volume, depth, series_notice(series), error);
}

static bool append_images(ISMRMRD_Dataset *file, const Output *output, const Series *series) {
    const Volume *volume = series->volume;
    size_t first = volume->frames - output->whole[series->number % 10 - 1].volume->frames,
           planes = scan_planes(output->scan);
    bool written = true;
    for (int slice = 0; written && slice < volume->slices; slice++) {
        SCRATCH(scratch);
        Picture picture = {*series, volume_slice(volume, slice), output->scan,
                           &output->scan->slices[(first + slice) / planes], .plane = (int)((first + slice) % planes)};
        ISMRMRD_Image image;
        const char *name = arena_print(&scratch, "image_%d", series->number);
        written = name && image_describe(&picture, &(ImageFormat){0}, &scratch, &image) &&
                  ismrmrd_append_image(file, name, &image) == ISMRMRD_NOERROR;
    }
    return written;
}

static bool write_mrd(const char *path, const Output *output, Error *error) {
    ISMRMRD_Dataset file;
    bool written = ismrmrd_init_dataset(&file, path, "dataset") == ISMRMRD_NOERROR &&
                   ismrmrd_open_dataset(&file, true) == ISMRMRD_NOERROR;
    for (int i = 0; written && i < output->series_count; i++)
        written = append_images(&file, output, &output->series[i]);
    return (ismrmrd_close_dataset(&file) == ISMRMRD_NOERROR && written) || FAIL(error, "cannot write " MRD_IMAGES);
}

bool images_write(const char *root, const Folder *folder, const Output *output, Error *error) {
    SCRATCH(scratch);
    for (int i = 0; folder->nifti && i < output->series_count; i++)
        if (!write_nifti(root, output, &output->series[i], error))
            return false;
    return !folder->mrd || write_mrd(path_join(&scratch, root, MRD_IMAGES), output, error);
}
