#include "plugin/rounds.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "recon/vectors.h"

int rounds_rank(const Scan *scan, const Schedule *schedule, const Readout *readout) {
    double position = scan_is_ct(scan) ? readout->angle : (double)mri_line(&scan->header.mri, readout->step);
    return schedule_rank(schedule, scan->header.grid.modality, position, readout->step);
}

bool rounds_schedule(const Scan *scan, const double *accelerations, int count, Arena *arena, Schedule *schedule,
                     Error *error) {
    SCRATCH(scratch);
    const MriScan *mri = &scan->header.mri;
    if (!scan_is_ct(scan))
        return scan_is_undersampled(scan)
                   ? FAIL(error, "the scan is not fully sampled")
                   : schedule_lines(schedule, mri->encoded[1], -mri_line(mri, 0), accelerations, count, arena, error);
    Readouts views = scan_readouts(scan, 0);
    int *steps = NEW(&scratch, int, views.count);
    double *angles = NEW(&scratch, double, views.count);
    bool *seen = NEW(&scratch, bool, UINT16_MAX + 1);
    if (scratch.failed)
        return OUT_OF_MEMORY(error);
    for (int view = 0; view < views.count; view++) {
        steps[view] = views.items[view].step;
        angles[view] = views.items[view].angle;
        if (seen[steps[view]])
            return FAIL(error, "two views of a slice have kspace_encode_step_1 = %d; a schedule names views by it",
                        steps[view]);
        seen[steps[view]] = true;
    }
    double period = scan->header.ct.geometry.beam == BEAM_PARALLEL ? M_PI : 2 * M_PI;
    return schedule_views(schedule, views.count, steps, angles, period, accelerations, count, arena, error);
}

/* How long a start of the schedule the slice has whole; -1 if it has other readouts, or with `exact` any more. */
static int acquired_count(const Scan *scan, const Schedule *schedule, int slice, bool exact, bool *seen) {
    Readouts readouts = scan_readouts(scan, slice);
    int whole = 0, last = -1;
    memset(seen, 0, schedule->count * sizeof *seen);
    for (const Readout *readout = readouts.items; readout < readouts.items + readouts.count; readout++) {
        if (!readout->imaging)
            continue;
        int rank = rounds_rank(scan, schedule, readout);
        if (rank < 0)
            return -1;
        seen[rank] = true;
        last = MAX(last, rank);
    }
    while (whole < schedule->count && seen[whole])
        whole++;
    return !exact || whole == last + 1 ? whole : -1;
}

static int find_round(const Scan *scan, const Schedule *schedule, bool exact) {
    SCRATCH(scratch);
    bool *seen = NEW(&scratch, bool, schedule->count);
    int count = seen ? acquired_count(scan, schedule, 0, exact, seen) : -1, round = schedule->rounds;
    for (int slice = 1; count > 0 && slice < scan->slice_count; slice++) {
        int own = acquired_count(scan, schedule, slice, exact, seen);
        count = exact && own != count ? -1 : MIN(own, count);
    }
    while (round >= 0 && (exact ? schedule->ends[round] != count : schedule->ends[round] > count))
        round--;
    return round;
}

int rounds_acquired(const Scan *scan, const Schedule *schedule) { return find_round(scan, schedule, true); }
int rounds_covered(const Scan *scan, const Schedule *schedule) { return find_round(scan, schedule, false); }

/* A separate calibration scan comes before the first round, and serves them all. */
static bool is_in_round(const Scan *scan, const Schedule *schedule, int round, const Readout *readout) {
    return !readout->imaging || rounds_rank(scan, schedule, readout) < schedule->ends[round];
}

size_t rounds_count_readouts(const Scan *scan, const Schedule *schedule, int round) {
    size_t count = scan->noise_rows;
    for (const Slice *slice = scan->slices; slice < scan->slices + scan->slice_count; slice++)
        for (int i = 0; i < slice->count; i++)
            count += is_in_round(scan, schedule, round, &slice->readouts[i]);
    return count;
}

struct Rounds {
    Arena arena;
    const Scan *scan;
    const Schedule *schedule;
    Tasks tasks;
    const Volume *reference;
    double peak; /* of the reference */
    Session *session;
    RecordShape shape;
    Subject subject;
    int round;
    double *descriptors; /* [slices][DESCRIPTORS] */
    double *task_values; /* [slices][tasks][samples] */
};

static bool observe(void *context, int slice, const Evidence *evidence) {
    const Rounds *rounds = context;
    const Volume *grid = &rounds->scan->header.grid;
    SliceRecord *record = &subject_slices(&rounds->subject, rounds->round)[slice];
    double *values = rounds->task_values + (size_t)slice * rounds->shape.tasks * rounds->shape.samples;
    for (int task = 0; task < rounds->tasks.count; task++)
        for (int sample = 0; sample < evidence->sample_count; sample++)
            *values++ =
                task_on_slice(&rounds->tasks.items[task], grid, evidence->samples + sample * volume_slice_size(grid));
    for (int metric = 0; metric < METRICS; metric++)
        record->measured[metric] = NAN;
    return features_measure(grid, evidence, record, rounds->descriptors + (size_t)slice * DESCRIPTORS) &&
           (!rounds->reference || metrics_measure(grid, evidence->image, volume_slice(rounds->reference, slice),
                                                  rounds->peak, record->measured));
}

