/* What scans, models and calibrations hold, on standard output. */
#pragma once

#include "calibration/file.h"
#include "plugin/scan.h"
#include "recon/model.h"

/* Patient identifiers are left out, since this output ends up in logs and bug reports. */
void summarise_scan(const Scan *scan);
void summarise_model(const Model *model);
void summarise_calibration(const Calibration *calibration);

/* One labelled line, with no control characters; nothing for an empty text. */
void summarise_text(const char *label, const char *text);
