#include <math.h>
#include <stdio.h>
#include <string.h>

#include "plugin/cli/commands.h"
#include "plugin/cli/reconstruction.h"
#include "recon/numbers.h"

static void parse_target(const char *text, int tasks, Goal *goal) {
    static const char *const KINDS[] = {"psnr", "ssim", "rmse", "width", NULL};
    char kind[16];
    size_t length = strcspn(text, ":");
    snprintf(kind, sizeof kind, "%.*s", (int)length, text);
    int index = options_choose(&ACQUIRE_COMMAND, "kind of target", KINDS, kind);
    if (!text[length] || !number_parse(text + length + 1, &goal->target) ||
        !(goal->target > 1e-30 && goal->target < (index == METRIC_SSIM ? 1 : 1e30)))
        usage_error(&ACQUIRE_COMMAND, "the target '%s' needs a positive value%s, as in psnr:33", text,
                    index == METRIC_SSIM ? " below 1" : "");
    if (index == METRICS && !tasks)
        usage_error(&ACQUIRE_COMMAND, "a width is that of the first --task, and there is none");
    goal->metric = index % METRICS;
    goal->task = index == METRICS ? 0 : NO_TASK;
}

static void print_round(void *context, const Certification *certification) {
    (void)context;
    SCRATCH(scratch);
    const Schedule *schedule = &certification->schedule;
    int round = certification->round_count - 1;
    const RoundReport *report = &certification->rounds[round];
    const Verdict *verdict = &report->verdict;
    printf("round %2d  %4d of %d (R = %4.1f)  ", round + 1, schedule->ends[round], schedule->count,
           (double)schedule->count / schedule->ends[round]);
    if (!isnan(verdict->estimate))
        printf("estimate %-10s", certification_format(certification, verdict->estimate, false, &scratch));
    if (verdict->guaranteed)
        printf("%s %-10s", certification->request.goal.task == NO_TASK ? "bound" : "width",
               certification_format(certification, verdict->bound, true, &scratch));
    printf("%s", DECISION_NAMES[report->decision]);
    if (report->decision == DECISION_CONTINUE)
        printf(" with %d more", schedule->ends[round + 1] - schedule->ends[round]);
    putchar('\n');
    fflush(stdout);
}

static int run(int argc, char **argv) {
    static const char *const RULES[] = {"gated", "max", NULL};
    Reconstruction job;
    const char *target = NULL;
    int rule = RULE_GATED;
    Option options[2 + RECONSTRUCTION_OPTIONS] = {
        {"target", "Q:V", "stop once this is certified: psnr:33, ssim:0.9, rmse:40, or width:5 for the first task",
         .text = &target},
        {"rule", "R", "max bounds every round, for an operator who may stop at any (default gated)", .integer = &rule,
         .choices = RULES},
    };
    reconstruction_declare(&job, options + 2);
    Inputs inputs = options_parse(&ACQUIRE_COMMAND, options, COUNT(options), argc, argv);
    if (!target || !job.calibration_path)
        usage_error(&ACQUIRE_COMMAND, "%s is missing", target ? "--calibration" : "--target");
    parse_target(target, job.sampler.task_texts.count, &job.request.goal);
    job.request.goal.rule = rule;
    job.request.on_round = print_round;
    job.certify = certification_acquire;
    return reconstruction_run(&job, &ACQUIRE_COMMAND, inputs.items[0]);
}

const Command ACQUIRE_COMMAND = {
    "acquire",
    "FULL_SCAN --calibration FILE --target Q:V -o DIR [options]",
    "A virtual scanner: plays a fully sampled scan round by round, and stops at the first round whose bound\n"
    "meets the target. A scan that cannot be certified is acquired in full.",
    "  conrecon acquire full.h5 --calibration brain.json --target psnr:33 -o images\n"
    "  conrecon acquire full.h5 --calibration chest.json --task below:-950 --target width:5 -o images\n",
    1,
    1,
    run};
