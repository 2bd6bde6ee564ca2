/* The options that name a PACS. */
#pragma once

#include "dicom/store.h"
#include "plugin/cli/options.h"

typedef struct {
    const char *destination; /* NULL for none */
    char title[64];
    Pacs pacs;
} PacsOptions;

enum { PACS_OPTIONS = 5 };

/* Resets the values, and fills the first PACS_OPTIONS entries of `table`. */
void pacs_options_declare(PacsOptions *values, Option *table);

/* Completes and checks `pacs`, without a connection. */
bool pacs_options_open(PacsOptions *values, const Command *command, Error *error);

/* Sends an output folder, and says so. */
bool pacs_options_send(const PacsOptions *values, const char *folder, Error *error);
