#include "plugin/calibrator.h"

#include <omp.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "plugin/journal.h"
#include "plugin/matching.h"
#include "recon/cpu.h"
#include "recon/vectors.h"

typedef struct {
    const char *path, *patient;
    uint64_t fingerprint;
} Entry;

typedef struct {
    Calibrator *calibrator;
    Calibration *calibration;
    Settings settings;
    Entry *entries;
    int count, slices;
    size_t largest_bytes;
    Journal journal;
} Run;

/* Of the samples. It finds copies of a scan, and gives the subjects an order that is as good as random. */
static uint64_t fingerprint(const Scan *scan) {
    uLong crc = 0, adler = 1;
    for (const Slice *slice = scan->slices; slice < scan->slices + scan->slice_count; slice++)
        for (int i = 0; i < slice->count; i++) {
            size_t floats = (size_t)(scan_is_ct(scan) ? 1 : 2) * slice->readouts[i].channels * slice->readouts[i].count;
            crc = crc32_z(crc, (const Bytef *)slice->readouts[i].samples, floats * sizeof(float));
            adler = adler32_z(adler, (const Bytef *)slice->readouts[i].samples, floats * sizeof(float));
        }
    return (uint64_t)crc << 32 | adler;
}

static bool set_up(Run *run, const Scan *first, Error *error) {
    Calibration *calibration = run->calibration;
    const Calibrator *calibrator = run->calibrator;
    run->settings.method = run->settings.learned;
    run->settings.progress = NULL;
    if (scan_grid(first)->lacks_water)
        return FAIL(error, "CT is certified in HU, and the scan has no value for water; give --water");
    if (!settings_resolve(&run->settings, first, error) ||
        !rounds_schedule(first, calibrator->accelerations, calibrator->round_count, &calibration->arena,
                         &calibration->schedule, error))
        return false;
    calibration->shape = (RecordShape){calibration->schedule.rounds, calibrator->tasks.count, run->settings.samples,
                                       calibrator->tasks.perceptual};
    for (int task = 0; task < calibrator->tasks.count; task++)
        calibration->tasks[task] = calibrator->tasks.items[task].name;
    calibration->binding = matching_describe(first, &run->settings, run->calibrator->tasks.perceptual);
    return run->settings.samples >= 2 || FAIL(error, "a calibration needs at least 2 samples");
}

static bool check_scan(Run *run, const Scan *scan, Entry *entry, Arena *arena, Error *error) {
    const Calibration *calibration = run->calibration;
    json_t *binding = matching_describe(scan, &run->settings, run->calibrator->tasks.perceptual);
    const char *difference = matching_difference(calibration->binding, binding, arena);
    json_decref(binding);
    if (difference)
        return FAIL(error, "it differs from the first scan: %s", difference);
    if (rounds_acquired(scan, &calibration->schedule) != calibration->schedule.rounds)
        return FAIL(error, "it is not fully sampled, or its views are not those of the first scan");
    entry->patient = arena_print(arena, "%s", scan->header.study.patient_id);
    entry->fingerprint = fingerprint(scan);
    run->slices += scan->slice_count;
    run->largest_bytes = MAX(run->largest_bytes, scan->budget.used);
    return entry->patient || OUT_OF_MEMORY(error);
}

static int by_fingerprint(const void *a, const void *b) {
    uint64_t first = ((const Entry *)a)->fingerprint, second = ((const Entry *)b)->fingerprint;
    return (first > second) - (first < second);
}

static bool repeats_a_subject(const Entry *entries, int index) {
    for (int i = 0; i < index; i++)
        if (entries[i].fingerprint == entries[index].fingerprint ||
            (*entries[i].patient && strcmp(entries[i].patient, entries[index].patient) == 0))
            return true;
    return false;
}

/* One scan a subject, so that subjects are exchangeable with a new patient's one scan. */
static bool survey(Run *run, Arena *arena, Error *error) {
    Calibrator *calibrator = run->calibrator;
    Entry *all = NEW(arena, Entry, calibrator->path_count);
    run->entries = NEW(arena, Entry, calibrator->path_count);
    if (arena->failed)
        return OUT_OF_MEMORY(error);
    for (int i = 0; i < calibrator->path_count; i++) {
        Scan *scan = calibrator->read(all[i].path = calibrator->paths[i], calibrator->input, error);
        bool sound = scan && (((i || set_up(run, scan, error)) && check_scan(run, scan, &all[i], arena, error)) ||
                              FAIL_IN(error, "%s", all[i].path));
        scan_free(scan);
        if (!sound)
            return false;
    }
    qsort(all, calibrator->path_count, sizeof *all, by_fingerprint);
    for (int i = 0; i < calibrator->path_count; i++)
        if (!repeats_a_subject(all, i))
            run->entries[run->count++] = all[i];
    calibrator->repeats = calibrator->path_count - run->count;
    return true;
}

