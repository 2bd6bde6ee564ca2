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

/* Sets `is_cut` for each end of the detector that the object overhangs. */
void ct_find_overhang(const float *sinogram, int views, int cells, CtNoise noise, bool is_cut[2]);

/* Of the smallest circle about the axis that holds the object. */
double ct_object_radius(const CtGeometry *geometry, const float *sinogram, int views, CtNoise noise);
