#include <omp.h>
#include <stdio.h>
#include <string.h>

#include "plugin/cli/commands.h"
#include "plugin/cli/images.h"
#include "plugin/cli/process.h"
#include "plugin/cli/sampler_options.h"
#include "plugin/folder.h"
#include "plugin/restoration.h"
#include "plugin/shipped.h"

static const char SHIPPED_PROBLEM[] = "upsample:4";

/* A PNG's values are never HU. */
static bool read_input(const char *path, const char *choice, int modality, Arena *arena, Volume *volume,
                       ExportSeries *series, Error *error) {
    if (!images_read(path, choice, arena, volume, series, error))
        return false;
    if (modality != MODALITY_UNKNOWN && volume->modality != MODALITY_UNKNOWN && (Modality)modality != volume->modality)
        return FAIL(error, "%s is %s, not %s", path, MODALITY_NAMES[volume->modality], MODALITY_NAMES[modality]);
    volume->modality = modality == MODALITY_UNKNOWN ? volume->modality : (Modality)modality;
    volume->lacks_water = volume->lacks_lengths;
    return volume->modality != MODALITY_UNKNOWN || volume->lacks_lengths ||
           FAIL(error, "%s does not say whether it is CT or MRI; give --modality", path);
}

static bool load_model(SamplerOptions *sampler, const Volume *input, const char *problem, Error *error) {
    SCRATCH(scratch);
    Method method = sampler->parameters.method;
    if (sampler->model_path && !(sampler->model = model_load(sampler->model_path, error)))
        return false;
    if (method == METHOD_DEFAULT)
        method = sampler->model                          ? METHOD_COSIGN + sampler->model->role
                 : strcmp(problem, SHIPPED_PROBLEM) == 0 ? METHOD_COSIGN
                                                         : METHOD_DDFIRE;
    sampler->parameters.method = method;
    if (sampler->model || !method_is_learned(method) || method == METHOD_GAN ||
        (method == METHOD_COSIGN && strcmp(problem, SHIPPED_PROBLEM) != 0))
        return true;
    return (sampler->model = method == METHOD_COSIGN
                                 ? model_load(shipped_file(&scratch, "models/image-upsample.onnx"), error)
                                 : shipped_model(NULL, volume_is_in_hu(input) ? MODALITY_CT : MODALITY_MRI,
                                                 method_role(method), error));
}

static int run(int argc, char **argv) {
    SCRATCH(scratch);
    SamplerOptions sampler = {.parameters = parameters_default()};
    Restoration job = {.degradation.noise = -1};
    Folder folder = {.add_formats = images_write};
    const char *problem = NULL, *choice = NULL;
    int modality = MODALITY_UNKNOWN;
    Parameters *parameters = &sampler.parameters;
    Option options[] = {
        {"output", "DIR", "where the series and the reports go", .text = &folder.path, .required = true},
        {"problem", "P", "what happened to the images; see above", .text = &problem, .required = true},
        {"noise", "S", "its deviation, in the images' units (default: estimated; none with --simulate)",
         .number = &job.degradation.noise, .high = 1e30},
        {"simulate", NULL, "the images are clean: degrade them first", .flag = &job.simulates},
        {"modality", "M", "needed for NIfTI and MetaImage", .integer = &modality, .choices = MODALITY_NAMES},
        parameters_option(parameters, "method"),
        {"model", "FILE", "an ONNX model in place of the shipped one", .text = &sampler.model_path},
        parameters_option(parameters, "steps"),
        parameters_option(parameters, "guidance"),
        parameters_option(parameters, "likelihood"),
        parameters_option(parameters, "samples"),
        parameters_option(parameters, "components"),
        parameters_option(parameters, "seed"),
        images_series_option(&choice),
        {"nifti", NULL, "also write each series as NIfTI", .flag = &folder.nifti},
        {"identify", NULL, "name the patient in report.html", .flag = &folder.identifies},
        {"threads", "N", "(default: all cores)", .integer = &sampler.threads, .low = 1, .high = 1024},
        {"overwrite", NULL, "replace earlier output", .flag = &folder.overwrite},
    };
    options[5].help = "for series 2 (default: cosign for upsample:4, or else ddfire)";
    const char *path = options_parse(&RESTORE_COMMAND, options, COUNT(options), argc, argv).items[0];
    Error error;
    if (!degradation_parse(problem, &job.degradation, &error))
        usage_error(&RESTORE_COMMAND, "%s", error.message);
    if (job.simulates && job.degradation.noise < 0)
        job.degradation.noise = 0;

    double started = omp_get_wtime();
    Volume input;
    ExportSeries series = {0};
    Output output = {0};
    bool done = sampler_options_open(&sampler, &error) &&
                read_input(path, choice, modality, &scratch, &input, &series, &error) &&
                load_model(&sampler, &input, problem, &error) && folder_check(folder, &error);
    Settings settings = parameters_settings(parameters, sampler.model, NULL);
    settings.progress = process_show_progress;
    settings.context = "slices";
    job.sources = series.sources;
    done = done && restoration_run(&job, &input, &series.study, problem, &settings, &error) &&
           output_describe(&output, &job.result, NULL, started, &error) && process_deliver(folder, &output, &error);
    output_close(&output);
    arena_free(&job.arena);
    sampler_options_close(&sampler);
    return done ? EXIT_DONE : process_fail(&error);
}

const Command RESTORE_COMMAND = {
    "restore",
    "IMAGES --problem P -o DIR [options]",
    "Restores a DICOM series, or a DICOM, NIfTI, MetaImage or PNG file, into derived DICOM. Lengths are in pixels.\n"
    "P is denoise, inpaint:COLUMN,ROW,WIDTH,HEIGHT, upsample:FACTOR, blur:DEVIATION, motion:LENGTH,DEGREES,\n"
    "saturated:DEVIATION,CEILING, quantised:STEP, fourier, coded:PATTERNS, or unknown with a --model.",
    "  conrecon restore series --problem denoise -o clean\n"
    "  conrecon restore small.png --problem upsample:4 -o large\n"
    "  conrecon restore head.nii.gz --modality mri --problem motion:15,30 --simulate -o trial\n",
    1,
    1,
    run};