static json_t *measure(const Run *run, const Entry *entry, Error *error) {
    const Calibration *calibration = run->calibration;
    Settings direct = run->settings;
    direct.method = METHOD_DIRECT;
    Scan *scan = run->calibrator->read(entry->path, run->calibrator->input, error);
    if (!scan)
        return NULL;
    Session *reference = session_reconstruct(scan, &direct, error);
    Rounds *rounds = reference ? rounds_create(scan, &run->settings, &calibration->schedule, run->calibrator->tasks,
                                               &session_result(reference)->direct, error)
                               : NULL;
    bool done = rounds;
    for (int round = 0; done && round < calibration->shape.rounds; round++)
        done = rounds_next(rounds, scan, error);
    json_t *record =
        done || FAIL_IN(error, "%s", entry->path) ? subject_to_json(rounds_record(rounds), calibration->shape) : NULL;
    rounds_free(rounds);
    session_free(reference);
    scan_free(scan);
    return record;
}

/* Thin volumes go one to a thread, as far as memory allows; thick ones share their slices among all threads. */
static int subjects_at_once(const Run *run) {
    size_t memory = machine_memory(), each = 4 * run->largest_bytes + (100 << 20);
    int threads = omp_get_max_threads();
    bool thick = run->slices / run->calibrator->path_count >= 2 * threads;
    return thick || run->count < threads || threads * each > memory / 2 ? 1 : threads;
}

static bool measure_all(Run *run, Error *error) {
    SCRATCH(scratch);
    Calibrator *calibrator = run->calibrator;
    Entry *pending = NEW(&scratch, Entry, run->count);
    int count = 0, at_once = subjects_at_once(run), failed = false;
    if (!pending)
        return OUT_OF_MEMORY(error);
    for (int i = 0; i < run->count; i++)
        if (shard_owns(calibrator->shard, i) && !journal_find(&run->journal, run->entries[i].fingerprint))
            pending[count++] = run->entries[i];
    int done = calibrator->resumed = run->count - count;
    if (calibrator->settings.progress)
        calibrator->settings.progress(calibrator->settings.context, done, run->count);
#pragma omp parallel for schedule(dynamic) num_threads(at_once)
    for (int i = 0; i < count; i++) {
        int stopped;
#pragma omp critical(calibrator)
        stopped = failed;
        if (stopped)
            continue;
        if (at_once > 1)
            omp_set_num_threads(1);
        Error cause;
        json_t *record = measure(run, &pending[i], &cause);
#pragma omp critical(calibrator)
        if (!record || !journal_add(&run->journal, pending[i].fingerprint, record, &cause)) {
            failed = true;
            *error = cause;
        } else if (calibrator->settings.progress) {
            calibrator->settings.progress(calibrator->settings.context, ++done, run->count);
        }
    }
    return !failed;
}

static bool collect(const Run *run, Error *error) {
    Calibration *calibration = run->calibration;
    calibration->subject_count = run->count;
    if (!(calibration->subjects = NEW(&calibration->arena, Subject, run->count)))
        return OUT_OF_MEMORY(error);
    for (int i = 0; i < run->count; i++)
        if (!subject_from_json(journal_find(&run->journal, run->entries[i].fingerprint), calibration->shape,
                               &calibration->arena, &calibration->subjects[i]))
            return FAIL(error, "%s is damaged; remove it to start afresh", run->calibrator->journal);
    return true;
}

bool calibrator_run(Calibrator *calibrator, Calibration *calibration, Error *error) {
    SCRATCH(scratch);
    Run run = {.calibrator = calibrator, .calibration = calibration, .settings = calibrator->settings};
    bool done = survey(&run, &scratch, error) &&
                journal_open(&run.journal, calibrator->journal, calibrator->shard, calibration, error) &&
                measure_all(&run, error) && (calibrator->shard.count || collect(&run, error));
    journal_close(&run.journal);
    return done;
}
