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
