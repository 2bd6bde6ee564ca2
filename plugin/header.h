/* The ISMRMRD XML header, checked and reduced to what reconstruction needs. */
#pragma once

#include "ct/problem.h"
#include "dicom/series.h"
#include "mri/scan.h"

enum { MAX_MATRIX = 4096 };

extern const char *const MODALITY_NAMES[3];

typedef struct {
    const char *name, *value;
} UserParameter;

typedef struct {
    Study study;
    Volume grid;            /* the image's size; no slices yet */
    const char *trajectory; /* "cartesian", or a CT identifier */
    int stated_slices;      /* 0 where the header does not say */
    int averages;           /* 1 where the header does not say */
    CtScan ct;              /* less the detector's width, which only the readouts give */
    MriScan mri;            /* less the coils and their noise */
    double noise_bandwidth;
    bool separate_calibration; /* calibration lines come from another sequence, so they are no image data */
    UserParameter *parameters;
    int parameter_count;
} Header;

/* Refuses by name what the product cannot reconstruct. Texts live in the arena. */
bool header_parse(const char *text, size_t length, Arena *arena, Header *header, Error *error);
