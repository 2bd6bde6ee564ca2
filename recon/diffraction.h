/* Phase retrieval of a real image that is not negative. */
#pragma once

#include "recon/arena.h"
#include "recon/operator.h"

/* With no patterns, the centred Fourier transform of the image padded to twice its size each way. Otherwise one
 * transform for each pattern of random phases, which are the same in every run. Data are complex pairs, and A^T A = I.
 * Lives in the arena; NULL when memory runs out. */
Operator *diffraction_create(int rows, int columns, int patterns, Arena *arena);

/* Fienup's hybrid input-output algorithm: the best of a few starts. False when memory runs out. */
bool diffraction_retrieve(Operator *op, const float *magnitudes, float *image);
