#include "plugin/certification.h"

#include <math.h>
#include <omp.h>
#include <string.h>

#include "calibration/novelty.h"
#include "plugin/matching.h"
#include "recon/vectors.h"

const char *const DECISION_NAMES[3] = {"continue", "stop", "complete"};

static const Verdict UNJUDGED = {NAN, NAN, NAN, NAN, false, false};

#define REFUSE(certification, ...) refuse(certification, arena_print(&(certification)->arena, __VA_ARGS__))

/* Keeps the first reason. */
static void refuse(Certification *self, const char *reason) {
    if (!self->reason)
        self->reason = reason ? reason : "memory ran out";
}

static int calibrated_task(const Calibration *calibration, const Task *task) {
    int index = calibration->shape.tasks - 1;
    while (index >= 0 && strcmp(calibration->tasks[index], task->name) != 0)
        index--;
    return index;
}

/* Everything that can be known before an image is made. `learned` gets the settings for the rounds. */
static bool check_match(Certification *self, const Scan *scan, Settings *learned, Error *error) {
    const Settings *settings = &self->settings;
    const Request *request = &self->request;
    const Calibration *calibration = request->calibration;
    *learned = *settings;
    learned->method = settings->learned;
    if (settings->method != METHOD_DEFAULT && settings->method != matching_method(calibration->binding)) {
        REFUSE(self, "the calibration is for the method %s, not %s",
               METHOD_NAMES[matching_method(calibration->binding)], METHOD_NAMES[settings->method]);
        return true;
    }
    if (!settings_resolve(learned, scan, error))
        return false;
    json_t *binding = matching_describe(scan, learned, request->tasks.perceptual);
    const char *difference = matching_difference(calibration->binding, binding, &self->arena);
    json_decref(binding);
    if (difference)
        REFUSE(self, "the scan does not match the calibration: %s", difference);
    for (int task = 0; task < request->tasks.count; task++)
        if (calibrated_task(calibration, &request->tasks.items[task]) < 0)
            REFUSE(self, "the task %s was not calibrated", request->tasks.items[task].name);
    int needed = goal_minimum_subjects(&request->goal);
    if (calibration->subject_count < needed)
        REFUSE(self, "too few subjects: alpha = %g%s needs %d, and the calibration has %d", request->goal.alpha,
               request->goal.shift > 0 ? " with this shift" : "", needed, calibration->subject_count);
    return true;
}

/* The requested tasks are a choice among the calibrated ones, so the calibration is cut down to them. */
static const Subject *subjects_for_request(Certification *self, RecordShape shape) {
    const Calibration *calibration = self->request.calibration;
    Subject *subjects = arena_copy(&self->arena, calibration->subjects, calibration->subject_count, sizeof *subjects);
    for (int i = 0; subjects && i < calibration->subject_count; i++) {
        const Subject *stored = &calibration->subjects[i];
        if (!(subjects[i].task_samples = NEW(&self->arena, double, (size_t)shape.rounds *shape.tasks *shape.samples)))
            return NULL;
        for (int task = 0; task < shape.tasks; task++) {
            int index = calibrated_task(calibration, &self->request.tasks.items[task]);
            subjects[i].task_truths[task] = stored->task_truths[index];
            for (int round = 0; round < shape.rounds; round++)
                memcpy(subject_task_samples(&subjects[i], shape, round, task),
                       subject_task_samples(stored, calibration->shape, round, index), shape.samples * sizeof(double));
        }
    }
    return subjects;
}

/* One for each task, then one for the goal. A task that does not decide the stop must hold at any stop. */
static Certifier *make_certifiers(Certification *self) {
    const Request *request = &self->request;
    RecordShape shape = request->calibration->shape;
    shape.tasks = request->tasks.count;
    const Subject *subjects = subjects_for_request(self, shape);
    Certifier *certifiers = NEW(&self->arena, Certifier, shape.tasks + 1);
    if (self->arena.failed)
        return NULL;
    for (int task = 0; task <= shape.tasks; task++) {
        Goal goal = request->goal;
        if (task < shape.tasks && task != goal.task)
            goal = (Goal){
                goal.rule == RULE_GATED ? RULE_MAX : goal.rule, 0, task, goal.method, NAN, goal.alpha, goal.shift};
        if (!certifier_init(&certifiers[task], &goal, subjects, request->calibration->subject_count, shape))
            return NULL;
    }
    self->calibrating = certifiers[shape.tasks].calibrating;
    return certifiers;
}

