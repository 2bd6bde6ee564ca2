/* Command-line options, described once for parsing and for --help. */
#pragma once

#include "plugin/option.h"

enum { EXIT_DONE, EXIT_FAILED, EXIT_USAGE };

typedef struct {
    const char *name, *usage, *summary, *examples;
    int min_inputs, max_inputs;
    int (*run)(int argc, char **argv);
} Command;

typedef struct {
    char **items;
    int count;
} Inputs;

/* Fills the options' targets. Exits after --help, and with EXIT_USAGE on a mistake. An option named "output" is
 * also -o. */
Inputs options_parse(const Command *command, const Option *options, int count, int argc, char **argv);

_Noreturn void usage_error(const Command *command, const char *format, ...) __attribute__((format(printf, 2, 3)));
