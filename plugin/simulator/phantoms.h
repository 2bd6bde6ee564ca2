/* Volumes made of ellipsoids. */
#pragma once

#include "recon/arena.h"
#include "recon/random.h"
#include "recon/volume.h"

typedef enum { PHANTOM_SHEPP_LOGAN, PHANTOM_WATER, PHANTOM_RANDOM } Phantom;

extern const char *const PHANTOM_NAMES[4];

/* CT values are HU. The slices are spread evenly over the middle `extent` (0 to 1) of the object's height.
 * False when memory runs out. */
bool phantom_render(Phantom phantom, Modality modality, int size, int slices, double extent, Random random,
                    Arena *arena, Volume *volume);
