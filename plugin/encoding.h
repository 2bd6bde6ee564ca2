/* Reads one <encoding> element, and corrects it by what the user knows better. */
#pragma once

#include "plugin/header.h"
#include "plugin/xml.h"

void encoding_read(Xml *xml, xmlNode *node, Encoding *out);

/* Negative where they are not given. */
typedef struct {
    int centre_line;
    double axis_column, mu_water, pixel_mm;
} Corrections;

static const Corrections NO_CORRECTIONS = {-1, -1, -1, -1};

bool encoding_correct(Encoding *encoding, Corrections given, Error *error);
