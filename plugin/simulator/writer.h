/* Writes a simulated scan as an ISMRMRD file, through libismrmrd. */
#pragma once

#include <ismrmrd/dataset.h>

#include "recon/error.h"
#include "recon/fft.h"
#include "recon/volume.h"

typedef struct {
    ISMRMRD_Dataset dataset;
    const Volume *volume;
    int channels, samples; /* of every readout */
    uint32_t rows;
    Error *error;
} Writer;

/* `trajectory` is the XML that ends the header's encoding. writer_close is due even after a failure. */
bool writer_open(Writer *writer, const char *path, int steps, const char *trajectory);
bool writer_close(Writer *writer);

/* `samples` are [channels][samples]. A negative slice makes a noise readout. */
bool writer_add(Writer *writer, int slice, int step, float angle, const Complex *samples);
