/* Command-line options, described once for parsing and for --help. */
#pragma once

#include "plugin/option.h"
#include "plugin/shard.h"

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

static inline Option shard_option(const char **text) {
    return (Option){"shard", "I/N", "do only share I of N, counted from 0; a last run without this merges them",
                    .text = text};
}

/* The text may be NULL. Exits on a mistake. */
Shard shard_parse(const Command *command, const char *text);
