#include "plugin/parameters.h"

#include <math.h>
#include <string.h>

#include "plugin/matching.h"
#include "recon/numbers.h"

Parameters parameters_default(void) {
    return (Parameters){.method = METHOD_DEFAULT,
                        .filter = -1,
                        .rings = -1,
                        .corrections = NO_CORRECTIONS,
                        .steps = -1,
                        .samples = -1,
                        .seed = -1,
                        .guidance = -1,
                        .metric = METRIC_PSNR,
                        .rule = RULE_GATED,
                        .interval = INTERVAL_LWR,
                        .alpha = 0.05};
}

void parameters_list(Parameters *p, Option options[PARAMETER_COUNT]) {
    static const char *const RULES[] = {"gated", "max", NULL}, *const ROUND_ENDS[] = {"counted", "flagged", NULL};
    const Option all[PARAMETER_COUNT] = {
        {"method", "M", "for series 2 (default: if the scan is undersampled, cosign or else tv)", .integer = &p->method,
         .choices = METHOD_NAMES},
        {"metric", "Q", "to certify (default psnr)", .integer = &p->metric, .choices = METRIC_NAMES},
        {"target", "Q:V", "stop once this is certified: psnr:33, ssim:0.9, rmse:40, or width:5 for the first task",
         .text = &p->target},
        {"rule", "R", "max bounds every round, for an operator who may stop at any (default gated)",
         .integer = &p->rule, .choices = RULES},
        {"roundEnds", "E", "how the end of a round is known", .integer = &p->round_ends, .choices = ROUND_ENDS},
        {"alpha", "A", "the share of scans for which a certificate may be wrong (default 0.05)", .number = &p->alpha,
         .low = 1e-6, .high = 0.5},
        {"shift", "E", "a total-variation distance from the calibration to allow for (default 0)", .number = &p->shift,
         .high = 0.5},
        {"interval", "I", "for tasks (default lwr)", .integer = &p->interval, .choices = INTERVAL_NAMES},
        {"task", "T",
         "for an interval; may repeat: mean:COLUMN,ROW,RADIUS, below:V, above:V, classifier:FILE, callback:FILE",
         .list = &p->tasks},
        {"filter", "F", "for FBP (default auto)", .integer = &p->filter, .choices = FILTER_NAMES},
        {"steps", "N", "network evaluations for the image (default: all of the model's)", .integer = &p->steps,
         .low = 1, .high = MODEL_MAX_STEPS},
        {"guidance", "G", "the ControlNet's weight (default 1)", .number = &p->guidance, .high = 4},
        {"samples", "N", "posterior samples (default 4; 0 for none)", .integer = &p->samples, .high = MAX_SAMPLES},
        {"seed", "N", "for the samples (default 0)", .integer = &p->seed, .high = INT32_MAX},
        {"parallel", "P", "for missing lines in the direct image (default auto)", .integer = &p->unfolding,
         .choices = UNFOLDING_NAMES},
        {"phase", NULL, "MRI: also write the phase, as series 4", .flag = &p->phase},
        {"centre-line", "N", "MRI: the kspace_encode_step_1 through the centre, in place of the header's",
         .integer = &p->corrections.centre_line, .high = UINT16_MAX},
        {"rings", "R", "CT (default auto, which removes them from photon counts)", .integer = &p->rings,
         .choices = RINGS_NAMES},
        {"axis-column", "C", "CT: the detector column of the rotation axis, from 0",
         .number = &p->corrections.axis_column, .high = UINT16_MAX},
        {"pixel-size", "MM", "CT: the detector's pitch, for a file that states none",
         .number = &p->corrections.pixel_mm, .low = 1e-6, .high = 1e3},
        {"water", "MU", "CT: the attenuation of water per millimetre, for HU", .number = &p->corrections.mu_water,
         .low = 1e-6, .high = 1e3},
    };
    memcpy(options, all, sizeof all);
}

static bool same_name(const char *a, const char *b) {
    for (;; a++, b++) {
        a += strspn(a, "-_");
        b += strspn(b, "-_");
        if (!*a || strncasecmp(a, b, 1) != 0)
            return !*a && !*b;
    }
}

Option parameters_option(Parameters *parameters, const char *name) {
    Option options[PARAMETER_COUNT];
    parameters_list(parameters, options);
    for (int i = 0; i < PARAMETER_COUNT; i++)
        if (same_name(options[i].name, name))
            return options[i];
    return (Option){0};
}

static bool parse_target(const char *text, int tasks, Goal *goal, Error *error) {
    static const char *const KINDS[] = {"psnr", "ssim", "rmse", "width", NULL};
    SCRATCH(scratch);
    int length = (int)strcspn(text, ":"), index;
    const char *kind = arena_print(&scratch, "%.*s", length, text);
    if (!option_set(&(Option){"the kind of target", .integer = &index, .choices = KINDS}, kind ? kind : "", error))
        return false;
    if (!text[length] || !number_parse(text + length + 1, &goal->target) ||
        !(goal->target > 1e-30 && goal->target < (index == METRIC_SSIM ? 1 : 1e30)))
        return FAIL(error, "a target needs a positive value%s, as in psnr:33; not '%.80s'",
                    index == METRIC_SSIM ? " below 1" : "", text);
    goal->metric = index % METRICS;
    goal->task = index == METRICS ? 0 : NO_TASK;
    return index < METRICS || tasks || FAIL(error, "a width is that of the first task, and there is none");
}

bool parameters_goal(const Parameters *p, bool calibrated, Goal *goal, Error *error) {
    *goal = (Goal){p->rule, p->metric, NO_TASK, p->interval, NAN, p->alpha, p->shift};
    if (p->shift >= p->alpha)
        return FAIL(error, "shift must be less than alpha");
    if (!calibrated && (p->target || p->tasks.count))
        return FAIL(error, "a %s needs a calibration", p->target ? "target" : "task");
    return !p->target || parse_target(p->target, p->tasks.count, goal, error);
}

Settings parameters_settings(const Parameters *p, const Model *model, const Calibration *calibration) {
    Settings settings = settings_default();
    settings.method = p->method;
    settings.model = model;
    if (calibration)
        matching_adopt_settings(calibration->binding, &settings);
    settings.direct = (DirectOptions){p->filter >= 0 ? (FbpFilter)p->filter : settings.direct.filter,
                                      p->rings >= 0 ? (Rings)p->rings : settings.direct.rings, p->unfolding, p->phase};
    settings.cosign.steps = p->steps >= 0 ? p->steps : settings.cosign.steps;
    settings.cosign.guidance = p->guidance >= 0 ? (float)p->guidance : settings.cosign.guidance;
    settings.samples = p->samples >= 0 ? p->samples : settings.samples;
    settings.seed = p->seed >= 0 ? (uint64_t)p->seed : settings.seed;
    return settings;
}

bool parameters_open_tasks(const Parameters *parameters, Arena *arena, Tasks *tasks, Error *error) {
    _Static_assert((int)LIST_SIZE <= (int)MAX_TASKS, "every task needs room");
    Task *items = NEW(arena, Task, parameters->tasks.count);
    *tasks = (Tasks){items, 0};
    while (items && tasks->count < parameters->tasks.count) {
        int task = tasks->count++;
        if (!task_open(&items[task], parameters->tasks.items[task], arena, error))
            return false;
    }
    return items || OUT_OF_MEMORY(error);
}

void parameters_close_tasks(Tasks *tasks) {
    while (tasks->count)
        task_close((Task *)&tasks->items[--tasks->count]);
}
