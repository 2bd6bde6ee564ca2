/* Writes CT, MR and Secondary Capture series through DCMTK. docs/output.md lists the tags. */
#pragma once

#include "recon/error.h"
#include "recon/volume.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { UID_SIZE = 65 };

/* Text is UTF-8 as the raw header has it, and "" where it has none. The writer fits it to DICOM's rules. */
typedef struct {
    const char *patient_name, *patient_id, *birth_date, *sex, *patient_position;
    const char *date, *time, *id, *accession, *referrer, *description, *series_date, *series_time, *protocol;
    const char *vendor, *model, *institution, *station;
    const char *uid, *frame_uid;
    double weight_kg, field_strength, frequency_hz, repetition_ms, flip_degrees; /* 0 where unknown */
} Study;

typedef enum { SERIES_CLASSICAL, SERIES_LEARNED, SERIES_SPREAD, SERIES_PHASE, SERIES_COMPONENT } SeriesKind;

/* When an image was acquired. */
typedef struct {
    int frame, frames;          /* its phase and repetition, counted together from 1 */
    int repetition;             /* from 1; 0 where there is only one */
    double trigger_ms, seconds; /* since the heartbeat, and since midnight; NaN where unknown */
} Moment;

/* An image that another was derived from. */
typedef struct {
    const char *sop_class, *uid;
    int frame;         /* from 1; 0 where the file has only one */
    bool has_position; /* of its own, within a multi-frame file */
    double position[3];
} SourceImage;

typedef struct {
    int number;
    SeriesKind kind;
    const char *description, *derivation;
    const char *certificate; /* a sentence for ImageComments, or NULL */
    const Volume *volume;
    double window[2];           /* the values shown as black and white */
    int echo;                   /* from 1; 0 where there is only one */
    double echo_ms;             /* 0 where unknown */
    bool is_3d, is_derived;     /* from other images */
    const Moment *moments;      /* for each slice, or NULL */
    const SourceImage *sources; /* the same */
} Series;

static inline bool series_is_learned(const Series *series) {
    return series->kind != SERIES_CLASSICAL && series->kind != SERIES_PHASE;
}

/* Value 5 of its ImageType, or NULL. */
static inline const char *series_statistic(const Series *series) {
    return series->kind == SERIES_SPREAD ? "STD_DEV" : series->kind == SERIES_COMPONENT ? "COMPONENT" : NULL;
}

static inline const char *series_notice(const Series *series) {
    return series_is_learned(series) ? "Learned reconstruction. For research use only." : "For research use only.";
}

/* Loads DCMTK's dictionary, which otherwise the first series waits for. From any thread. */
void dicom_warm_up(void);

bool dicom_is_uid(const char *text);
void dicom_new_uid(char uid[UID_SIZE]);

/* The same for the same text, which it does not show. */
void dicom_derive_uid(const char *text, char uid[UID_SIZE]);

Study dicom_blank_study(void);

/* One file a slice, into a folder that exists. The study's UIDs must be valid. */
bool dicom_write_series(const char *folder, const Study *study, const Series *series, Error *error);

#ifdef __cplusplus
}
#endif
