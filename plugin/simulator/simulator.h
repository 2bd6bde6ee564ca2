/* Raw scans from images. The header's vendor is "simulated", and no patient data are carried over. */
#pragma once

#include "ct/geometry.h"
#include "plugin/simulator/writer.h"
#include "recon/random.h"

typedef struct {
    Beam beam;
    int views;
    double photons; /* a ray; 0 for no noise */
} CtProtocol;

typedef struct {
    int coils;
    double acceleration;
    double noise; /* over the volume's 99th percentile */
} MriProtocol;

/* Both open the writer, whose volume and error must be set; the caller closes it. */
bool simulate_ct(Writer *writer, const char *path, CtProtocol protocol, Random random);
bool simulate_mri(Writer *writer, const char *path, MriProtocol protocol, Random random);

#define SIMULATED_MRI \
    { .coils = 8, .acceleration = 1, .noise = 0.01 }

typedef struct {
    const Volume *volume;
    CtProtocol ct;
    MriProtocol mri;
    Random random;
} Simulation;

/* For staging_write_file; the context is a Simulation. */
bool simulation_write(const char *path, void *context, Error *error);