static const Readouts *select_readouts(const Rounds *rounds, Arena *arena) {
    const Scan *scan = rounds->scan;
    Readouts *selected = NEW(arena, Readouts, scan->slice_count);
    for (int slice = 0; selected && slice < scan->slice_count; slice++) {
        Readouts all = scan_readouts(scan, slice);
        Readout *items = NEW(arena, Readout, all.count);
        selected[slice].items = items;
        for (int i = 0; items && i < all.count; i++)
            if (is_in_round(scan, rounds->schedule, rounds->round, &all.items[i]))
                items[selected[slice].count++] = all.items[i];
    }
    return arena->failed ? NULL : selected;
}

bool rounds_next(Rounds *rounds, const Scan *scan, Error *error) {
    SCRATCH(scratch);
    Subject *subject = &rounds->subject;
    RecordShape shape = rounds->shape;
    if (scan->slice_count != subject->slice_count)
        return FAIL(error, "a slice began after the first round");
    rounds->scan = scan;
    Round round = {scan, select_readouts(rounds, &scratch), observe, rounds};
    if (!(round.readouts ? session_run(rounds->session, &round, error) : OUT_OF_MEMORY(error)))
        return FAIL_IN(error, "round %d", rounds->round + 1);
    double later_descriptors[DESCRIPTORS];
    features_finish(subject_slices(subject, rounds->round), subject->slice_count,
                    metrics_peak(&rounds_result(rounds)->image), rounds->descriptors,
                    rounds->round ? later_descriptors : subject->descriptors);
    int stride = shape.tasks * shape.samples;
    for (int i = 0; i < stride; i++)
        subject_task_samples(subject, shape, rounds->round, 0)[i] =
            task_reduce(&rounds->tasks.items[i / shape.samples], rounds->task_values + i, subject->slice_count, stride);
    rounds->round++;
    return true;
}

static bool measure_reference(Rounds *rounds, Error *error) {
    const Volume *reference = rounds->reference;
    rounds->peak = metrics_peak(reference);
    for (int index = 0; index < rounds->tasks.count; index++) {
        const Task *task = &rounds->tasks.items[index];
        for (int slice = 0; slice < reference->slices; slice++)
            rounds->task_values[slice] = task_on_slice(task, reference, volume_slice(reference, slice));
        rounds->subject.task_truths[index] = task_reduce(task, rounds->task_values, reference->slices, 1);
        if (isnan(rounds->subject.task_truths[index]))
            return FAIL(
                error,
                "the task %s has no value on this scan: a region must lie in the image, a volume needs the slice "
                "thickness, and a classifier must take [1, 1, %d, %d]",
                task->name, reference->rows, reference->columns);
    }
    return true;
}

static bool prepare(Rounds *rounds, const Settings *settings, Error *error) {
    Arena *arena = &rounds->arena;
    size_t slices = rounds->scan->slice_count;
    rounds->shape = (RecordShape){rounds->schedule->rounds, rounds->tasks.count, settings->samples};
    rounds->descriptors = NEW(arena, double, slices *DESCRIPTORS);
    rounds->task_values = NEW(arena, double, slices * rounds->shape.tasks * rounds->shape.samples);
    if (!subject_init(&rounds->subject, rounds->shape, (int)slices, arena))
        return OUT_OF_MEMORY(error);
    for (int task = 0; task < MAX_TASKS; task++)
        rounds->subject.task_truths[task] = NAN;
    return (!rounds->reference || measure_reference(rounds, error)) &&
           (rounds->session = session_create(rounds->scan, settings, error));
}

Rounds *rounds_create(const Scan *scan, const Settings *settings, const Schedule *schedule, Tasks tasks,
                      const Volume *reference, Error *error) {
    Rounds *rounds = malloc(sizeof *rounds);
    if (rounds)
        *rounds = (Rounds){.scan = scan, .schedule = schedule, .tasks = tasks, .reference = reference};
    if (rounds ? prepare(rounds, settings, error) : OUT_OF_MEMORY(error))
        return rounds;
    rounds_free(rounds);
    return NULL;
}

void rounds_free(Rounds *rounds) {
    if (rounds) {
        session_free(rounds->session);
        arena_free(&rounds->arena);
    }
    free(rounds);
}

const Subject *rounds_record(const Rounds *rounds) { return &rounds->subject; }
const Result *rounds_result(const Rounds *rounds) { return session_result(rounds->session); }
