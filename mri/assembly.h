/* The steps that Cartesian and non-Cartesian problems share. */
#pragma once

#include "mri/partial_fourier.h"
#include "mri/problem.h"

/* What SENSE leaves over, in noise levels, beyond which the coil maps are wrong. */
#define POOR_FIT 3

typedef struct {
    Problem problem;
    MriScan scan;
    MriOptions options;
    int size[3];                  /* of the operator's grid, by axis */
    int coils;                    /* after compression */
    Complex *maps;                /* [x][z][coils][y] */
    float *shading;               /* [x][z][y], from the operator's units to the receiver's */
    const Complex *phase_weights; /* the phase reference, for the coils in use */

    const PartialFourier *echo; /* for an asymmetric one, with an image to work in */
    Complex *spare;
} MriProblem;

static inline size_t assembly_voxels(const MriProblem *self) {
    return (size_t)self->size[0] * self->size[1] * self->size[2];
}

/* Allocates the direct image and the shading, which starts as 1. */
bool assembly_start(MriProblem *self, const int size[3]);

/* A power of two that brings the data near 1, where their squares are safe in float. */
float assembly_gain(Readouts readouts);

/* Sets phase_weights for coils that are matrix[coils][channels] times the raw ones, or with NULL are those. */
bool assembly_mix_reference(MriProblem *self, const Complex *matrix, int coils, int channels);

/* Sums coil images into the direct image and its phase. */
typedef struct {
    float *power;
    Complex *combined;
} CoilSum;

bool coil_sum_start(const MriProblem *self, Arena *arena, CoilSum *sum);
void coil_sum_add(const MriProblem *self, const CoilSum *sum, int coil, const Complex *image);

/* Leaves the root sum of squares in `power`. */
void coil_sum_finish(MriProblem *self, const CoilSum *sum);

/* Once the operator and the maps are set: scales the data, which the problem's arena owns, and sets all the rest.
 * `image` gets the CG-SENSE solution, and `misfit` its residual in noise levels. `noise` is that of one datum. */
bool assembly_fit(MriProblem *self, float *data, float noise, float *image, double *misfit);

/* Makes an image of the operator's the direct one. */
bool assembly_set_direct(MriProblem *self, const float *image);

bool cartesian_build(MriProblem *self, Readouts readouts, Error *error);
bool gridded_build(MriProblem *self, Readouts readouts, Error *error);

/* The share of k-space that non-Cartesian readouts come near, within the radius that they reach. */
double gridded_coverage(const MriScan *scan, Readouts readouts);

#define FULL_COVERAGE 0.96
