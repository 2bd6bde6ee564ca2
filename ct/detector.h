/* From a detector's readings to line integrals: flat and dark fields, dead pixels and rings, and the columns that stand
 * in for what an object has beyond the detector's ends. */
#pragma once

#include "ct/coverage.h"
#include "ct/scan.h"
#include "ct/sinogram.h"
#include "recon/problem.h"

/* By default, dead pixels and rings are removed from counts; line integrals are taken to be corrected already. */
typedef enum { RINGS_AUTO, RINGS_REMOVE, RINGS_KEEP } Rings;

extern const char *const RINGS_NAMES[4];

typedef struct {
    Readouts views; /* the imaging readouts */
    float *angles;
    int rows, real_cells;

    /* [rows][real_cells]; NULL where there is no such correction. */
    float *dark, *log_flat, *stripes, *noise_gain;
    bool *is_dead;

    CtNoise noise;
    double mu; /* water's, or a guess at the object's */

    /* The rest is set by detector_widen. */
    CtGeometry geometry;  /* with the added columns */
    int first_real;       /* column */
    bool is_cut[2];       /* the object overhangs this end */
    float *redundancy;    /* [cells] for an offset detector; otherwise NULL */
    double seen_radius;   /* that real columns see */
    double object_radius; /* which may be larger */
} Detector;

bool detector_open(Detector *self, const CtScan *scan, Readouts readouts, Rings rings, Arena *arena, Error *error);

/* Adds columns where the object overhangs. False when memory runs out. */
bool detector_widen(Detector *self, const Coverage *coverage, Arena *arena);

/* out[geometry.cells] */
void detector_read(const Detector *self, int view, int row, float *out);

/* [views][geometry.cells] of one row, or NULL. */
float *detector_sinogram(const Detector *self, int row, Arena *arena);

static inline bool detector_is_real(const Detector *self, int cell) {
    return cell >= self->first_real && cell < self->first_real + self->real_cells;
}

/* Of a line integral. An added column's says how little it is to be trusted. */
double detector_variance(const Detector *self, int row, int cell, double integral);
