/* FBP of a parallel beam by the Fourier slice theorem: the filtered views' spectra are gridded, and one 2D FFT gives
 * the image. The work grows with the pixels plus the rays, not with the pixels times the views. */
#pragma once

#include "ct/fbp.h"

/* Whether any scan of this beam and matrix is back-projected so. */
bool ct_may_use_fourier(const CtGeometry *geometry);

/* As ct_fbp, without the aliases that its linear interpolation adds above the detector's Nyquist frequency. */
CtFbp ct_fourier_fbp;

/* The faster of the two, for the geometry that the scan states. */
CtFbp *ct_choose_fbp(const CtGeometry *stated, int views);
