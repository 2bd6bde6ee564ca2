#include <stdio.h>

#include "plugin/calibrator.h"
#include "plugin/cli/commands.h"
#include "plugin/cli/process.h"
#include "plugin/cli/sampler_options.h"
#include "plugin/cli/summaries.h"
#include "plugin/journal.h"
#include "plugin/staging.h"

static bool write_calibration(const char *path, void *calibration, Error *error) {
    return calibration_write(path, calibration, error);
}

static bool load_model(SamplerOptions *sampler, const char *first_scan, Settings *settings, Error *error) {
    Scan *scan = process_read_scan(first_scan, sampler_options_input(sampler), error);
    bool loaded = scan && sampler_options_load_model(sampler, scan_grid(scan)->modality, NULL, error);
    *settings = parameters_settings(&sampler->parameters, sampler->model, NULL);
    settings->progress = process_show_progress;
    settings->context = "subjects";
    scan_free(scan);
    return loaded;
}

bool calibrate_scans(const Command *command, SamplerOptions *sampler, Inputs scans, const char *schedule, Shard shard,
                     const char *path, Error *error) {
    double accelerations[MAX_ROUNDS];
    Calibrator calibrator = {scans.items,
                             scans.count,
                             process_read_scan,
                             sampler_options_input(sampler),
                             settings_default(),
                             accelerations,
                             .round_count = schedule_parse(schedule, accelerations, error),
                             .shard = shard};
    if (!calibrator.round_count)
        usage_error(command, "%s", error->message);
    calibrator.journal = arena_print(&sampler->arena, "%s.partial", path);
    Calibration calibration = {0};
    bool done = (calibrator.journal || OUT_OF_MEMORY(error)) && sampler_options_open(sampler, error) &&
                load_model(sampler, scans.items[0], &calibrator.settings, error) &&
                staging_write_file(path, sampler->overwrite, NULL, NULL, error);
    calibrator.tasks = sampler->tasks;
    done = done && calibrator_run(&calibrator, &calibration, error);
    process_hold_interrupts(true);
    done =
        done && (shard.count || staging_write_file(path, sampler->overwrite, write_calibration, &calibration, error));
    if (done && shard.count) {
        printf("%s: share %d of %d is done\n", path, shard.index, shard.count);
    } else if (done) {
        journal_remove(calibrator.journal);
        if (calibrator.resumed)
            printf("%-18s %d subjects of an earlier run\n", "resumed", calibrator.resumed);
        if (calibrator.repeats)
            printf("%-18s %d scans that repeat a subject\n", "left out", calibrator.repeats);
        summarise_calibration(&calibration);
    }
    calibration_close(&calibration);
    return done;
}

static int run(int argc, char **argv) {
    SamplerOptions sampler;
    const char *path = NULL, *schedule = "fine", *shard = NULL;
    Option options[4 + SAMPLER_OPTIONS] = {
        {"output", "FILE", "the calibration to write, as JSON", .text = &path, .required = true},
        {"schedule", "S", "fine (default), doubling (16,8,4,2), or a list of falling accelerations", .text = &schedule},
        {"method", "M", "cosign (default), cm, ddfire or gan", .integer = &sampler.parameters.method,
         .choices = METHOD_NAMES},
        shard_option(&shard),
    };
    sampler_options_declare(&sampler, options + 4);
    Inputs inputs = options_parse(&CALIBRATE_COMMAND, options, COUNT(options), argc, argv);
    if (sampler.parameters.method < METHOD_COSIGN)
        usage_error(&CALIBRATE_COMMAND, "only a learned method can be calibrated");
    Error error;
    bool done = calibrate_scans(&CALIBRATE_COMMAND, &sampler, inputs, schedule, shard_parse(&CALIBRATE_COMMAND, shard),
                                path, &error);
    sampler_options_close(&sampler);
    return done ? EXIT_DONE : process_fail(&error);
}

const Command CALIBRATE_COMMAND = {
    "calibrate",
    "FULL_SCAN... -o FILE [options]",
    "Undersamples fully sampled scans, one a subject, by a round schedule, and records how good each round's\n"
    "image is. alpha = 0.05 needs 19 subjects; 40 or more give tight bounds. An interrupted run resumes.",
    "  conrecon calibrate scans/*.h5 -o brain.json\n"
    "  conrecon calibrate scans/*.h5 -o chest.json --task below:-950 --samples 8\n",
    1,
    INT32_MAX,
    run};
