#include "plugin/certification.h"

#include <math.h>
#include <omp.h>
#include <string.h>

#include "calibration/novelty.h"
#include "plugin/matching.h"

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
static bool check_match(Certification *self, const Scan *scan, const Settings *settings, Settings *learned,
                        Error *error) {
    const Request *request = &self->request;
    const Calibration *calibration = request->calibration;
    *learned = *settings;
    learned->method = METHOD_COSIGN;
    if (settings->method != METHOD_DEFAULT && settings->method != METHOD_COSIGN) {
        REFUSE(self, "the calibration is for the method cosign, not %s", METHOD_NAMES[settings->method]);
        return true;
    }
    if (!settings_resolve(learned, scan, error))
        return false;
    json_t *binding = matching_describe(scan, learned);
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

static bool start(Certification *self, const Scan *scan, const Settings *learned, Certifier **certifiers,
                  Error *error) {
    return ((*certifiers = make_certifiers(self)) || OUT_OF_MEMORY(error)) &&
           (self->walk =
                rounds_create(scan, learned, &self->request.calibration->schedule, self->request.tasks, NULL, error));
}

/* Reconstructs the next round and judges it. A round that cannot be reconstructed is one more reason to go on. */
static void judge_round(Certification *self, const Certifier *certifiers, int round) {
    const Calibration *calibration = self->request.calibration;
    Error cause;
    self->verdict = UNJUDGED;
    if (!rounds_next(self->walk, &cause)) {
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
            certifier_judge(&certifiers[task], record, round);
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
static bool finish(Certification *self, const Scan *scan, const Settings *settings, Error *error) {
    if (!self->reason)
        return (self->result = rounds_result(self->walk));
    rounds_free(self->walk);
    self->walk = NULL;
    return (self->plain = session_reconstruct(scan, settings, error)) && (self->result = session_result(self->plain));
}

bool certification_of_scan(Certification *self, const Scan *scan, const Settings *settings, const Request *request,
                           Error *error) {
    *self = (Certification){.request = *request, .modality = scan->header.grid.modality, .p_value = NAN};
    self->request.goal.rule = RULE_ONE_ROUND;
    const Schedule *schedule = &request->calibration->schedule;
    Settings learned;
    Certifier *certifiers = NULL;
    if (!check_match(self, scan, settings, &learned, error))
        return false;
    int last = rounds_acquired(scan, schedule);
    if (last == schedule->rounds)
        REFUSE(self, "the scan is fully sampled, so series 1 is the reference itself");
    if (last < 0)
        REFUSE(self, "the scan's lines or views are not those of a round of the calibration's schedule");
    if (!self->reason && !start(self, scan, &learned, &certifiers, error))
        return false;
    /* The earlier rounds are part of how the calibration's images and features came about. */
    for (int round = 0; round <= last && !self->reason; round++)
        judge_round(self, certifiers, round);
    if (!self->reason && !is_consistent(self))
        REFUSE(self, "series 2 does not fit the data to their noise level");
    return finish(self, scan, settings, error);
}

static void report_round(Certification *self, Verdict verdict, Decision decision, double started) {
    self->rounds[self->round_count++] = (RoundReport){verdict, decision, omp_get_wtime() - started};
    if (self->request.on_round)
        self->request.on_round(self->request.context, self);
}

/* The calibration's schedule, in this scan's own steps; or, where that does not fit, one that does. */
static bool choose_schedule(Certification *self, const Scan *scan, Error *error) {
    const Schedule *calibrated = &self->request.calibration->schedule;
    double accelerations[MAX_ROUNDS];
    int count = schedule_parse("doubling", accelerations, error);
    if (!rounds_schedule(scan, accelerations, count, &self->arena, &self->schedule, error))
        return FAIL_IN(error, "acquire plays a full scan");
    if (self->schedule.count != calibrated->count || rounds_acquired(scan, calibrated) != calibrated->rounds) {
        REFUSE(self, "the scan's lines or views are not those of the calibration's schedule");
        return true;
    }
    Schedule own = self->schedule;
    self->schedule = *calibrated;
    if (!(self->schedule.steps = NEW(&self->arena, int, own.count)))
        return OUT_OF_MEMORY(error);
    for (int i = 0; i < own.count; i++)
        self->schedule.steps[schedule_rank(calibrated, scan->header.grid.modality, own.positions[i], own.steps[i])] =
            own.steps[i];
    return true;
}

bool certification_acquire(Certification *self, const Scan *scan, const Settings *settings, const Request *request,
                           Error *error) {
    *self = (Certification){.request = *request, .modality = scan->header.grid.modality, .p_value = NAN};
    Settings learned;
    Certifier *certifiers = NULL;
    if (!check_match(self, scan, settings, &learned, error) || !choose_schedule(self, scan, error) ||
        (!self->reason && !start(self, scan, &learned, &certifiers, error)))
        return false;
    for (int round = 0; round < self->schedule.rounds; round++) {
        double started = omp_get_wtime();
        if (!self->reason)
            judge_round(self, certifiers, round);
        /* Withholding a stop can only move it to a round whose bound holds as well. */
        bool stop = !self->reason && self->verdict.meets_target && is_consistent(self);
        Verdict verdict = self->reason ? UNJUDGED : self->verdict;
        verdict.guaranteed &= stop || (request->goal.rule == RULE_MAX && !self->reason && is_consistent(self));
        report_round(self, verdict, stop ? DECISION_STOP : DECISION_CONTINUE, started);
        if (stop)
            return finish(self, scan, settings, error);
    }
    REFUSE(self, "no round met the target, so the scan was completed; series 1 is the reference itself");
    report_round(self, UNJUDGED, DECISION_COMPLETE, omp_get_wtime());
    Settings direct = *settings;
    direct.method = METHOD_DIRECT;
    return finish(self, scan, &direct, error);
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

const char *certification_format(const Certification *self, double value, bool is_bound, Arena *arena) {
    const Goal *goal = &self->request.goal;
    bool quality = goal->task == NO_TASK, is_ct = self->modality == MODALITY_CT;
    const char *unit = !quality                               ? ""
                       : goal->metric == METRIC_PSNR          ? " dB"
                       : goal->metric == METRIC_RMSE && is_ct ? " HU"
                                                              : "";
    return arena_print(arena, "%.4g%s",
                       is_bound ? rounded(value, quality && goal->metric != METRIC_RMSE ? floor : ceil) : value, unit);
}

const char *certification_sentence(const Certification *self, Arena *arena) {
    static const char *const CLAIMS[METRICS] = {"PSNR >=", "SSIM >=", "RMSE <="};
    const Goal *goal = &self->request.goal;
    if (self->reason)
        return NULL;
    const char *text =
        arena_print(arena, "Certified at alpha = %g on %d subjects%s:", goal->alpha,
                    self->request.calibration->subject_count, self->request.tasks.count ? ", each claim alone" : "");
    if (goal->task == NO_TASK)
        text = arena_print(arena, "%s %s %s on the worst slice, against the full scan.", text, CLAIMS[goal->metric],
                           certification_format(self, self->verdict.bound, true, arena));
    for (int task = 0; task < self->request.tasks.count; task++)
        text = arena_print(arena, "%s %s lies in [%.4g, %.4g].", text, self->request.tasks.items[task].name,
                           rounded(self->intervals[task].low, floor), rounded(self->intervals[task].high, ceil));
    return arena_print(arena, "%s This holds on average over patients like those calibrated on, not for any one.",
                       text);
}
