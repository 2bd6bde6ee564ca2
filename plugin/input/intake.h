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
    Corrections corrections;
    const char *group, *noise_path; /* optional, as are the rest */
    Recording *recording;
    void (*on_row)(void *context, bool is_last); /* a sign of life; the last one comes once all is read */
    void *context;
} InputOptions;

typedef struct {
    InputOptions options;
    Scan *scan;
    const Scan *noise; /* or NULL */
    bool noise_only;   /* other rows are passed over */
} Intake;

bool intake_header(Intake *intake, const char *xml, size_t length, Error *error);
bool intake_row(Intake *intake, const Acquisition *row, Error *error);
