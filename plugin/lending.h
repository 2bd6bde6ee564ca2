/* Gives a slice the calibration that was acquired once for many: coil references, ghost navigators, flats and darks. */
#pragma once

#include "plugin/scan.h"

/* The slices must be in their final order. Borrowed readouts are no image data. */
bool lending_share(Scan *scan, Error *error);
