/* Filtered back-projection for parallel and fan beams, at any angles. */
#pragma once

#include "ct/geometry.h"

typedef enum { FILTER_RAMP, FILTER_SHEPP_LOGAN, FILTER_COSINE, FILTER_HAMMING, FILTER_HANN } FbpFilter;

extern const char *const FILTER_NAMES[6];

/* From line integrals [views][cells] to attenuation per millimetre [rows][columns]. False when memory runs out. */
bool ct_fbp(const CtGeometry *geometry, const float *angles, int views, const float *sinogram, FbpFilter kind,
            float *image);
