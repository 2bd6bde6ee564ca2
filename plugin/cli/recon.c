#include <omp.h>
#include <stdio.h>

#include "plugin/cli/commands.h"
#include "plugin/cli/process.h"
#include "plugin/output.h"

static void print_summary(const Result *result, const char *folder, double seconds) {
    const Volume *grid = &result->direct;
    printf("%s: %d slice%s of %d x %d by %s in %.2f s, residual %.2g\n", folder, grid->slices,
           grid->slices == 1 ? "" : "s", grid->columns, grid->rows, METHOD_NAMES[result->settings.method], seconds,
           result->residual);
}

static int run(int argc, char **argv) {
    double started = omp_get_wtime();
    Settings settings = settings_default();
    const char *folder = NULL, *model_path = NULL;
    int method = METHOD_DEFAULT, filter = FILTER_RAMP, threads = omp_get_max_threads(), seed = 0;
    double guidance = settings.cosign.guidance;
    bool overwrite = false;
    const Option options[] = {
        {"output", "DIR", "where the series, preview.png and report.json go", .text = &folder},
        {"method", "M", "for series 2 (default cosign, if the scan is undersampled)", .integer = &method,
         .choices = METHOD_NAMES},
        {"filter", "F", "for FBP (default ramp)", .integer = &filter, .choices = FILTER_NAMES},
        {"model", "FILE", "an ONNX model in place of the shipped one", .text = &model_path},
        {"steps", "N", "network evaluations for the image (default: all of the model's)",
         .integer = &settings.cosign.steps, .low = 1, .high = MODEL_MAX_STEPS},
        {"guidance", "G", "the ControlNet's weight (default 1)", .number = &guidance, .high = 4},
        {"samples", "N", "posterior samples for series 3 (default 4; 0 for none)", .integer = &settings.samples,
         .high = MAX_SAMPLES},
        {"seed", "N", "for the samples (default 0)", .integer = &seed, .high = INT32_MAX},
        {"threads", "N", "(default: all cores)", .integer = &threads, .low = 1, .high = 1024},
        {"overwrite", NULL, "replace earlier output in DIR", .flag = &overwrite},
    };
    Inputs inputs = options_parse(&RECON_COMMAND, options, COUNT(options), argc, argv);
    omp_set_num_threads(threads);
    settings.method = method;
    settings.filter = filter;
    settings.seed = seed;
    settings.cosign.guidance = (float)guidance;
    settings.progress = process_show_progress;
    settings.context = "slices";

    Error error;
    Model *model = NULL;
    Result *result = NULL;
    Scan *scan = process_read_scan(inputs.items[0], &error);
    bool done = scan && ((!model_path && settings_method(&settings, scan) != METHOD_COSIGN) ||
                         (settings.model = model = process_load_model(model_path, scan->header.grid.modality, &error)));
    done = done && output_check(folder, overwrite, &error) && (result = session_reconstruct(scan, &settings, &error));
    if (done) {
        process_hold_interrupts(true);
        done = output_write(folder, overwrite, scan, result, started, &error);
    }
    if (done) {
        process_print_warnings(&result->warnings);
        print_summary(result, folder, omp_get_wtime() - started);
    }
    result_free(result);
    model_free(model);
    scan_free(scan);
    return done ? EXIT_DONE : process_fail(&error);
}

const Command RECON_COMMAND = {
    "recon",
    "INPUT -o DIR [options]",
    "Reconstructs an ISMRMRD file into DICOM. Series 1 is the direct image, series 2 the method's image,\n"
    "and series 3 the standard deviation of posterior samples.",
    "  conrecon recon scan.h5 -o images\n"
    "  conrecon recon scan.h5 -o images-tv --method tv\n"
    "  conrecon recon ct.h5 -o smooth --method direct --filter hann\n",
    1,
    1,
    run};
