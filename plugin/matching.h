/* What a calibration is bound to: the scanner, the protocol, the model and the sampler's settings. */
#pragma once

#include <jansson.h>

#include "calibration/perceptual.h"
#include "plugin/session.h"

/* The settings must be resolved, for cosign. NULL when memory runs out. */
json_t *matching_describe(const Scan *scan, const Settings *settings, const Perceptual *perceptual);

/* NULL where the two agree; otherwise what differs, as text in the arena. */
const char *matching_difference(json_t *expected, json_t *found, Arena *arena);

/* The sampler's settings as a calibration has them, so that users need not repeat them. */
void matching_adopt_settings(json_t *binding, Settings *settings);

/* The learned method that a calibration is for. */
Method matching_method(json_t *binding);
