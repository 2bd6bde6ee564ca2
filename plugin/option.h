/* A named setting and where its value goes. The command line, the wire and the C API all give values as text. */
#pragma once

#include "recon/error.h"

enum { LIST_SIZE = 8, CHOICES_TEXT_SIZE = 160 };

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
    bool required;              /* a text, on the command line */
} Option;

/* A text or a list keeps the pointer. The message starts with the option's name. */
bool option_set(const Option *option, const char *text, Error *error);

const char *option_list_choices(const char *const *choices, char text[CHOICES_TEXT_SIZE]);
