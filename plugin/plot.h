/* An SVG of a multi-round scan: each round's estimate and bound against the target. */
#pragma once

#include "plugin/certification.h"

bool plot_write(const char *path, const Certification *certification, Error *error);
