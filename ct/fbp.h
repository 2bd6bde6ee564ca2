/* Filtered back-projection for parallel and fan beams, at any angles. */
#pragma once

#include "ct/coverage.h"
#include "ct/view_filter.h"

/* FILTER_AUTO is the ramp, sharpened where the scan allows. */
typedef enum { FILTER_AUTO, FILTER_RAMP, FILTER_SHEPP_LOGAN, FILTER_COSINE, FILTER_HAMMING, FILTER_HANN } FbpFilter;

extern const char *const FILTER_NAMES[7];

typedef struct {
    const float *sinogram; /* line integrals [views][cells] */
    double sharpening; /* undoes the blur of interpolating between detector columns: none of it at 0, and all at 2 */
    float *image;      /* attenuation per millimetre [rows][columns] */
} FbpSlice;

/* Up to CT_STACK slices, each with the pixels that it would get alone. False when memory runs out. */
typedef bool CtFbp(const CtGeometry *geometry, const float *angles, int views, FbpFilter kind, const FbpSlice *slices,
                   int count);
CtFbp ct_fbp;

/* Its steps, which cone beams share. False, or NULL, when memory runs out. */
bool fbp_filter_init(ViewFilter *filter, const CtGeometry *geometry, FbpFilter kind, double sharpening, Arena *arena);

/* [2][cells]: each ray's tilt, and its cosine. */
float *fbp_tilts(const CtGeometry *geometry, Arena *arena);

/* What each ray of a view counts for, times `in`, which may be `out`. */
void fbp_weigh(const CtGeometry *geometry, const Coverage *coverage, const float *tilts, int view, float angle,
               const float *in, float *out);
