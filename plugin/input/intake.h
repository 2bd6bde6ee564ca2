/* Where a reader of any format puts what it reads. */
#pragma once

#include "plugin/scan.h"

/* A scan's header and rows as they were, for playing it to a server. */
typedef struct {
    Arena arena;
    const char *xml;
    Acquisition *rows;
    int count, capacity;
} Recording;

typedef struct {
    Scan *scan;
    Recording *recording; /* optional */
} Intake;

bool intake_header(Intake *intake, const char *xml, size_t length, Error *error);
bool intake_row(Intake *intake, const Acquisition *row, Error *error);
