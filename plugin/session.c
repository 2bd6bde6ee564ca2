#include "plugin/session.h"

#include <math.h>
#include <omp.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "plugin/slice.h"
#include "recon/vectors.h"

const char *const METHOD_NAMES[4] = {"direct", "tv", "cosign", NULL};

Settings settings_default(void) { return (Settings){.method = METHOD_DEFAULT, .cosign.guidance = 1, .samples = 4}; }

Method settings_method(const Settings *settings, const Scan *scan) {
    return settings->method != METHOD_DEFAULT ? settings->method
           : !scan_is_undersampled(scan)      ? METHOD_DIRECT
           : scan_unfamiliar(scan)            ? METHOD_TV
                                              : METHOD_COSIGN;
}

bool settings_resolve(Settings *settings, const Scan *scan, Error *error) {
    const Model *model = settings->model;
    const char *modality = MODALITY_NAMES[scan_grid(scan)->modality];
    settings->is_default = settings->method == METHOD_DEFAULT;
    settings->method = settings_method(settings, scan);
    if (settings->is_default && settings->method == METHOD_TV)
        settings->fallback = scan_unfamiliar(scan);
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
    Result result;
    int slice_count;
    Budget budget; /* for working memory */
    SliceState *slices;
    Worker *workers;    /* one a thread, and a last one for slices that all threads share */
    int threads, lanes; /* lanes: slices at a time */
};

typedef struct {
    Session *session;
    const Round *round;
    int next, done, failed_slice;
    Error *error;
    pthread_mutex_t lock;
} Queue;

/* Takes slices until `end`. Of several failures the first slice's is kept, so the message does not depend on timing. */
static void work(Queue *queue, Worker *worker, int end) {
    Session *session = queue->session;
    const Settings *settings = &session->result.settings;
    if (!worker->cosign)
        worker->cosign = cosign_create(settings->model, settings->cosign);
    for (;;) {
        int slice = -1;
        pthread_mutex_lock(&queue->lock);
        if (queue->next < MIN(end, queue->failed_slice))
            slice = queue->next++;
        pthread_mutex_unlock(&queue->lock);
        if (slice < 0)
            return;
        Error error;
        SliceJob job = {&session->result, queue->round, slice, &session->slices[slice], worker->cosign};
        bool done = job.cosign ? slice_reconstruct(&job, &error) : OUT_OF_MEMORY(&error);
        pthread_mutex_lock(&queue->lock);
        if (done && settings->progress) {
            settings->progress(settings->context, ++queue->done, session->slice_count);
        } else if (!done && slice < queue->failed_slice) {
            queue->failed_slice = slice;
            *queue->error = error;
            error_prefix(queue->error, "slice %d", session->result.scan->slices[slice].number);
        }
        pthread_mutex_unlock(&queue->lock);
    }
}

