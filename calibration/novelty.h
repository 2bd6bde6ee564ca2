/* Whether a scan looks unlike those of a calibration. A pass proves nothing. */
#pragma once

#include "calibration/records.h"

/* A conformal p-value: the share of the scans, this one among them, that lie at least as far from their common mean
 * (by Mahalanobis distance of their descriptors). NaN where a descriptor is, or when memory runs out. */
double novelty_p_value(const Subject *subjects, int count, const double descriptors[DESCRIPTORS]);

/* At p <= 0.04, since each false flag costs a full scan. With under 24 subjects no p-value is that small, and the
 * farthest scan of all is flagged. */
bool novelty_is_flagged(double p_value, int count);
