#pragma once

#include "plugin/cli/sampler_options.h"

extern const Command RECON_COMMAND, RESTORE_COMMAND, INFO_COMMAND, SIMULATE_COMMAND, CALIBRATE_COMMAND, ACQUIRE_COMMAND,
    SERVE_COMMAND, HEALTH_COMMAND, SEND_COMMAND, BATCH_COMMAND, ASSESS_COMMAND;

/* The work of `calibrate`, with its summary. */
bool calibrate_scans(const Command *command, SamplerOptions *sampler, Inputs scans, const char *schedule, Shard shard,
                     const char *path, Error *error);