static void summarise(Session *session) {
    Result *result = &session->result;
    const Settings *settings = &result->settings;
    result->residual = result->noise_level = result->residual_over_noise = 0;
    result->warnings = session->result.scan->warnings;
    if (settings->fallback)
        warnings_add(&result->warnings, "series 2 is by tv, since the model was not trained for this scan: %s",
                     settings->fallback);
    for (int index = 0; index < session->slice_count; index++) {
        const SliceSummary *slice = &session->slices[index].summary;
        result->by_grappa |= slice->by_grappa;
        if (slice->unfamiliar)
            warnings_add(&result->warnings, "the model was not trained for this scan, and may make the image worse: %s",
                         slice->unfamiliar);
        if (slice->residual > result->residual || isnan(slice->residual)) {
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

/* As many slices at a time as there are threads, or as there is memory for. A volume has work for all threads. */
static bool choose_lanes(Session *session, Error *error) {
    const Scan *scan = session->result.scan;
    const Volume *grid = scan_grid(scan);
    Method method = session->result.settings.method;
    size_t pixels = (size_t)grid->columns * (scan_is_ct(scan) ? grid->rows : scan_mri(scan)->grid[1]);
    size_t lane = scan_working_bytes(scan, method == METHOD_DIRECT);
    if (method == METHOD_COSIGN)
        lane += pixels * (NETWORK_BYTES_A_PIXEL + (size_t)SAMPLER_BYTES_A_VOXEL * (scan_planes(scan) - 1));
    session->lanes =
        scan_planes(scan) > 1 ? 1 : (int)CLAMP(session->budget.limit / 2 / lane, 1, (size_t)session->threads);
    return budget_take(&session->budget, lane * MIN(session->lanes + (session->lanes > 1), session->slice_count),
                       error);
}

/* A slice a thread scales best. The few slices that would leave most threads idle get all of them in turn. */
bool session_run(Session *session, const Round *round, Error *error) {
    int slices = session->slice_count, lanes = session->lanes, rest = slices % lanes;
    int shared_from = lanes == 1 ? 0 : 2 * rest > lanes ? slices : slices - rest;
    if (round && !session->slices[0].problem &&
        !budget_take(&session->budget, (slices - 1) * scan_working_bytes(round->scan, false), error))
        return false;
    session->result.scan = round ? round->scan : session->result.scan;
    session->result.undersampled = round || scan_is_undersampled(session->result.scan);
    Queue queue = {session, round, .failed_slice = slices, .error = error, .lock = PTHREAD_MUTEX_INITIALIZER};
    if (shared_from > 0) {
#pragma omp parallel num_threads(MIN(lanes, slices))
        {
            omp_set_num_threads(1);
            work(&queue, &session->workers[omp_get_thread_num()], shared_from);
        }
    }
    work(&queue, &session->workers[lanes], slices);
    if (queue.failed_slice < slices)
        return false;
    summarise(session);
    return true;
}

static bool prepare(Session *session, Error *error) {
    Result *result = &session->result;
    Settings *settings = &result->settings;
    if (!settings_resolve(settings, session->result.scan, error) || !choose_lanes(session, error))
        return false;
    result->direct = scan_new_volume(session->result.scan, &session->arena);
    if (settings->method != METHOD_DIRECT)
        result->image = scan_new_volume(session->result.scan, &session->arena);
    if (settings->method == METHOD_COSIGN && settings->samples)
        result->spread = scan_new_volume(session->result.scan, &session->arena);
    if (settings->direct.phase && !scan_is_ct(result->scan))
        result->phase = scan_new_volume(session->result.scan, &session->arena);
    session->slices = NEW(&session->arena, SliceState, session->slice_count);
    session->workers = NEW(&session->arena, Worker, session->lanes + 1);
    return !session->arena.failed || OUT_OF_MEMORY(error);
}

Session *session_create(const Scan *scan, const Settings *settings, Error *error) {
    Session *session = malloc(sizeof *session);
    if (session)
        *session = (Session){.result = {scan, .settings = *settings},
                             .slice_count = scan->slice_count,
                             .budget.limit = scan->budget.limit - scan->budget.used,
                             .threads = omp_get_max_threads()};
    if (session ? prepare(session, error) : OUT_OF_MEMORY(error))
        return session;
    session_free(session);
    return NULL;
}

void session_free(Session *session) {
    if (!session)
        return;
    for (int slice = 0; session->slices && slice < session->slice_count; slice++)
        problem_free(session->slices[slice].problem);
    for (int worker = 0; session->workers && worker <= session->lanes; worker++)
        cosign_free(session->workers[worker].cosign);
    budget_release(&session->budget);
    arena_free(&session->arena);
    free(session);
}

const Result *session_result(const Session *session) { return &session->result; }

/* Some scans show only in a slice's problem that the model does not suit them. All slices then start again. */
Session *session_reconstruct(const Scan *scan, const Settings *settings, Error *error) {
    Settings attempt = *settings;
    for (;;) {
        Session *session = session_create(scan, &attempt, error);
        if (session && session_run(session, NULL, error))
            return session;
        attempt.method = METHOD_TV;
        attempt.fallback = NULL;
        for (int slice = 0;
             session && session->result.settings.is_default && !attempt.fallback && slice < session->slice_count;
             slice++)
            attempt.fallback = session->slices[slice].summary.unfamiliar;
        session_free(session);
        if (!attempt.fallback)
            return NULL;
    }
}
