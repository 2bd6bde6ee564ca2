#include <math.h>
#include <stdio.h>

#include "plugin/cli/commands.h"
#include "plugin/cli/reconstruction.h"

static void print_round(void *context, const RoundReport *report, const Scan *scan) {
    SCRATCH(scratch);
    const Goal *goal = context;
    Modality modality = scan_grid(scan)->modality;
    printf("round %2d  %4d of %d (R = %4.1f)  ", report->number, report->acquired, report->total,
           (double)report->total / report->acquired);
    if (!isnan(report->estimate))
        printf("estimate %-10s", goal_format(goal, modality, report->estimate, false, &scratch));
    if (!isnan(report->bound))
        printf("%s %-10s", goal->task == NO_TASK ? "bound" : "width",
               goal_format(goal, modality, report->bound, true, &scratch));
    printf("%s", DECISION_NAMES[report->decision]);
    if (report->decision == DECISION_CONTINUE)
        printf(" with %d more", round_next_count(report));
    putchar('\n');
    fflush(stdout);
}

static int run(int argc, char **argv) {
    Reconstruction job;
    Option options[4 + RECONSTRUCTION_OPTIONS] = {
        parameters_option(&job.sampler.parameters, "target"),
        parameters_option(&job.sampler.parameters, "rule"),
        {"connect", "HOST:PORT", "let this server decide; it must have a calibration of FILE's name",
         .text = &job.server},
        {"deadline", "SECONDS", "with --connect: a later decision means continue (default 600)",
         .number = &job.deadline, .high = 1e6},
    };
    reconstruction_declare(&job, options + 4);
    job.deadline = 600;
    Inputs inputs = options_parse(&ACQUIRE_COMMAND, options, COUNT(options), argc, argv);
    if (!job.sampler.parameters.target || !job.calibration_path)
        usage_error(&ACQUIRE_COMMAND, "%s is missing", job.calibration_path ? "--target" : "--calibration");
    if (job.server && (job.sampler.model_path || job.sampler.noise_path))
        usage_error(&ACQUIRE_COMMAND, "with --connect, the %s is the server's",
                    job.sampler.model_path ? "model" : "separate noise scan");
    job.request.on_round = print_round;
    job.request.context = &job.request.goal;
    job.certify = certification_acquire;
    return reconstruction_run(&job, &ACQUIRE_COMMAND, inputs.items[0]);
}

const Command ACQUIRE_COMMAND = {
    "acquire",
    "FULL_SCAN --calibration FILE --target Q:V -o DIR [options]",
    "A virtual scanner: plays a fully sampled scan round by round, and stops at the first round whose bound\n"
    "meets the target. A scan that cannot be certified is acquired in full.",
    "  conrecon acquire full.h5 --calibration brain.json --target psnr:33 -o images\n"
    "  conrecon acquire full.h5 --calibration chest.json --task below:-950 --target width:5 -o images\n"
    "  conrecon acquire full.h5 --calibration brain --target psnr:33 --connect 127.0.0.1:9002 -o images\n",
    1,
    1,
    run};
