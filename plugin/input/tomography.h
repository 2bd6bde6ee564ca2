/* Data Exchange and NXtomo: counts from a parallel beam, in HDF5. */
#pragma once

#include "plugin/input/handles.h"
#include "plugin/input/intake.h"

/* `found` says whether the file is either. */
bool tomography_read(hid_t file, Intake *intake, bool *found, Error *error);
