/* What the program, unlike the library, may do: print, and handle signals. */
#pragma once

#include "plugin/folder.h"
#include "plugin/input/intake.h"

/* From here on, every signal that can be caught ends the program with status 1 and a message. */
void process_start(void);

/* What to say if this thread crashes in a library that trusts its input; NULL once it is out of it. */
void process_blame(const char *message);

/* For the last step of a command: from here on a first interrupt is ignored, so that it cannot leave output half
 * written. */
void process_hold_interrupts(bool hold);

/* For the server: a first interrupt only makes the descriptor that this returns readable. -1 on failure. */
int process_ask_before_stopping(Error *error);

/* Prints the cause and returns EXIT_FAILED. */
int process_fail(const Error *error);

void process_warn(const char *text);

/* Settings.progress; `context` is the word for what is counted. Prints only to a terminal. */
void process_show_progress(void *context, int done, int total);

/* Writes the folder, and prints its warnings and a line about it. */
bool process_deliver(Folder folder, const Output *output, Error *error);

/* input_read, with a message of its own should HDF5 crash or spin on a damaged file. */
Scan *process_read_scan(const char *path, InputOptions options, Error *error);
