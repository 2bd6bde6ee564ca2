#include "plugin/live.h"

#include <omp.h>
#include <pthread.h>
#include <stdlib.h>

#include "plugin/early.h"
#include "plugin/stacks.h"
#include "plugin/tally.h"
#include "recon/vectors.h"

struct Live {
    Arena arena;
    LiveSetup setup;
    Settings settings;
    Request request;
    double started;
    pthread_t worker;
    bool running;
    atomic_bool cancelled;
    pthread_mutex_t callback_lock;

    pthread_mutex_t lock; /* guards this group */
    pthread_cond_t changed;
    Scan *scan;
    Tally tally;
    bool closed, failed;
    Error error;

    /* The worker's, until it ends. */
    Early *early;
    Scan *snapshots[MAX_ROUNDS + 2]; /* that results point into */
    int snapshot_count;
    Certification certification;
    Session *session;
    Output output;
};

static atomic_int scans_at_work;

static bool has_rounds(const Live *live) { return live->setup.parameters.target; }

void picture_position(const Picture *picture, double position[3]) {
    Frame frame = slice_frame(picture->slice, picture->plane);
    for (int axis = 0; axis < 3; axis++)
        position[axis] = scan_planes(picture->scan) == 1
                             ? picture->slice->first.position[axis]
                             : frame.corner[axis] + volume_centre_offset(scan_grid(picture->scan), &frame, axis);
}

static void give(Live *live, Series series, const Scan *scan, int slice, int plane, const float *pixels) {
    const Certification *certification = &live->certification;
    int rounds = certification->round_count;
    Picture picture = {series,
                       pixels,
                       scan,
                       &scan->slices[slice],
                       plane,
                       rounds ? &certification->rounds[rounds - 1] : NULL,
                       certification->reason,
                       live};
    if (!live->setup.on_picture || live->cancelled)
        return;
    if (!output_choose_window(&picture.series, pixels, volume_slice_size(series.volume)))
        picture.series.window[1] = 1;
    pthread_mutex_lock(&live->callback_lock);
    live->setup.on_picture(live->setup.context, &picture);
    pthread_mutex_unlock(&live->callback_lock);
}

/* `whole` is over all the scan's planes. */
static void give_slice(Live *live, Series whole, const Scan *scan, int slice) {
    SCRATCH(scratch);
    Series series = stack_series(scan, &scan->slices[slice], whole, &scratch);
    for (int plane = 0; plane < scan_planes(scan) && !scratch.failed; plane++)
        give(live, series, scan, slice, plane, volume_slice(whole.volume, slice * scan_planes(scan) + plane));
}

static void give_direct(void *live, const Result *result, int slice, bool by_grappa) {
    SCRATCH(scratch);
    give_slice(live, output_direct_series(result, by_grappa, &scratch), result->scan, slice);
}

/* Even a round that has no image of its own needs one to carry its decision. */
static void give_round(void *context, const RoundReport *report, const Scan *scan) {
    SCRATCH(scratch);
    Live *live = context;
    if (live->setup.on_round && !live->cancelled)
        live->setup.on_round(live->setup.context, report);
    if (!live->setup.on_picture || !scan->slice_count)
        return;
    const Certification *certification = &live->certification;
    int middle = scan->slice_count / 2, plane = scan_planes(scan) / 2;
    size_t size = volume_slice_size(scan_grid(scan));
    Readouts readouts = scan_readouts(scan, middle);
    Error ignored;
    Problem *problem = certification->reason && readouts.count
                           ? scan_problem(scan, middle, readouts, live->settings.direct, true, &ignored)
                           : NULL;
    const float *pixels =
        !certification->reason
            ? volume_slice(&rounds_result(certification->walk)->direct, middle * scan_planes(scan) + plane)
        : problem && vector_is_finite(problem->direct + plane * size, size) ? problem->direct + plane * size
                                                                            : NEW(&scratch, float, size);
    Series series = {ROUND_SERIES, SERIES_CLASSICAL, "Rounds (direct, middle slice)", "The direct image so far",
                     .volume = scan_grid(scan)};
    if (pixels)
        give(live, series, scan, middle, plane, pixels);
    problem_free(problem);
}

static void note_progress(void *context, int done, int total) {
    (void)done, (void)total;
    Live *live = context;
    if (live->setup.on_progress)
        live->setup.on_progress(live->setup.context);
}

/* Teams larger than the machine would spend their time waiting for each other. */
static int share_of_threads(const Live *live) { return MAX(1, live->setup.threads / (scans_at_work + 1)); }

/* Rounds keep one session, and so one thread count. */
static void begin_work(const Live *live) {
    omp_set_num_threads(has_rounds(live) ? live->setup.threads : share_of_threads(live));
    scans_at_work++;
}

