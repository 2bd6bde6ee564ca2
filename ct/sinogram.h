/* What the line integrals of one slice say of their noise and of the object's size. */
#pragma once

#include "ct/geometry.h"

/* A line integral p has the variance max(constant, exp(p) / photons). */
typedef struct {
    double constant, per_photon;
} CtNoise;

/* For scans that do not state their photon count. False when memory runs out. */
bool ct_estimate_noise(const float *sinogram, int views, int cells, CtNoise *noise);

double ct_noise_variance(CtNoise noise, double integral);

/* Of the smallest circle about the axis that holds the object. Refuses an object that overhangs the detector. */
bool ct_object_radius(const CtGeometry *geometry, const float *sinogram, int views, CtNoise noise, double *radius,
                      Error *error);
