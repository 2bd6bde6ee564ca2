/* DICOM-CT-PD, the format of the Mayo Clinic's public projection data: a folder with a file for each view. */
#pragma once

#include "plugin/input/intake.h"

bool mayo_read(const char *folder, Intake *intake, Error *error);