/* A failure here may pass with more readouts; if not, the final run meets it again. */
static void run_early(Live *live, Scan *snapshot, bool direct_only) {
    Settings settings = live->settings;
    Error ignored;
    settings.method = direct_only ? METHOD_DIRECT : settings.method;
    if (scan_finish(snapshot, &ignored))
        session_free(session_reconstruct(snapshot, &settings, &ignored));
    scan_free(snapshot);
}

static bool keep_snapshot(Live *live, Scan *snapshot, Error *error) {
    if (!snapshot)
        return OUT_OF_MEMORY(error);
    live->snapshots[live->snapshot_count++] = snapshot;
    return scan_finish(snapshot, error);
}

/* Holds the lock, except while it works or waits. */
static bool work_or_wait(Live *live, Error *error) {
    int round = live->certification.round_count;
    bool round_is_due = has_rounds(live) && round < MIN(live->tally.whole, live->certification.schedule.rounds);
    bool direct_only = live->request.calibration, fine = true;
    Scan *snapshot = round_is_due ? scan_snapshot(live->scan, NULL, 0)
                     : !has_rounds(live) && early_track(live->early, live->scan, false)
                         ? early_next(live->early, live->scan, share_of_threads(live), &direct_only)
                         : NULL;
    if (!snapshot && !round_is_due)
        return pthread_cond_wait(&live->changed, &live->lock) == 0;
    double arrived = live->tally.arrived[round];
    pthread_mutex_unlock(&live->lock);
    begin_work(live);
    if (round_is_due)
        fine =
            keep_snapshot(live, snapshot, error) && certification_next(&live->certification, snapshot, arrived, error);
    else
        run_early(live, snapshot, direct_only);
    scans_at_work--;
    pthread_mutex_lock(&live->lock);
    return fine;
}

static const Result *reconstruct_closed(Live *live, const Scan *scan, Error *error) {
    Certification *certification = &live->certification;
    if (has_rounds(live)) {
        bool whole = live->tally.whole > certification->schedule.rounds;
        return certification_end(certification, scan, whole, error) ? certification->result : NULL;
    }
    bool direct_only = live->request.calibration;
    Scan *waiting = early_next(live->early, live->scan, omp_get_max_threads(), &direct_only);
    if (waiting)
        run_early(live, waiting, true);
    if (live->request.calibration)
        return certification_of_scan(certification, scan, &live->settings, &live->request, error)
                   ? certification->result
                   : NULL;
    return (live->session = session_reconstruct(scan, &live->settings, error)) ? session_result(live->session) : NULL;
}

static bool conclude(Live *live, Error *error) {
    Scan *scan = scan_snapshot(live->scan, NULL, 0);
    if (!keep_snapshot(live, scan, error) || !(early_track(live->early, live->scan, true) || OUT_OF_MEMORY(error)))
        return false;
    const Result *result = reconstruct_closed(live, scan, error);
    Output *output = &live->output;
    if (!result ||
        !output_describe(output, result, live->request.calibration ? &live->certification : NULL, live->started, error))
        return false;
    const SliceHooks *hooks = early_hooks(live->early);
    for (int slice = 0; slice < result->scan->slice_count; slice++)
        hooks->show_direct(hooks->context, result, slice, result->by_grappa);
    for (int kind = 1; kind < SERIES_OF_ANY; kind++)
        for (int slice = 0; output->whole[kind].volume && slice < result->scan->slice_count; slice++)
            give_slice(live, output->whole[kind], result->scan, slice);
    return true;
}

/* With the lock held. Keeps the first failure. */
static bool fail(Live *live, const Error *error) {
    if (!live->failed)
        live->error = *error;
    live->failed = true;
    live->cancelled = true;
    pthread_cond_signal(&live->changed);
    return false;
}

static void *work(void *context) {
    Live *live = context;
    Error error;
    bool fine = true;
    if (has_rounds(live) && live->setup.on_round) {
        RoundReport opening = round_describe(&live->certification.schedule, 0, DECISION_CONTINUE);
        live->setup.on_round(live->setup.context, &opening);
    }
    pthread_mutex_lock(&live->lock);
    while (fine && !live->closed && !live->failed)
        fine = work_or_wait(live, &error);
    if (fine && !live->failed) {
        pthread_mutex_unlock(&live->lock);
        begin_work(live);
        fine = conclude(live, &error);
        scans_at_work--;
        pthread_mutex_lock(&live->lock);
    }
    if (!fine)
        fail(live, &error);
    pthread_mutex_unlock(&live->lock);
    return NULL;
}

static bool prepare_rounds(Live *live, Error *error) {
    if (!certification_begin(&live->certification, live->scan, &live->settings, &live->request, error))
        return false;
    /* A copy, since the worker changes the steps of its own. */
    Schedule *schedule = arena_copy(&live->arena, &live->certification.schedule, 1, sizeof *schedule);
    if (!schedule || !(schedule->steps = arena_copy(&live->arena, schedule->steps, schedule->count, sizeof(int))))
        return OUT_OF_MEMORY(error);
    live->tally = (Tally){.schedule = schedule, .flagged = live->setup.parameters.round_ends == ROUND_ENDS_FLAGGED};
    return true;
}

