#include "plugin/parameters.h"

#include <math.h>
#include <string.h>

#include "plugin/matching.h"
#include "plugin/shipped.h"
#include "recon/numbers.h"
#include "recon/vectors.h"

/* The last two are the perceptual metric, if that is what its file calls itself. */
static const char *const GOAL_NAMES[] = {"psnr", "ssim", "rmse", "perceptual", "lpips", "dists", NULL};
static const char *const DEVICES[] = {"cpu", "cuda", NULL};
static const char *const LIKELIHOODS[] = {"auto", "gaussian", NULL};

Parameters parameters_default(void) {
    return (Parameters){.method = METHOD_DEFAULT,
                        .filter = -1,
                        .likelihood = -1,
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
        {"metric", "Q", "to certify (default psnr)", .integer = &p->metric, .choices = GOAL_NAMES},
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
        {"perceptual", "FILE", "the feature network of the metric lpips, dists or perceptual", .text = &p->perceptual},
        {"steps", "N",
         "network evaluations for cosign's image (default: all), or for a sample of ddfire or cm (default 20)",
         .integer = &p->steps, .low = 1, .high = MAX_EVALUATIONS},
        {"likelihood", "L", "ddfire: gaussian ignores that data are counts or are quantised", .integer = &p->likelihood,
         .choices = LIKELIHOODS},
        {"components", "N", "principal components of the samples, as series 5 and on (default 0)",
         .integer = &p->components, .high = MAX_COMPONENTS},
        {"guidance", "G", "the ControlNet's weight (default 1)", .number = &p->guidance, .high = 4},
        {"samples", "N", "posterior samples (default 4, or 8 for gan; 0 for none)", .integer = &p->samples,
         .high = MAX_SAMPLES},
        {"seed", "N", "for the samples (default 0)", .integer = &p->seed, .high = INT32_MAX},
        {"device", "D", "for series 2 and 3 (default cpu; cuda has not been tried on a card)", .integer = &p->device,
         .choices = DEVICES},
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

static const char *const TARGET_KINDS[] = {"psnr", "ssim", "rmse", "perceptual", "lpips", "dists", "width", NULL};
enum { WIDTH = COUNT(TARGET_KINDS) - 2 };

static bool target_kind(const char *text, int *index, Error *error) {
    SCRATCH(scratch);
    const char *kind = arena_print(&scratch, "%.*s", (int)strcspn(text, ":"), text);
    return option_set(&(Option){"the kind of target", .integer = index, .choices = TARGET_KINDS}, kind ? kind : "",
                      error);
}

static bool parse_target(const char *text, int tasks, Goal *goal, Error *error) {
    int length = (int)strcspn(text, ":"), index;
    if (!target_kind(text, &index, error))
        return false;
    if (!text[length] || !number_parse(text + length + 1, &goal->target) ||
        !(goal->target > 1e-30 && goal->target < (index == METRIC_SSIM ? 1 : 1e30)))
        return FAIL(error, "a target needs a positive value%s, as in psnr:33; not '%.80s'",
                    index == METRIC_SSIM ? " below 1" : "", text);
    goal->metric = index == WIDTH ? METRIC_PSNR : MIN(index, METRIC_PERCEPTUAL);
    goal->task = index == WIDTH ? 0 : NO_TASK;
    return index < WIDTH || tasks || FAIL(error, "a width is that of the first task, and there is none");
}

bool parameters_goal(const Parameters *p, bool calibrated, Goal *goal, Error *error) {
    *goal = (Goal){p->rule, MIN(p->metric, METRIC_PERCEPTUAL), NO_TASK, p->interval, NAN, p->alpha, p->shift};
    if (p->shift >= p->alpha)
        return FAIL(error, "shift must be less than alpha");
    if (!calibrated && (p->target || p->tasks.count))
        return FAIL(error, "a %s needs a calibration", p->target ? "target" : "task");
    return (!p->target || parse_target(p->target, p->tasks.count, goal, error)) &&
           (goal->metric != METRIC_PERCEPTUAL || p->perceptual ||
            FAIL(error, "a perceptual metric needs its feature network: give --perceptual"));
}

Method parameters_learned(const Parameters *p, const Calibration *calibration) {
    return method_is_learned(p->method) ? (Method)p->method
           : calibration                ? matching_method(calibration->binding)
                                        : METHOD_COSIGN;
}

Settings parameters_settings(const Parameters *p, const Model *model, const Calibration *calibration) {
    Settings settings = settings_default();
    settings.method = p->method;
    settings.learned = parameters_learned(p, calibration);
    settings.model = model;
    settings.samples = model ? sampler_default_samples(model) : settings.samples;
    settings.components = p->components;
    settings.device = p->opened;
    if (calibration)
        matching_adopt_settings(calibration->binding, &settings);
    settings.direct =
        (DirectOptions){p->filter >= 0 ? (FbpFilter)p->filter : settings.direct.filter,
                        p->rings >= 0 ? (Rings)p->rings : settings.direct.rings, p->unfolding, .phase = p->phase};
    settings.sampler.steps = p->steps >= 0 ? p->steps : settings.sampler.steps;
    settings.sampler.guidance = p->guidance >= 0 ? (float)p->guidance : settings.sampler.guidance;
    settings.sampler.is_gaussian = p->likelihood >= 0 ? p->likelihood : settings.sampler.is_gaussian;
    settings.samples = p->samples >= 0 ? p->samples : settings.samples;
    settings.seed = p->seed >= 0 ? (uint64_t)p->seed : settings.seed;
    return settings;
}

bool parameters_open_device(Parameters *p, Error *error) {
    if (!p->device)
        return true;
    DeviceOpener *open = (DeviceOpener *)shipped_function("conrecon-cuda.so", "device_open", error);
    return open ? (bool)(p->opened = open(error))
                : FAIL_IN(error, "the device cuda needs a build with -DCONRECON_CUDA=ON, and NVIDIA's libraries");
}

static bool open_perceptual(const Parameters *p, Tasks *tasks, Error *error) {
    int kind = p->metric;
    if (!(tasks->perceptual = perceptual_load(p->perceptual, error)) ||
        (p->target && !target_kind(p->target, &kind, error)))
        return false;
    return kind <= METRIC_PERCEPTUAL || kind == WIDTH || strcmp(TARGET_KINDS[kind], tasks->perceptual->name) == 0 ||
           FAIL(error, "the feature network is that of %s, not of %s", tasks->perceptual->name, TARGET_KINDS[kind]);
}

bool parameters_open_tasks(const Parameters *parameters, Arena *arena, Tasks *tasks, Error *error) {
    _Static_assert((int)LIST_SIZE <= (int)MAX_TASKS, "every task needs room");
    Task *items = NEW(arena, Task, parameters->tasks.count);
    *tasks = (Tasks){items, .count = 0};
    while (items && tasks->count < parameters->tasks.count) {
        int task = tasks->count++;
        if (!task_open(&items[task], parameters->tasks.items[task], arena, error))
            return false;
    }
    return (items || OUT_OF_MEMORY(error)) && (!parameters->perceptual || open_perceptual(parameters, tasks, error));
}

void parameters_close_tasks(Tasks *tasks) {
    perceptual_free(tasks->perceptual);
    tasks->perceptual = NULL;
    while (tasks->count)
        task_close((Task *)&tasks->items[--tasks->count]);
}
