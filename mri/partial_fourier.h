/* Fills in the side of k-space that partial Fourier or an asymmetric echo left out, by projection onto the images that
 * have the phase of the symmetric middle (Haacke, Lindskog and Lin 1991). */
#pragma once

#include "mri/scan.h"
#include "recon/arena.h"

typedef struct PartialFourier PartialFourier;

/* For images [x][z][y]; sizes and bands are by axis. NULL where no band is one-sided, or when memory runs out. */
PartialFourier *partial_fourier_create(const int size[3], const Band bands[3], Arena *arena);

/* Takes NULL, and then does nothing. */
void partial_fourier_fill(const PartialFourier *self, Complex *image);
