#include "plugin/cli/reconstruction.h"

#include <math.h>
#include <omp.h>
#include <stdio.h>
#include <string.h>

#include "plugin/cli/process.h"
#include "plugin/matching.h"
#include "plugin/output.h"

void reconstruction_declare(Reconstruction *job, Option *table) {
    *job = (Reconstruction){.method = METHOD_DEFAULT,
                            .interval = INTERVAL_LWR,
                            .request.goal = {.task = NO_TASK, .target = NAN, .alpha = 0.05}};
    Goal *goal = &job->request.goal;
    const Option options[RECONSTRUCTION_OPTIONS - SAMPLER_OPTIONS] = {
        {"output", "DIR", "where the series, preview.png and report.json go", .text = &job->folder},
        {"calibration", "FILE", "from calibrate; its sampler settings become the defaults",
         .text = &job->calibration_path},
        {"alpha", "A", "the share of scans for which a certificate may be wrong (default 0.05)", .number = &goal->alpha,
         .low = 1e-6, .high = 0.5},
        {"shift", "E", "a total-variation distance from the calibration to allow for (default 0)",
         .number = &goal->shift, .high = 0.5},
        {"interval", "I", "for tasks (default lwr)", .integer = &job->interval, .choices = INTERVAL_NAMES},
    };
    memcpy(table, options, sizeof options);
    sampler_options_declare(&job->sampler, table + COUNT(options));
}

static void print_outcome(const Output *output, const char *folder) {
    SCRATCH(scratch);
    const Result *result = output->result;
    const Certification *certification = output->certification;
    process_print_warnings(&result->warnings);
    printf("%s: %d slice%s of %d x %d by %s in %.2f s, residual %.2g\n", folder, result->direct.slices,
           result->direct.slices == 1 ? "" : "s", result->direct.columns, result->direct.rows,
           METHOD_NAMES[result->settings.method], omp_get_wtime() - output->started, result->residual);
    if (certification && certification->reason)
        printf("No certificate: %s.\n", certification->reason);
    else if (certification)
        printf("%s\n", certification_sentence(certification, &scratch));
}

static bool choose_settings(Reconstruction *job, const Scan *scan, Settings *settings, Error *error) {
    const Calibration *calibration = job->request.calibration;
    *settings = settings_default();
    settings->method = job->method;
    settings->progress = process_show_progress;
    settings->context = "slices";
    if ((calibration || job->sampler.model_path || settings_method(settings, scan) == METHOD_COSIGN) &&
        !sampler_options_load_model(&job->sampler, scan->header.grid.modality, settings, error))
        return false;
    if (calibration)
        matching_adopt_settings(calibration->binding, settings);
    sampler_options_apply(&job->sampler, settings);
    return true;
}

int reconstruction_run(Reconstruction *job, const Command *command, const char *input) {
    Request *request = &job->request;
    if (request->goal.shift >= request->goal.alpha)
        usage_error(command, "--shift must be less than --alpha");
    if (job->sampler.task_texts.count && !job->calibration_path)
        usage_error(command, "--task needs --calibration");

    Error error;
    Settings settings;
    Calibration calibration = {0};
    Certification certification = {0};
    Session *session = NULL;
    Scan *scan = NULL;
    Output output = {.started = omp_get_wtime()};
    request->calibration = job->calibration_path ? &calibration : NULL;
    request->goal.method = job->interval;
    bool done = sampler_options_open(&job->sampler, &error) &&
                (!request->calibration || calibration_read(job->calibration_path, &calibration, &error)) &&
                (output.scan = scan = process_read_scan(input, &error)) &&
                choose_settings(job, scan, &settings, &error) &&
                output_check(job->folder, job->sampler.overwrite, &error);
    request->tasks = (Tasks){job->sampler.tasks, job->sampler.task_count};
    if (done && request->calibration) {
        done = job->certify(&certification, scan, &settings, request, &error);
        output.certification = &certification;
        output.result = certification.result;
    } else if (done) {
        done = (session = session_reconstruct(scan, &settings, &error)) && (output.result = session_result(session));
    }
    if (done) {
        process_hold_interrupts();
        done = output_write(job->folder, job->sampler.overwrite, &output, &error);
    }
    if (done)
        print_outcome(&output, job->folder);
    session_free(session);
    certification_close(&certification);
    calibration_close(&calibration);
    scan_free(scan);
    sampler_options_close(&job->sampler);
    return done ? EXIT_DONE : process_fail(&error);
}
