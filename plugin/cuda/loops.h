/* Every loop that a device must be able to run. Define LIST_LOOP first. */
#pragma once

#include "ct/device_loops.h"
#include "mri/device_loops.h"
#include "recon/network_loops.h"
#include "recon/sampler_loops.h"
#include "recon/tv_loops.h"
#include "recon/vector_loops.h"
