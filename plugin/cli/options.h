/* Command-line options, described once for parsing and for --help. */
#pragma once

#include <stdbool.h>

enum { EXIT_DONE, EXIT_FAILED, EXIT_USAGE };

enum { LIST_SIZE = 8 };

typedef struct {
    const char *items[LIST_SIZE];
    int count;
} TextList;

/* Exactly one of the targets is set. */
typedef struct {
    const char *name, *value_name, *help;
    bool *flag;
    const char **text;
    TextList *list;
    int *integer;
    double *number;
    double low, high;           /* of an integer or a number */
    const char *const *choices; /* with `integer`: it gets the index of the name given */
} Option;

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
 * also -o, and is required. */
Inputs options_parse(const Command *command, const Option *options, int count, int argc, char **argv);

_Noreturn void usage_error(const Command *command, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* The index of `name`; a usage error that lists the choices if it is none of them. */
int options_choose(const Command *command, const char *what, const char *const *choices, const char *name);
