/* What the program, unlike the library, may do: print, handle signals, and look beside its own file. */
#pragma once

#include "plugin/session.h"

/* From here on, every signal that can be caught ends the program with status 1 and a message. */
void process_start(void);

/* For the last step of a command: from here on a first interrupt is ignored, so that it cannot leave output half
 * written. */
void process_hold_interrupts(void);

/* Prints the cause and returns EXIT_FAILED. */
int process_fail(const Error *error);

void process_print_warnings(const Warnings *warnings);

/* Settings.progress; `context` is the word for what is counted. Prints only to a terminal. */
void process_show_progress(void *context, int done, int total);

/* A file that ships with the program, in the build folder or installed. */
const char *process_shipped_file(Arena *arena, const char *name);

/* mrd_read, with a message of its own should HDF5 crash or spin on a damaged file. */
Scan *process_read_scan(const char *path, Error *error);
