/* Reads one scan as a stream of MRD messages, from a file or a pipe. Its configuration is ignored. */
#pragma once

#include "plugin/input/intake.h"

/* The server ends the raw data of a scan that was cut off with this text, and a reader repeats it as a warning. */
#define CUT_OFF_NOTE "the scan was cut off before its end, so these are only the readouts that had come"

bool mrd_stream_starts_with(uint16_t first_bytes);
bool mrd_stream_read(int descriptor, Intake *intake, Error *error);
