#include "plugin/session.h"

#include <math.h>
#include <omp.h>
#include <stdlib.h>
#include <string.h>

#include "plugin/slice.h"
#include "recon/vectors.h"

const char *const METHOD_NAMES[4] = {"direct", "tv", "cosign", NULL};

Settings settings_default(void) { return (Settings){.method = METHOD_DEFAULT, .cosign.guidance = 1, .samples = 4}; }

Method settings_method(const Settings *settings, const Scan *scan) {
    return settings->method != METHOD_DEFAULT ? settings->method
           : scan_is_undersampled(scan)       ? METHOD_COSIGN
                                              : METHOD_DIRECT;
}

bool settings_resolve(Settings *settings, const Scan *scan, Error *error) {
    const Model *model = settings->model;
    const char *modality = MODALITY_NAMES[scan->header.grid.modality];
    settings->method = settings_method(settings, scan);
    if (settings->method != METHOD_COSIGN)
        return true;
    if (!model || !model->steps)
        return FAIL(error, "cosign needs a ControlNet model, not a %s", model ? model->kind : "missing one");
    if (strcmp(model->modality, modality) != 0)
        return FAIL(error, "the model is for %s, and the scan is %s", model->modality, modality);
    if (settings->cosign.steps > model->steps)
        return FAIL(error, "the model has only %d steps", model->steps);
    if (!settings->cosign.steps)
        settings->cosign.steps = model->steps;
    return settings->samples != 1 || FAIL(error, "a spread needs at least 2 samples; 0 draws none");
}

typedef struct {
    Cosign *cosign;
} Worker;

struct Session {
    Arena arena;
    const Scan *scan;
    Result result;
    SliceState *slices;
    Worker *workers; /* one a thread, and a last one for slices that all threads share */
    int threads;
};

typedef struct {
    Session *session;
    const Round *round;
    int next, done, failed_slice;
    Error *error;
} Queue;

/* Takes slices until `end`. Of several failures the first slice's is kept, so the message does not depend on timing. */
static void work(Queue *queue, Worker *worker, int end) {
    Session *session = queue->session;
    const Settings *settings = &session->result.settings;
    if (!worker->cosign)
        worker->cosign = cosign_create(settings->model, settings->cosign);
    for (;;) {
        int slice = -1;
#pragma omp critical(session)
        if (queue->next < MIN(end, queue->failed_slice))
            slice = queue->next++;
        if (slice < 0)
            return;
        Error error;
        SliceJob job = {session->scan, &session->result, queue->round, slice, &session->slices[slice], worker->cosign};
        bool done = job.cosign ? slice_reconstruct(&job, &error) : OUT_OF_MEMORY(&error);
#pragma omp critical(session)
        if (done && settings->progress) {
            settings->progress(settings->context, ++queue->done, session->scan->slice_count);
        } else if (!done && slice < queue->failed_slice) {
            queue->failed_slice = slice;
            error_set(queue->error, "slice %d: %s", session->scan->slices[slice].number, error.message);
        }
    }
}

static void summarise(Session *session) {
    Result *result = &session->result;
    const Settings *settings = &result->settings;
    result->residual = result->noise_level = result->residual_over_noise = 0;
    result->warnings = session->scan->warnings;
    for (const SliceState *slice = session->slices; slice < session->slices + result->direct.slices; slice++) {
        if (slice->residual > result->residual) {
            result->residual = slice->residual;
            result->noise_level = slice->noise_level;
        }
        if (slice->noise_level > 0)
            result->residual_over_noise = fmax(result->residual_over_noise, slice->residual / slice->noise_level);
        for (int i = 0; i < COUNT(slice->warnings); i++)
            if (slice->warnings[i])
                warnings_add(&result->warnings, "%s", slice->warnings[i]);
    }
    if (settings->method != METHOD_COSIGN)
        return;
    if (result->residual_over_noise > CONSISTENCY_LIMIT)
        warnings_add(
            &result->warnings,
            "no image was found that fits the data: the residual is %.1f times the noise level; check the geometry",
            result->residual_over_noise);
    if (settings->samples && (settings->cosign.steps != settings->model->steps || settings->cosign.guidance != 1 ||
                              settings->model->renoise))
        warnings_add(&result->warnings,
                     "the samples were not trained for these settings, so series 3 may understate the error");
}

/* A slice a thread scales best. The few slices that would leave most threads idle get all of them in turn. */
bool session_run(Session *session, const Round *round, Error *error) {
    int slices = session->scan->slice_count, threads = session->threads, rest = slices % threads;
    int shared_from = threads == 1 ? 0 : 2 * rest > threads ? slices : slices - rest;
    Queue queue = {session, round, .failed_slice = slices, .error = error};
    if (shared_from > 0) {
#pragma omp parallel num_threads(MIN(threads, slices))
        {
            omp_set_num_threads(1);
            work(&queue, &session->workers[omp_get_thread_num()], shared_from);
        }
    }
    work(&queue, &session->workers[threads], slices);
    if (queue.failed_slice < slices)
        return false;
    session->result.undersampled = round || scan_is_undersampled(session->scan);
    summarise(session);
    return true;
}

static bool prepare(Session *session, Error *error) {
    Result *result = &session->result;
    Settings *settings = &result->settings;
    if (!settings_resolve(settings, session->scan, error))
        return false;
    result->direct = scan_new_volume(session->scan, &session->arena);
    if (settings->method != METHOD_DIRECT)
        result->image = scan_new_volume(session->scan, &session->arena);
    if (settings->method == METHOD_COSIGN && settings->samples)
        result->spread = scan_new_volume(session->scan, &session->arena);
    session->slices = NEW(&session->arena, SliceState, session->scan->slice_count);
    session->workers = NEW(&session->arena, Worker, session->threads + 1);
    return !session->arena.failed || OUT_OF_MEMORY(error);
}

Session *session_create(const Scan *scan, const Settings *settings, Error *error) {
    Session *session = malloc(sizeof *session);
    if (session)
        *session = (Session){.scan = scan, .result.settings = *settings, .threads = omp_get_max_threads()};
    if (session ? prepare(session, error) : OUT_OF_MEMORY(error))
        return session;
    session_free(session);
    return NULL;
}

void session_free(Session *session) {
    if (!session)
        return;
    for (int slice = 0; session->slices && slice < session->scan->slice_count; slice++)
        problem_free(session->slices[slice].problem);
    for (int worker = 0; session->workers && worker <= session->threads; worker++)
        cosign_free(session->workers[worker].cosign);
    arena_free(&session->arena);
    free(session);
}

const Result *session_result(const Session *session) { return &session->result; }

Session *session_reconstruct(const Scan *scan, const Settings *settings, Error *error) {
    Session *session = session_create(scan, settings, error);
    if (session && session_run(session, NULL, error))
        return session;
    session_free(session);
    return NULL;
}
