#pragma once

#include "plugin/cli/options.h"

extern const Command RECON_COMMAND, INFO_COMMAND, SIMULATE_COMMAND, CALIBRATE_COMMAND, ACQUIRE_COMMAND;
