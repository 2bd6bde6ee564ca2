#include "plugin/cli/reconstruction.h"

#include <omp.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "plugin/cli/images.h"
#include "plugin/cli/process.h"
#include "plugin/server/scanner.h"

void reconstruction_declare(Reconstruction *job, Option *table) {
    *job = (Reconstruction){.folder.add_formats = images_write};
    Parameters *parameters = &job->sampler.parameters;
    const Option options[RECONSTRUCTION_OPTIONS - SAMPLER_OPTIONS - PACS_OPTIONS] = {
        {"output", "DIR", "where the series and the reports go", .text = &job->folder.path, .required = true},
        {"calibration", "FILE", "from calibrate; its sampler settings become the defaults",
         .text = &job->calibration_path},
        parameters_option(parameters, "method"),
        parameters_option(parameters, "components"),
        parameters_option(parameters, "alpha"),
        parameters_option(parameters, "shift"),
        parameters_option(parameters, "interval"),
        parameters_option(parameters, "parallel"),
        parameters_option(parameters, "phase"),
        {"nifti", NULL, "also write each series as NIfTI", .flag = &job->folder.nifti},
        {"mrd", NULL, "also write them as ISMRMRD images, in " MRD_IMAGES, .flag = &job->folder.mrd},
        {"identify", NULL, "name the patient in report.html", .flag = &job->folder.identifies},
    };
    memcpy(table, options, sizeof options);
    sampler_options_declare(&job->sampler, table + COUNT(options));
    pacs_options_declare(&job->pacs, table + COUNT(options) + SAMPLER_OPTIONS);
}

static Folder folder_of(const Reconstruction *job) {
    Folder folder = job->folder;
    folder.overwrite = job->sampler.overwrite;
    folder.for_pacs = job->pacs.destination;
    return folder;
}

/* Scans with no study UID are of one study if they name one patient, and agree on what they say of the study. */
static bool join_batch(const Reconstruction *job, Output *output, Error *error) {
    const Study *study = &output->scan->header.study;
    const char *identity = arena_print(&output->arena, "%s\n%s\n%s\n%s\n%s\n%s", study->patient_id, study->patient_name,
                                       study->id, study->accession, study->date, study->time);
    char *uid = NEW(&output->arena, char, UID_SIZE);
    if (!identity || !uid || json_object_set(output->report, "batch", job->batch_mark))
        return OUT_OF_MEMORY(error);
    if (!dicom_is_uid(study->uid) && *study->patient_id && (*study->id || *study->accession || *study->date)) {
        dicom_derive_uid(identity, uid);
        output->study.uid = uid;
    }
    return true;
}

static bool deliver(const Reconstruction *job, const Output *output, Error *error) {
    SCRATCH(scratch);
    if (!process_deliver(folder_of(job), output, error))
        return false;
    const char *verdict = job->calibration_path ? output_verdict(output, &scratch) : NULL;
    if (verdict)
        puts(verdict);
    return !job->pacs.destination || pacs_options_send(&job->pacs, job->folder.path, error);
}

static void *warm_up(void *unused) {
    dicom_warm_up();
    return unused;
}

/* The input is read on one thread, which leaves another free. */
static Scan *read_while_warming(const char *path, InputOptions options, Error *error) {
    pthread_t helper;
    bool helped = omp_get_max_threads() > 1 && pthread_create(&helper, NULL, warm_up, NULL) == 0;
    Scan *scan = process_read_scan(path, options, error);
    if (helped)
        pthread_join(helper, NULL);
    return scan;
}

static bool run_here(Reconstruction *job, const char *input, Error *error) {
    Request *request = &job->request;
    SamplerOptions *sampler = &job->sampler;
    Calibration calibration = {0};
    Certification certification = {0};
    Output output = {0};
    Session *session = NULL;
    Scan *scan = NULL;
    double started = omp_get_wtime();
    request->calibration = job->calibration_path ? &calibration : NULL;
    Settings settings = parameters_settings(&sampler->parameters, NULL, NULL);
    bool done =
        sampler_options_open(sampler, error) &&
        (!request->calibration || calibration_read(job->calibration_path, &calibration, error)) &&
        (scan = read_while_warming(input, sampler_options_input(sampler), error)) &&
        (!(request->calibration || sampler->model_path || method_is_learned(settings_method(&settings, scan))) ||
         sampler_options_load_model(sampler, scan_grid(scan)->modality, request->calibration, error)) &&
        folder_check(folder_of(job), error);
    settings = parameters_settings(&sampler->parameters, sampler->model, request->calibration);
    settings.progress = process_show_progress;
    settings.context = "slices";
    request->tasks = sampler->tasks;
    done = done &&
           (request->calibration ? job->certify(&certification, scan, &settings, request, error)
                                 : (bool)(session = session_reconstruct(scan, &settings, error))) &&
           output_describe(&output, session ? session_result(session) : certification.result,
                           session ? NULL : &certification, started, error) &&
           (!job->batch_mark || join_batch(job, &output, error)) && deliver(job, &output, error);
    output_close(&output);
    session_free(session);
    certification_close(&certification);
    calibration_close(&calibration);
    scan_free(scan);
    request->calibration = NULL;
    return done;
}

static bool run_on_server(Reconstruction *job, const char *input, Error *error) {
    const char *slash = strrchr(job->calibration_path, '/');
    ScannerSetup setup = {job->server, slash ? slash + 1 : job->calibration_path, job->sampler.parameters,
                          job->deadline, job->request};
    Recording recording = {0};
    InputOptions options = sampler_options_input(&job->sampler);
    options.recording = &recording;
    Scan *scan = process_read_scan(input, options, error);
    Scanner *scanner =
        scan && folder_check(folder_of(job), error) ? scanner_play(&setup, scan, &recording, error) : NULL;
    bool done = scanner && deliver(job, scanner_output(scanner), error);
    scanner_free(scanner);
    scan_free(scan);
    arena_free(&recording.arena);
    return done;
}

int reconstruction_run(Reconstruction *job, const Command *command, const char *input) {
    Error error;
    if (!parameters_goal(&job->sampler.parameters, job->calibration_path, &job->request.goal, &error))
        usage_error(command, "%s", error.message);
    bool done =
        pacs_options_open(&job->pacs, command, &error) && (job->server ? run_on_server : run_here)(job, input, &error);
    sampler_options_close(&job->sampler);
    return done ? EXIT_DONE : process_fail(&error);
}
