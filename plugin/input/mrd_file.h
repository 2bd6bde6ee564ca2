/* Reads ISMRMRD files with HDF5 itself: libismrmrd opens its inputs for writing, and trusts their lengths. */
#pragma once

#include "plugin/input/intake.h"

/* The file is opened read-only and is not locked. */
bool mrd_file_read(const char *path, Intake *intake, Error *error);
