/* A host for libconrecon. Its "scanner" is an MRD stream of a header, readouts and a close, on standard input.
 *
 *     host OUTPUT_FOLDER [CALIBRATION [TARGET]] < scan.mrd
 */
#include <conrecon.h>
#include <ismrmrd/ismrmrd.h>
#include <stdbool.h>
#include <stdio.h>

enum { HEADER = 3, CLOSE = 4, READOUT = 1008 };

static float buffer[1 << 22];

static bool take(void *out, size_t size) { return size <= sizeof buffer && fread(out, 1, size, stdin) == size; }

static void on_image(void *context, const conrecon_image *image) {
    (void)context;
    printf("series %d, slice %d: %s\n", image->series, image->slice, image->description);
}

/* A sequence would now stop, or acquire decision->steps[0 .. next_count - 1]. */
static void on_decision(void *context, const conrecon_decision *decision) {
    static const char *const VERDICTS[] = {"continue", "stop", "complete"};
    (void)context;
    printf("round %d: %s\n", decision->round, VERDICTS[decision->verdict]);
}

static conrecon_status play(conrecon_session *session, bool *broken) {
    conrecon_status status = CONRECON_OK;
    uint16_t id = 0;
    uint32_t length;
    ISMRMRD_AcquisitionHeader head;
    while (!status && take(&id, sizeof id)) {
        if (id == CLOSE)
            return conrecon_session_finish(session);
        if (id == HEADER && take(&length, sizeof length) && take(buffer, length)) {
            status = conrecon_session_start(session, (const char *)buffer, length);
            continue;
        }
        if (id != READOUT || !take(&head, sizeof head))
            break;
        size_t places = (size_t)head.number_of_samples * head.trajectory_dimensions;
        size_t samples = (size_t)2 * head.number_of_samples * head.active_channels;
        if (!take(buffer, (places + samples) * sizeof(float)))
            break;
        status = conrecon_session_push(session, &head, buffer, places, buffer + places, samples);
    }
    *broken = !status;
    return status ? status : CONRECON_ERROR_SCAN;
}

int main(int argc, char **argv) {
    if (argc < 2) {
        fputs("usage: host OUTPUT_FOLDER [CALIBRATION [TARGET]] < scan.mrd\n", stderr);
        return 2;
    }
    conrecon_model *model = NULL;
    conrecon_calibration *calibration = NULL;
    conrecon_session *session = NULL;
    bool broken = false;
    bool failed = conrecon_model_load(NULL, &model) || (argc > 2 && conrecon_calibration_load(argv[2], &calibration)) ||
                  conrecon_session_create(model, calibration, &session) ||
                  (argc > 3 && conrecon_session_set(session, "target", argv[3])) ||
                  conrecon_session_on_image(session, on_image, NULL) ||
                  conrecon_session_on_decision(session, on_decision, NULL) || play(session, &broken) ||
                  conrecon_session_write(session, argv[1]);
    if (failed)
        fprintf(stderr, "host: %s\n", broken ? "the stream is cut off, or has other messages" : conrecon_message());
    conrecon_session_free(session);
    conrecon_calibration_free(calibration);
    conrecon_model_free(model);
    return failed;
}
