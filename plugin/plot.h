/* An SVG of a multi-round scan: each round's estimate and bound against the target. */
#pragma once

#include "plugin/output.h"

bool plot_write(const char *path, const Output *output, Error *error);