static bool start(Certification *self, const Scan *scan, Error *error) {
    Settings learned;
    if (!check_match(self, scan, &learned, error))
        return false;
    return self->reason || (((self->certifiers = make_certifiers(self)) || OUT_OF_MEMORY(error)) &&
                            (self->walk = rounds_create(scan, &learned, &self->request.calibration->schedule,
                                                        self->request.tasks, NULL, error)));
}

/* Reconstructs the next round and judges it. A round that cannot be reconstructed is one more reason to go on. */
static void judge_round(Certification *self, const Scan *scan, int round) {
    const Calibration *calibration = self->request.calibration;
    Error cause;
    self->verdict = UNJUDGED;
    if (!rounds_next(self->walk, scan, &cause)) {
        REFUSE(self, "%s", cause.message);
        return;
    }
    const Subject *record = rounds_record(self->walk);
    if (round == 0) {
        self->p_value = novelty_p_value(calibration->subjects, calibration->subject_count, record->descriptors);
        if (isnan(self->p_value))
            REFUSE(self, "the out-of-distribution test gave NaN");
        if (novelty_is_flagged(self->p_value, calibration->subject_count))
            REFUSE(self, "the scan is out of distribution: it is unlike those of the calibration (p = %.3f)",
                   self->p_value);
    }
    if (self->reason)
        return;
    int tasks = self->request.tasks.count;
    for (int task = 0; task <= tasks; task++) {
        Verdict verdict = *(task < tasks ? &self->intervals[task] : &self->verdict) =
            certifier_judge(&self->certifiers[task], record, round);
        if (!isfinite(verdict.estimate) || !isfinite(verdict.bound))
            REFUSE(self, "there is no finite bound: a NaN in this scan's measurements or in the calibration's");
    }
    if (self->reason)
        self->verdict = UNJUDGED;
}

static bool is_consistent(const Certification *self) {
    return rounds_result(self->walk)->residual_over_noise <= CONSISTENCY_LIMIT;
}

/* Without a certificate, the images are what recon would make with no calibration. */
static bool finish(Certification *self, const Scan *scan, Error *error) {
    if (!self->reason)
        return (self->result = rounds_result(self->walk));
    rounds_free(self->walk);
    self->walk = NULL;
    return (self->plain = session_reconstruct(scan, &self->settings, error)) &&
           (self->result = session_result(self->plain));
}

static void reset(Certification *self, const Scan *scan, const Settings *settings, const Request *request) {
    *self = (Certification){
        .request = *request, .settings = *settings, .modality = scan_grid(scan)->modality, .p_value = NAN};
    if (request->goal.metric != METRIC_PERCEPTUAL)
        self->request.tasks.perceptual = NULL;
}

bool certification_of_scan(Certification *self, const Scan *scan, const Settings *settings, const Request *request,
                           Error *error) {
    reset(self, scan, settings, request);
    self->request.goal.rule = RULE_ONE_ROUND;
    const Schedule *schedule = &request->calibration->schedule;
    if (!start(self, scan, error))
        return false;
    int last = rounds_acquired(scan, schedule);
    if (last == schedule->rounds)
        REFUSE(self, "the scan is fully sampled, so series 1 is the reference itself");
    if (last < 0)
        REFUSE(self, "the scan's lines or views are not those of a round of the calibration's schedule");
    /* The earlier rounds are part of how the calibration's images and features came about. */
    for (int round = 0; round <= last && !self->reason; round++)
        judge_round(self, scan, round);
    if (!self->reason && !is_consistent(self))
        REFUSE(self, "series 2 does not fit the data to their noise level");
    return finish(self, scan, error);
}

RoundReport round_describe(const Schedule *schedule, int number, Decision decision) {
    RoundReport report = {number, decision,        number ? schedule->ends[number - 1] : 0, schedule->count, NAN, NAN,
                          NAN,    .rounds_left = 0};
    if (decision == DECISION_CONTINUE && schedule->count) {
        report.rounds_left = schedule->rounds + 1 - number;
        report.ends = schedule->ends + number;
        report.steps = schedule->steps + report.acquired;
        report.positions = schedule->positions + report.acquired;
    }
    return report;
}

static void report_round(Certification *self, RoundReport report, const Scan *scan, double arrived) {
    report.seconds = omp_get_wtime() - arrived;
    self->rounds[self->round_count++] = report;
    if (self->request.on_round)
        self->request.on_round(self->request.context, &report, scan);
}

static const char OTHER_STEPS[] = "the scan's lines or views are not those of the calibration's schedule";

