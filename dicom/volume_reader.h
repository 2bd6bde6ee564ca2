/* Reads a DICOM series, a NIfTI file, a MetaImage or a PNG through ITK.
 * ITK is slow to load, so this is built as a module that only the commands which need it open. */
#pragma once

#include "recon/arena.h"
#include "recon/error.h"
#include "recon/volume.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The volume lives in the arena. Axes are flipped to the order in which viewers show them. */
typedef bool VolumeReader(const char *path, Arena *arena, Volume *volume, Error *error);

__attribute__((visibility("default"))) VolumeReader volume_read;

#ifdef __cplusplus
}
#endif
