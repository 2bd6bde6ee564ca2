/* libconrecon: raw CT and MRI readouts in; images, and decisions on when to stop, out.
 * Research software, not a medical device.
 *
 * A whole program, which scans a disc of water. Build it with: cc disc.c $(pkg-config --cflags --libs conrecon) -lm
 *
 *     #include <conrecon.h>
 *     #include <ismrmrd/ismrmrd.h>
 *     #include <math.h>
 *     #include <stdio.h>
 *
 *     #define VALUE(name, n) "<userParameterDouble><name>" name "</name><value>" #n "</value></userParameterDouble>"
 *     static const char HEADER[] =
 *         "<ismrmrdHeader><encoding><reconSpace><matrixSize><x>64</x><y>64</y></matrixSize>"
 *         "<fieldOfView_mm><x>128</x><y>128</y></fieldOfView_mm></reconSpace><trajectory>other</trajectory>"
 *         "<trajectoryDescription><identifier>ct-parallel</identifier>" VALUE("ct_convention", 1)
 *         VALUE("detector_pitch_mm", 2) VALUE("detector_center", 47.5) VALUE("mu_water_per_mm", 0.02)
 *         "</trajectoryDescription></encoding></ismrmrdHeader>";
 *
 *     static void on_image(void *context, const conrecon_image *image) {
 *         printf("series %d: %.0f at the centre\n", image->series, image->pixels[32 * image->columns + 32]);
 *     }
 *
 *     int main(void) {
 *         conrecon_model *model = NULL;
 *         conrecon_session *session = NULL;
 *         conrecon_status status = conrecon_model_load(NULL, &model);
 *         if (!status) status = conrecon_session_create(model, NULL, &session);
 *         if (!status) status = conrecon_session_on_image(session, on_image, NULL);
 *         if (!status) status = conrecon_session_start(session, HEADER, sizeof HEADER - 1);
 *         for (int view = 0; view < 24 && !status; view++) {
 *             ISMRMRD_AcquisitionHeader head = {.number_of_samples = 96, .active_channels = 1,
 *                                               .user_float = {view * 3.1415927f / 24}};
 *             float samples[96][2] = {{0}};
 *             for (int i = 0; i < 96; i++)
 *                 samples[i][0] = 0.04 * sqrt(fmax(40 * 40 - pow(2 * (i - 47.5), 2), 0));
 *             status = conrecon_session_push(session, &head, NULL, 0, samples[0], 96 * 2);
 *         }
 *         if (!status) status = conrecon_session_finish(session);
 *         if (status) fprintf(stderr, "%s\n", conrecon_message());
 *         conrecon_session_free(session);
 *         conrecon_model_free(model);
 *         return status;
 *     }
 *
 * Threads. Any number of sessions, in any threads, may share a model and a calibration, which must outlive them. A
 * session is one scan, and takes calls from one thread at a time; only conrecon_session_cancel may come from anywhere.
 * The library never prints, exits or handles a signal. */
#ifndef CONRECON_H
#define CONRECON_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

#define CONRECON_API __attribute__((visibility("default")))

typedef enum {
    CONRECON_OK,
    CONRECON_ERROR_USAGE,  /* a NULL, a call out of order, or a parameter's name or value */
    CONRECON_ERROR_FILE,   /* a model, a calibration or the output */
    CONRECON_ERROR_SCAN,   /* it is damaged, or cannot be reconstructed; the session then gives this for every call */
    CONRECON_ERROR_MEMORY, /* it ran out, or the scan needs more than it may have */
    CONRECON_CANCELLED
} conrecon_status;

/* The cause of this thread's last failure. Valid until its next one. */
CONRECON_API const char *conrecon_message(void);

CONRECON_API const char *conrecon_version(void);

typedef struct conrecon_model conrecon_model;
typedef struct conrecon_calibration conrecon_calibration;
typedef struct conrecon_session conrecon_session;

/* `path` is one ONNX file, a folder with files named as the shipped ones, or NULL for the installed folder. */
CONRECON_API conrecon_status conrecon_model_load(const char *path, conrecon_model **model);
CONRECON_API void conrecon_model_free(conrecon_model *model);

/* A file from `conrecon calibrate`. */
CONRECON_API conrecon_status conrecon_calibration_load(const char *path, conrecon_calibration **calibration);
CONRECON_API void conrecon_calibration_free(conrecon_calibration *calibration);

