/* Reads DICOM files, a NIfTI file, a MetaImage or a PNG, and writes NIfTI, through ITK.
 * ITK is slow to load, so this is built as a module that only the commands which need it open. */
#pragma once

#include "recon/arena.h"
#include "recon/error.h"
#include "recon/volume.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The volume lives in the arena. Axes are flipped to the order in which viewers show them. */
typedef bool VolumeReader(const char *const *paths, int count, Arena *arena, Volume *volume, Error *error);

/* The slices are an even stack of `depth`, perhaps repeated in time. */
typedef bool VolumeWriter(const char *path, const Volume *volume, int depth, const char *note, Error *error);

__attribute__((visibility("default"))) VolumeReader volume_read;
__attribute__((visibility("default"))) VolumeWriter volume_write;

#ifdef __cplusplus
}
#endif
