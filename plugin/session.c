#include "plugin/session.h"

#include <math.h>
#include <omp.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "plugin/slice.h"
#include "recon/vectors.h"

Settings settings_default(void) {
    return (Settings){.method = METHOD_DEFAULT, .learned = METHOD_COSIGN, .sampler.guidance = 1, .samples = 4};
}

Method settings_method(const Settings *settings, const Scan *scan) {
    return settings->method != METHOD_DEFAULT ? settings->method
           : !scan_is_undersampled(scan)      ? METHOD_DIRECT
           : scan_unfamiliar(scan)            ? METHOD_TV
                                              : settings->learned;
}

bool settings_resolve(Settings *settings, const Scan *scan, Error *error) {
    const Model *model = settings->model;
    const char *modality = MODALITY_NAMES[scan_grid(scan)->modality];
    settings->is_default = settings->method == METHOD_DEFAULT;
    settings->method = settings_method(settings, scan);
    if (settings->is_default && settings->method == METHOD_TV)
        settings->fallback = scan_unfamiliar(scan);
    if (!method_check(settings->method, model, &settings->sampler, settings->samples, settings->components, error))
        return false;
    return !method_is_learned(settings->method) || strcmp(model->modality, modality) == 0 ||
           FAIL(error, "the model is for %s, and the scan is %s", model->modality, modality);
}

typedef struct {
    Sampler *sampler;
} Worker;

struct Session {
    Arena arena;
    Result result;
    int slice_count;
    Budget budget; /* for working memory */
    SliceState *slices;
    Worker *workers;    /* one a thread, and a last one for slices that all threads share */
    int threads, lanes; /* lanes: stacks at a time */
    int stack;          /* slices that a thread takes at once */
};

typedef struct {
    Session *session;
    const Round *round;
    int next, done, failed_slice;
    Error *error;
    pthread_mutex_t lock;
} Queue;

/* Of several failures the first slice's is kept, so the message does not depend on timing. */
static void run_job(Queue *queue, SliceJob job) {
    const Settings *settings = &job.result->settings;
    Error error;
    bool done =
        job.sampler || !method_is_learned(settings->method) ? slice_reconstruct(&job, &error) : OUT_OF_MEMORY(&error);
    pthread_mutex_lock(&queue->lock);
    if (done && settings->progress) {
        settings->progress(settings->context, ++queue->done, queue->session->slice_count);
    } else if (!done && job.index < queue->failed_slice) {
        queue->failed_slice = job.index;
        *queue->error = error;
        error_prefix(queue->error, "slice %d", job.result->scan->slices[job.index].number);
    }
    pthread_mutex_unlock(&queue->lock);
}

/* The direct problems of those slices that no earlier run has made. */
static void build_stack(const Result *result, int first, int count, Problem **problems) {
    const SliceHooks *hooks = result->settings.hooks;
    Readouts readouts[CT_STACK] = {0};
    for (int i = 0; i < count; i++)
        if (!hooks || !hooks->remembers(hooks->context, result, first + i))
            readouts[i] = scan_readouts(result->scan, first + i);
    scan_direct_problems(result->scan, readouts, count, result->settings.direct, problems);
}

/* Takes slices until `end`. */
static void work(Queue *queue, Worker *worker, int end) {
    Session *session = queue->session;
    const Settings *settings = &session->result.settings;
    if (!worker->sampler && method_is_learned(settings->method))
        worker->sampler = sampler_create(settings->model, settings->sampler);
    for (;;) {
        pthread_mutex_lock(&queue->lock);
        int first = queue->next, count = CLAMP(MIN(end, queue->failed_slice) - first, 0, session->stack);
        queue->next += count;
        pthread_mutex_unlock(&queue->lock);
        if (!count)
            return;
        Problem *ready[CT_STACK] = {0};
        if (count > 1 && !queue->round)
            build_stack(&session->result, first, count, ready);
        for (int slice = first; slice < first + count; slice++)
            run_job(queue, (SliceJob){&session->result, queue->round, slice, &session->slices[slice], worker->sampler,
                                      ready[slice - first]});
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
    for (int index = 0; index < session->slice_count; index++)
        result_add_slice(result, &session->slices[index].summary);
    result_check(result);
}

/* As many slices at a time as there are threads, or as there is memory for. A volume has work for all threads. */
static bool choose_lanes(Session *session, Error *error) {
    const Scan *scan = session->result.scan;
    const Volume *grid = scan_grid(scan);
    Method method = session->result.settings.method;
    size_t pixels = (size_t)grid->columns * (scan_is_ct(scan) ? grid->rows : scan_mri(scan)->grid[1]);
    size_t lane = scan_working_bytes(scan, method == METHOD_DIRECT);
    bool stacks = method == METHOD_DIRECT && scan_is_ct(scan) && !scan_ct(scan)->is_cone &&
                  CT_STACK * lane < session->budget.limit / 4;
    session->stack = stacks ? CT_STACK : 1;
    lane *= MIN(session->stack, session->slice_count);
    if (method_is_learned(method))
        lane += pixels * (NETWORK_BYTES_A_PIXEL + (size_t)SAMPLER_BYTES_A_VOXEL * (scan_planes(scan) - 1) +
                          sizeof(float) * 2 * session->result.settings.samples * scan_planes(scan));
    session->lanes =
        scan_planes(scan) > 1 ? 1 : (int)CLAMP(session->budget.limit / 2 / lane, 1, (size_t)session->threads);
    return budget_take(
        &session->budget,
        lane * MIN(session->lanes + (session->lanes > 1), (session->slice_count + session->stack - 1) / session->stack),
        error);
}

/* A slice a thread scales best. The few slices that would leave most threads idle get all of them in turn. */
bool session_run(Session *session, const Round *round, Error *error) {
    int slices = session->slice_count, lanes = session->lanes, stacks = (slices + session->stack - 1) / session->stack,
        rest = stacks % lanes;
    int shared_from = lanes == 1 ? 0 : MIN(slices, (2 * rest > lanes ? stacks : stacks - rest) * session->stack);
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
    Volume *volumes[RESULT_VOLUMES];
    size_t bytes = sizeof(float) * scan_images(result->scan) * volume_slice_size(scan_grid(result->scan));
    if (!budget_take(&session->budget, bytes * (settings->components + settings->direct.phase), error))
        return false;
    for (int i = result_list_volumes(result, settings->direct.phase && !scan_is_ct(result->scan), volumes) - 1; i >= 0;
         i--)
        *volumes[i] = scan_new_volume(result->scan, &session->arena);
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
        sampler_free(session->workers[worker].sampler);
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
