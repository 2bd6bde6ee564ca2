#pragma once

#include "recon/arena.h"
#include "recon/volume.h"

/* Puts every slice on a square grid of this size that just holds it, with air around it. False when memory runs out. */
bool volume_resample(Volume *volume, int size, Arena *arena);

/* Evenly spaced over the middle `extent` of the volume; all of that where `wanted` is 0. */
void volume_keep_slices(Volume *volume, int wanted, double extent);
