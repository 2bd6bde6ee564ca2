/* Images as a command's input. */
#pragma once

#include "recon/arena.h"
#include "recon/error.h"
#include "recon/volume.h"

/* A DICOM series, or a DICOM, NIfTI, MetaImage or PNG file; in the arena. */
bool images_read(const char *path, Arena *arena, Volume *volume, Error *error);
