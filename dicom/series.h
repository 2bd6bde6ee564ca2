/* Writes CT and MR Image series through DCMTK. docs/output.md lists the tags. */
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
    double weight_kg, field_strength, frequency_hz, repetition_ms, echo_ms, flip_degrees; /* 0 where unknown */
} Study;

typedef enum { SERIES_CLASSICAL, SERIES_LEARNED, SERIES_SPREAD } SeriesKind;

typedef struct {
    int number;
    SeriesKind kind;
    const char *description, *derivation;
    const char *certificate; /* a sentence for ImageComments, or NULL */
    const Volume *volume;
    double window[2]; /* the values shown as black and white */
} Series;

static inline const char *series_notice(const Series *series) {
    return series->kind == SERIES_CLASSICAL ? "For research use only."
                                            : "Learned reconstruction. For research use only.";
}

bool dicom_is_uid(const char *text);
void dicom_new_uid(char uid[UID_SIZE]);

/* One file a slice, into a folder that exists. The study's UIDs must be valid. */
bool dicom_write_series(const char *folder, const Study *study, const Series *series, Error *error);

#ifdef __cplusplus
}
#endif
