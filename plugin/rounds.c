#include "plugin/rounds.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "ct/cone.h"
#include "recon/vectors.h"

int rounds_rank(const Scan *scan, const Schedule *schedule, const Readout *readout) {
    double position = scan_has_angles(scan) ? readout->angle : (double)mri_line(scan_mri(scan), readout->step);
    return schedule_rank(schedule, scan_has_angles(scan), position, readout->step);
}

LineRange rounds_lines(const Scan *scan) {
    const MriScan *mri = scan_mri(scan);
    const KSpace *space = mri_space(mri);
    int last = space->size[1] - 1;
    return (LineRange){last + 1, -mri_line(mri, 0), CLAMP(mri_line(mri, space->low[1]), 0, last),
                       CLAMP(mri_line(mri, space->high[1]), 0, last)};
}

int rounds_partitions(const Scan *scan) {
    const KSpace *space = mri_space(scan_mri(scan));
    return space->size[2] > 1 ? MIN(space->high[2] - space->low[2] + 1, space->size[2]) : 1;
}

/* One readout for each step, in the steps' order. Averages of a spoke are one. */
static bool distinct_views(const Scan *scan, Arena *arena, Readouts *views, Error *error) {
    Readouts all = scan_readouts(scan, 0);
    const Readout **by_step = NEW(arena, const Readout *, UINT16_MAX + 1);
    Readout *items = NEW(arena, Readout, all.count);
    if (arena->failed)
        return OUT_OF_MEMORY(error);
    for (const Readout *view = all.items; view < all.items + all.count; view++) {
        const Readout *other = by_step[view->step];
        if (view->imaging && other && (scan_is_ct(scan) || other->angle != view->angle))
            return FAIL(error, "two views of a slice have kspace_encode_step_1 = %d; a schedule names views by it",
                        view->step);
        by_step[view->step] = view->imaging ? view : other;
    }
    *views = (Readouts){items, 0};
    for (int step = 0; step <= UINT16_MAX; step++)
        if (by_step[step])
            items[views->count++] = *by_step[step];
    return views->count || FAIL(error, "the first slice holds only zeros");
}

/* The angle after which readouts repeat. A helix's never do. */
static double period_of(const Scan *scan, const Readout *view, const Helix *helix) {
    if (scan_is_ct(scan))
        return helix->feed ? 0 : scan_ct(scan)->geometry.beam == BEAM_PARALLEL ? M_PI : 2 * M_PI;
    const float *first = view->trajectory, *last = first + 2 * ((size_t)view->count - 1);
    return first[0] * last[0] + first[1] * last[1] < -0.25 * (last[0] * last[0] + last[1] * last[1]) ? M_PI : 2 * M_PI;
}

bool rounds_schedule(const Scan *scan, const double *accelerations, int count, Arena *arena, Schedule *schedule,
                     Error *error) {
    SCRATCH(scratch);
    if (!scan_has_angles(scan))
        return scan_is_undersampled(scan)
                   ? FAIL(error, "the scan is not fully sampled")
                   : schedule_lines(schedule, rounds_lines(scan), accelerations, count, arena, error);
    Readouts views;
    Helix helix;
    if (!distinct_views(scan, &scratch, &views, error))
        return false;
    int *steps = NEW(&scratch, int, views.count);
    double *angles = NEW(&scratch, double, views.count);
    if (!helix_find(views, &scratch, &helix))
        return OUT_OF_MEMORY(error);
    for (int view = 0; view < views.count; view++) {
        steps[view] = views.items[view].step;
        angles[view] = helix.feed ? helix.turned[view] : views.items[view].angle;
    }
    return (scan_is_ct(scan) ? schedule_views : schedule_spokes)(
        schedule, views.count, steps, angles, period_of(scan, views.items, &helix), accelerations, count, arena, error);
}

/* How long a start of the schedule the slice has whole; -1 if it has other readouts, or with `exact` any more. */
static int acquired_count(const Scan *scan, const Schedule *schedule, int slice, bool exact, int *seen) {
    Readouts readouts = scan_readouts(scan, slice);
    int whole = 0, last = -1;
    int before = -1; /* the last partition: they are sorted, so averages follow each other */
    memset(seen, 0, schedule->count * sizeof *seen);
    for (const Readout *readout = readouts.items; readout < readouts.items + readouts.count; readout++) {
        if (!readout->imaging)
            continue;
        int rank = rounds_rank(scan, schedule, readout);
        if (rank < 0)
            return -1;
        seen[rank] += !seen[rank] || before != readout->partition;
        before = readout->partition;
        last = MAX(last, rank);
    }
    while (whole < schedule->count && seen[whole] >= rounds_partitions(scan))
        whole++;
    return !exact || whole == last + 1 ? whole : -1;
}

static int find_round(const Scan *scan, const Schedule *schedule, bool exact) {
    SCRATCH(scratch);
    int *seen = NEW(&scratch, int, schedule->count);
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

/* A separate calibration scan comes before the first round, and serves them all. Lines lent by other frames do not. */
static bool is_in_round(const Scan *scan, const Schedule *schedule, int round, const Readout *readout) {
    return (!readout->imaging && (readout->calibration || readout->aside)) ||
           rounds_rank(scan, schedule, readout) < schedule->ends[round];
}

size_t rounds_count_readouts(const Scan *scan, const Schedule *schedule, int round) {
    size_t count = scan->noise.count;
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

static bool observe(void *context, int slice, const Evidence *evidence, Error *error) {
    const Rounds *rounds = context;
    const Volume *grid = scan_grid(rounds->scan);
    SliceRecord *record = &subject_slices(&rounds->subject, rounds->round)[slice];
    double *values = rounds->task_values + (size_t)slice * rounds->shape.tasks * rounds->shape.samples;
    for (int task = 0; task < rounds->tasks.count; task++)
        for (int sample = 0; sample < evidence->sample_count; sample++)
            *values++ =
                task_on_slice(&rounds->tasks.items[task], grid, evidence->samples + sample * volume_slice_size(grid));
    for (int metric = 0; metric < METRICS; metric++)
        record->measured[metric] = NAN;
    const float *reference = rounds->reference ? volume_slice(rounds->reference, slice) : NULL;
    bool measured = features_measure(grid, evidence, record, rounds->descriptors + (size_t)slice * DESCRIPTORS) &&
                    (!reference || metrics_measure(grid, evidence->image, reference, rounds->peak, record->measured));
    return (measured || OUT_OF_MEMORY(error)) &&
           (!rounds->tasks.perceptual || features_measure_perceptual(rounds->tasks.perceptual, grid, evidence,
                                                                     reference, rounds->peak, record, error));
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
    if (scan_images(scan) != subject->slice_count)
        return FAIL(error, "a slice began after the first round");
    rounds->scan = scan;
    Round round = {scan, select_readouts(rounds, &scratch), observe, rounds};
    if (!(round.readouts ? session_run(rounds->session, &round, error) : OUT_OF_MEMORY(error)))
        return FAIL_IN(error, "round %d", rounds->round + 1);
    double later_descriptors[DESCRIPTORS];
    features_finish(subject_slices(subject, rounds->round), subject->slice_count,
                    metrics_peak(&rounds_result(rounds)->made.image), rounds->descriptors,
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
    size_t slices = scan_images(rounds->scan);
    rounds->shape =
        (RecordShape){rounds->schedule->rounds, rounds->tasks.count, settings->samples, rounds->tasks.perceptual};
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
