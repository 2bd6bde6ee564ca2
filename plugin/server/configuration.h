/* What a client asks for, gathered from its config, its header and its JSON text. Later ones win. */
#pragma once

#include "plugin/parameters.h"

enum { PIXELS_AUTO, PIXELS_FLOAT, PIXELS_INTEGER };

typedef struct {
    Arena arena;
    Parameters parameters;
    const char *calibration; /* a plain name */
    bool feedback, report;
    int pixels, bits;
    bool is_siemens;
    bool is_gadgetron_node; /* which takes no text, and wants errors as message 8 */
    Warnings warnings;
} Configuration;

void configuration_init(Configuration *self);

/* A name that is no method's means the default. */
void configuration_from_name(Configuration *self, const char *name);
bool configuration_from_config_text(Configuration *self, const char *text, size_t length, Error *error);
bool configuration_from_header(Configuration *self, const char *xml, size_t length, Error *error);

/* Other texts are log lines. */
bool configuration_is_json(const char *text);
bool configuration_from_json(Configuration *self, const char *text, size_t length, Error *error);

bool configuration_wants_integers(const Configuration *self);
