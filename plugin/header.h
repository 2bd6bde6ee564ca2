/* The ISMRMRD XML header, checked and reduced to what reconstruction needs. */
#pragma once

#include "ct/scan.h"
#include "dicom/series.h"
#include "mri/scan.h"
#include "recon/arena.h"

enum { MAX_MATRIX = 4096, MAX_CONTRASTS = 100, MAX_COILS = 256 };

extern const char *const MODALITY_NAMES[3];

typedef struct {
    const char *name, *value;
} UserParameter;

/* What an <encoding> element says. */
typedef struct {
    Volume grid;            /* the image's size; no slices yet */
    int planes;             /* images that each slice, slab or cone-beam volume gives */
    const char *trajectory; /* as in the header, or a CT identifier */
    bool is_gridded;        /* MRI whose readouts carry their trajectory */
    int stated_slices;      /* 0 where the header does not say */
    int averages, frames;   /* at least 1; frames are contrasts, sets, phases and repetitions together */
    int phases;
    CtScan ct;                 /* less the detector's size, which only the readouts give */
    MriScan mri;               /* less the coils and their noise */
    bool separate_calibration; /* calibration lines come from another sequence, so they are no image data */
} Encoding;

typedef struct {
    Study study;
    Encoding encoding;                     /* that of the image */
    const Encoding *encodings[MAX_SPACES]; /* NULL where there is none that can be used */
    double noise_bandwidth, echo_ms[MAX_CONTRASTS];
    const char *measurement_id, *noise_id; /* of this scan, and of the noise scan that it depends on */
    const char **coil_names;
    int coil_count;
    UserParameter *parameters;
    int parameter_count;
} Header;

/* Refuses by name what the product cannot reconstruct. Texts live in the arena. */
bool header_parse(const char *text, size_t length, Arena *arena, Header *header, Error *error);
