/* Reads a scan from any supported file. */
#pragma once

#include "plugin/input/intake.h"

/* A finished scan, or NULL. The path "-" is a stream on standard input. */
Scan *input_read(const char *path, InputOptions options, Error *error);
