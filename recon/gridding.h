/* The Kaiser-Bessel kernel that carries points anywhere in Fourier space to and from a grid. */
#pragma once

enum { GRID_TAPS = 4 };

/* `shape` suits the grid's oversampling (Beatty, Nishimura and Pauly 2005). At up to GRID_TAPS / 2 cells away. */
double gridding_kernel(double shape, double distance);

/* Its Fourier transform, at cycles a cell. */
double gridding_taper(double shape, double frequency);