static bool prepare(Live *live, const char *xml, size_t length, Error *error) {
    LiveSetup *setup = &live->setup;
    live->request = (Request){setup->calibration, .on_round = give_round, .context = live};
    if (!parameters_goal(&setup->parameters, setup->calibration, &live->request.goal, error) ||
        !parameters_open_device(&setup->parameters, error) ||
        !parameters_open_tasks(&setup->parameters, &live->arena, &live->request.tasks, error) ||
        !(live->scan = scan_create(xml, length, setup->parameters.corrections, error)))
        return false;
    if (!(live->early = early_create(give_direct, live)) ||
        (setup->find_noise && !setup->find_noise(setup->context, live->scan)))
        return OUT_OF_MEMORY(error);
    if (setup->memory)
        live->scan->budget.limit = setup->memory;
    setup->threads = setup->threads ? setup->threads : omp_get_max_threads();
    live->settings =
        parameters_settings(&setup->parameters,
                            setup->models->of[scan_grid(live->scan)->modality]
                                             [method_role(parameters_learned(&setup->parameters, setup->calibration))],
                            setup->calibration);
    live->settings.hooks = has_rounds(live) ? NULL : early_hooks(live->early);
    live->settings.cancelled = &live->cancelled;
    live->settings.progress = note_progress;
    live->settings.context = live;
    /* Settings that cannot work should fail now, and not when the patient has been scanned. */
    Settings trial = live->settings;
    trial.method = trial.method == METHOD_DEFAULT && trial.model ? trial.learned : trial.method;
    if (!settings_resolve(&trial, live->scan, error) || (has_rounds(live) && !prepare_rounds(live, error)))
        return false;
    live->running = pthread_create(&live->worker, NULL, work, live) == 0;
    return live->running || FAIL(error, "out of memory or threads");
}

Live *live_start(const LiveSetup *setup, const char *xml, size_t length, Error *error) {
    Live *live = malloc(sizeof *live);
    if (live)
        *live = (Live){.setup = *setup,
                       .started = omp_get_wtime(),
                       .callback_lock = PTHREAD_MUTEX_INITIALIZER,
                       .lock = PTHREAD_MUTEX_INITIALIZER,
                       .changed = PTHREAD_COND_INITIALIZER};
    if (live ? prepare(live, xml, length, error) : OUT_OF_MEMORY(error))
        return live;
    live_free(live);
    return NULL;
}

/* Wakes the worker only when there may be something for it to do. */
static bool add(Live *live, const Acquisition *row, Error *error) {
    Scan *scan = live->scan;
    int slices = scan->slice_count, rounds = live->tally.whole;
    size_t readouts = scan->readouts;
    if (live->closed)
        return FAIL(error, "the scan has ended");
    if (!scan_add(scan, row, error))
        return false;
    const Slice *slice = scan->readouts > readouts ? &scan->slices[scan->newest] : NULL;
    if (has_rounds(live) && live->tally.schedule->count &&
        !tally_add(&live->tally, scan, slice ? &slice->readouts[slice->count - 1] : NULL, row->head.flags))
        return OUT_OF_MEMORY(error);
    if (scan->slice_count > slices || live->tally.whole > rounds || row->head.flags & FLAG(LAST_IN_SLICE))
        pthread_cond_signal(&live->changed);
    return true;
}

bool live_push(Live *live, const Acquisition *row, Error *error) {
    pthread_mutex_lock(&live->lock);
    bool added = !live->failed && (add(live, row, error) || fail(live, error));
    if (!added)
        *error = live->error;
    pthread_mutex_unlock(&live->lock);
    return added;
}

static void join(Live *live) {
    if (live->running)
        pthread_join(live->worker, NULL);
    live->running = false;
}

const Output *live_finish(Live *live, Error *error) {
    pthread_mutex_lock(&live->lock);
    live->closed = true;
    pthread_cond_signal(&live->changed);
    pthread_mutex_unlock(&live->lock);
    join(live);
    pthread_mutex_lock(&live->lock);
    bool failed = live->failed;
    *error = live->error;
    pthread_mutex_unlock(&live->lock);
    return failed ? NULL : &live->output;
}

void live_cancel(Live *live) {
    pthread_mutex_lock(&live->lock);
    fail(live, &(Error){.message = "cancelled"});
    pthread_mutex_unlock(&live->lock);
}

const Scan *live_scan(const Live *live) { return live->scan; }

void live_free(Live *live) {
    if (!live)
        return;
    live_cancel(live);
    join(live);
    output_close(&live->output);
    session_free(live->session);
    certification_close(&live->certification);
    while (live->snapshot_count)
        scan_free(live->snapshots[--live->snapshot_count]);
    early_free(live->early);
    scan_free(live->scan);
    parameters_close_tasks(&live->request.tasks);
    arena_free(&live->tally.arena);
    arena_free(&live->arena);
    free(live);
}
