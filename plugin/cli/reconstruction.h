/* What recon and acquire share: from a scan and perhaps a calibration, to an output folder. */
#pragma once

#include "plugin/cli/pacs_options.h"
#include "plugin/cli/sampler_options.h"
#include "plugin/folder.h"

typedef struct {
    Folder folder;
    const char *calibration_path;
    json_t *batch_mark; /* for a scan of a batch */
    const char *server; /* HOST:PORT, where the scan is played to one */
    double deadline;
    Request request;
    SamplerOptions sampler;
    PacsOptions pacs;
    bool (*certify)(Certification *, const Scan *, const Settings *, const Request *, Error *);
} Reconstruction;

enum { RECONSTRUCTION_OPTIONS = 12 + SAMPLER_OPTIONS + PACS_OPTIONS };

/* Sets the defaults, and fills the first RECONSTRUCTION_OPTIONS entries of `table`. */
void reconstruction_declare(Reconstruction *job, Option *table);

/* Returns the exit status. */
int reconstruction_run(Reconstruction *job, const Command *command, const char *input);
