/* The twin of mri/sense.h for the thread's device. */
#pragma once

#include "recon/arena.h"
#include "recon/fft.h"
#include "recon/operator.h"

/* `indices` are those of the lines in the FFT. Lives in the arena; NULL when memory runs out. */
Operator *device_sense_create(const Operator *host, const Complex *maps, int coils, const int *indices, int lines,
                              Arena *arena);