/* One slice of a series. Later versions may add fields at the end of this and of conrecon_decision. */
typedef struct {
    int series; /* 1 direct, 2 the method's image, 3 the standard deviation of its samples, 4 phase, 5 to 8 components;
                   plus 10 for each later contrast, and 1000 for each later set */
    int slice;  /* idx.slice; with a parallel beam of several rows, idx.slice * rows + row */
    int columns, rows;
    const float *pixels;              /* [rows][columns], in HU or in the receiver's units */
    double spacing_mm[2];             /* between columns, and between rows; 0 for a scan with no lengths */
    double thickness_mm;              /* 0 where the header has none */
    double position_mm[3];            /* as in the slice's readouts, and moved to the plane */
    double read_dir[3], phase_dir[3]; /* where the column and the row index grow */
    int learned;                      /* a learned prior shaped it */
    const char *description;
    const char *certificate; /* a sentence, or NULL */
    const void *first_head;  /* the ISMRMRD header of the slice's first readout, with its counters and time stamps */
    int plane, planes;       /* of a 3D or cone-beam volume; otherwise 0 and 1 */
} conrecon_image;

typedef enum { CONRECON_CONTINUE, CONRECON_STOP, CONRECON_COMPLETE } conrecon_verdict;

/* A decision that comes late, or not at all, means continue: each lists the whole rest of the scan. */
typedef struct {
    int round; /* from 1; round 0 comes at the start, and says what to acquire first */
    conrecon_verdict verdict;
    int acquired, total;     /* lines or views of a slice: so far, and in the full scan */
    double estimate;         /* of the target's quantity, with no guarantee; NaN where there is none */
    double bound;            /* NaN unless it is guaranteed */
    int next_count;          /* how many of the steps the next round has */
    int rounds_left;         /* 0 after a stop; at the start, 0 means that the whole protocol is due */
    const int *ends;         /* [rounds_left]: what `acquired` will be after each round */
    const int *steps;        /* [total - acquired]: kspace_encode_step_1, in the order of acquisition */
    const double *positions; /* the same as angles of views or spokes in radians, or as rows of k-space */
} conrecon_decision;

/* Callbacks come one at a time, from the session's own threads. What they get is valid until they return. Of the
 * session they may call only conrecon_session_cancel. */
typedef void conrecon_image_callback(void *context, const conrecon_image *image);
typedef void conrecon_decision_callback(void *context, const conrecon_decision *decision);

/* The model may be NULL for the methods direct and tv, and the calibration for no certificate. */
CONRECON_API conrecon_status conrecon_session_create(const conrecon_model *model,
                                                     const conrecon_calibration *calibration,
                                                     conrecon_session **session);

/* The next three come before the start. Names and values are the command line's, such as "method" and "tv", or
 * "target" and "psnr:33". There are also "threads", "memory" in MiB, and "roundEnds". */
CONRECON_API conrecon_status conrecon_session_set(conrecon_session *session, const char *name, const char *value);

/* A slice's direct image comes as soon as the slice has ended. If more of its readouts follow after all, it comes
 * again. Series 2 and 3 come during conrecon_session_finish. */
CONRECON_API conrecon_status conrecon_session_on_image(conrecon_session *session, conrecon_image_callback *callback,
                                                       void *context);

/* For a scan with a "target". */
CONRECON_API conrecon_status conrecon_session_on_decision(conrecon_session *session,
                                                          conrecon_decision_callback *callback, void *context);

/* `xml` is the ISMRMRD header. */
CONRECON_API conrecon_status conrecon_session_start(conrecon_session *session, const char *xml, size_t length);

/* Copies one readout, and does not wait for any reconstruction. `head` is the 340 bytes of an
 * ISMRMRD_AcquisitionHeader. The counts are of floats; `samples` is [channels][samples][2]. */
CONRECON_API conrecon_status conrecon_session_push(conrecon_session *session, const void *head, const float *trajectory,
                                                   size_t trajectory_floats, const float *samples,
                                                   size_t sample_floats);

/* Ends the scan, and returns after its last callback. */
CONRECON_API conrecon_status conrecon_session_finish(conrecon_session *session);

/* After the finish: the text of report.json, which the session owns; and the folder that `conrecon recon` writes. */
CONRECON_API conrecon_status conrecon_session_report(conrecon_session *session, const char **json);
CONRECON_API conrecon_status conrecon_session_write(conrecon_session *session, const char *folder);

/* Returns at once. A push or a finish, under way or later, gives CONRECON_CANCELLED. */
CONRECON_API void conrecon_session_cancel(conrecon_session *session);

/* Cancels what is left, and waits for the session's threads. Every free takes NULL. */
CONRECON_API void conrecon_session_free(conrecon_session *session);

#ifdef __cplusplus
}
#endif

#endif