/* The calibration's schedule, in this scan's own steps. CT views that are yet to come keep the calibration's. */
static bool adopt_schedule(Certification *self, const Scan *scan, Error *error) {
    const Schedule *calibrated = &self->request.calibration->schedule;
    int *steps = self->schedule.steps;
    if (!steps && !(steps = arena_copy(&self->arena, calibrated->steps, calibrated->count, sizeof *steps)))
        return OUT_OF_MEMORY(error);
    self->schedule = *calibrated;
    self->schedule.steps = steps;
    for (int i = 0; !scan_has_angles(scan) && i < calibrated->count; i++)
        steps[i] = (int)CLAMP(calibrated->positions[i], 0, UINT16_MAX) - mri_line(scan_mri(scan), 0);
    for (int i = 0; scan_has_angles(scan) && scan->slice_count && i < scan->slices[0].count; i++) {
        int rank = rounds_rank(scan, calibrated, &scan->slices[0].readouts[i]);
        if (rank >= 0 && scan->slices[0].readouts[i].imaging)
            steps[rank] = scan->slices[0].readouts[i].step;
    }
    return true;
}

/* For a scan that the calibration's schedule does not fit. */
static bool own_schedule(const Scan *scan, Arena *arena, Schedule *schedule, Error *error) {
    double accelerations[MAX_ROUNDS];
    int count = schedule_parse("doubling", accelerations, error);
    return rounds_schedule(scan, accelerations, count, arena, schedule, error);
}

bool certification_check_full(const Scan *scan, Error *error) {
    SCRATCH(scratch);
    return own_schedule(scan, &scratch, &(Schedule){0}, error) || FAIL_IN(error, "acquire plays a full scan");
}

bool certification_begin(Certification *self, const Scan *scan, const Settings *settings, const Request *request,
                         Error *error) {
    reset(self, scan, settings, request);
    const Calibration *calibration = request->calibration;
    const char *modality = json_string_value(json_object_get(calibration->binding, "modality"));
    if (modality && strcmp(modality, MODALITY_NAMES[self->modality]) == 0 &&
        (scan_has_angles(scan) || calibration->schedule.count == rounds_lines(scan).high - rounds_lines(scan).low + 1))
        return adopt_schedule(self, scan, error);
    self->has_own_schedule = true;
    if (scan_has_angles(scan) || !own_schedule(scan, &self->arena, &self->schedule, error))
        self->schedule = (Schedule){0};
    return true;
}

static const char LATE_READOUTS[] = "readouts of a round came after its decision";

static bool has_late_readouts(const Certification *self, const Scan *scan) {
    return rounds_count_readouts(scan, &self->request.calibration->schedule, self->round_count - 1) !=
           self->judged_readouts;
}

bool certification_next(Certification *self, const Scan *so_far, double arrived, Error *error) {
    int round = self->round_count;
    if ((round == 0 && !start(self, so_far, error)) ||
        (!self->has_own_schedule && !adopt_schedule(self, so_far, error)))
        return false;
    if (self->has_own_schedule || rounds_covered(so_far, &self->request.calibration->schedule) < round)
        REFUSE(self, "%s", OTHER_STEPS);
    /* Otherwise the rounds so far are not what the calibration's were. */
    if (!self->reason && round && has_late_readouts(self, so_far))
        REFUSE(self, "%s", LATE_READOUTS);
    if (!self->reason) {
        self->judged_readouts = rounds_count_readouts(so_far, &self->request.calibration->schedule, round);
        judge_round(self, so_far, round);
    }
    if (is_cancelled(self->settings.cancelled))
        return FAIL(error, "cancelled");
    /* Withholding a stop can only move it to a round whose bound holds as well. */
    bool sound = !self->reason && is_consistent(self), stop = sound && self->verdict.meets_target;
    RoundReport report = round_describe(&self->schedule, round + 1, stop ? DECISION_STOP : DECISION_CONTINUE);
    if (!self->reason) {
        report.estimate = self->verdict.estimate;
        report.width = self->request.goal.task == NO_TASK ? NAN : self->verdict.bound;
    }
    if (self->verdict.guaranteed && (stop || (sound && self->request.goal.rule == RULE_MAX)))
        report.bound = self->verdict.bound;
    report_round(self, report, so_far, arrived);
    return true;
}

