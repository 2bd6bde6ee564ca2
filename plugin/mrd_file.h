/* Reads ISMRMRD files with HDF5 itself: libismrmrd opens its inputs for writing, and trusts their lengths. */
#pragma once

#include "plugin/scan.h"

/* A finished scan, or NULL. The file is opened read-only and is not locked. */
Scan *mrd_read(const char *path, Error *error);