static bool complete(Certification *self, const Scan *scan, Error *error) {
    bool stopped = false;
    for (int round = 0; round < self->round_count; round++)
        stopped |= self->rounds[round].decision == DECISION_STOP;
    REFUSE(self, "%s, so the scan was completed; series 1 is the reference itself",
           stopped ? "the scanner did not stop" : "no round met the target");
    report_round(self, round_describe(&self->schedule, self->round_count + 1, DECISION_COMPLETE), scan,
                 omp_get_wtime());
    if (self->settings.method == METHOD_DEFAULT)
        self->settings.method = METHOD_DIRECT;
    return finish(self, scan, error);
}

bool certification_end(Certification *self, const Scan *scan, bool whole, Error *error) {
    const Schedule *schedule = &self->schedule;
    int covered = schedule->count ? rounds_covered(scan, schedule) : -1;
    whole = schedule->count && (covered == schedule->rounds || (whole && !scan_is_undersampled(scan)));
    while (self->round_count < (whole ? schedule->rounds : covered + 1))
        if (!certification_next(self, scan, omp_get_wtime(), error))
            return false;
    if (whole)
        return complete(self, scan, error);
    if (!self->round_count && !start(self, scan, error))
        return false;
    if (covered < 0)
        REFUSE(self, "%s", OTHER_STEPS);
    else if (!self->reason && has_late_readouts(self, scan))
        REFUSE(self, "%s", LATE_READOUTS);
    else if (isnan(self->rounds[self->round_count - 1].bound))
        REFUSE(self, "the scan ended after a round that did not meet the target");
    if (!self->reason)
        self->unused = rounds_count_readouts(scan, schedule, schedule->rounds) - self->judged_readouts;
    return finish(self, scan, error);
}

bool certification_acquire(Certification *self, const Scan *scan, const Settings *settings, const Request *request,
                           Error *error) {
    reset(self, scan, settings, request);
    const Schedule *calibrated = &request->calibration->schedule;
    if (!certification_check_full(scan, error) || !own_schedule(scan, &self->arena, &self->schedule, error))
        return false;
    self->has_own_schedule =
        self->schedule.count != calibrated->count || rounds_acquired(scan, calibrated) != calibrated->rounds;
    if (!self->has_own_schedule && !adopt_schedule(self, scan, error))
        return false;
    while (self->round_count < self->schedule.rounds) {
        if (!certification_next(self, scan, omp_get_wtime(), error))
            return false;
        if (self->rounds[self->round_count - 1].decision == DECISION_STOP)
            return finish(self, scan, error);
    }
    return complete(self, scan, error);
}

void certification_close(Certification *self) {
    rounds_free(self->walk);
    session_free(self->plain);
    arena_free(&self->arena);
}

/* To four significant digits, up or down. */
static double rounded(double value, double (*direction)(double)) {
    double unit = value == 0 ? 1 : pow(10, floor(log10(fabs(value))) - 3);
    return direction(value / unit) * unit;
}

const char *goal_format(const Goal *goal, Modality modality, double value, bool is_bound, Arena *arena) {
    bool quality = goal->task == NO_TASK, is_ct = modality == MODALITY_CT;
    const char *unit = !quality                               ? ""
                       : goal->metric == METRIC_PSNR          ? " dB"
                       : goal->metric == METRIC_RMSE && is_ct ? " HU"
                                                              : "";
    return arena_print(arena, "%.4g%s",
                       is_bound ? rounded(value, quality && goal->metric < METRIC_RMSE ? floor : ceil) : value, unit);
}

const char *certification_sentence(const Certification *self, Arena *arena) {
    static const char *const CLAIMS[METRICS] = {"PSNR >=", "SSIM >=", "RMSE <=", " <="};
    const Goal *goal = &self->request.goal;
    if (self->reason)
        return NULL;
    const char *text =
        arena_print(arena, "Certified at alpha = %g on %d subjects%s:", goal->alpha,
                    self->request.calibration->subject_count, self->request.tasks.count ? ", each claim alone" : "");
    if (goal->task == NO_TASK)
        text = arena_print(arena, "%s %s%s %s on the worst slice, against the full scan.", text,
                           goal->metric == METRIC_PERCEPTUAL ? request_metric_name(&self->request) : "",
                           CLAIMS[goal->metric], goal_format(goal, self->modality, self->verdict.bound, true, arena));
    for (int task = 0; task < self->request.tasks.count; task++)
        text = arena_print(arena, "%s %s lies in [%.4g, %.4g].", text, self->request.tasks.items[task].name,
                           rounded(self->intervals[task].low, floor), rounded(self->intervals[task].high, ceil));
    return arena_print(arena, "%s This holds on average over patients like those calibrated on, not for any one.",
                       text);
}
