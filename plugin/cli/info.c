#include <stdio.h>
#include <string.h>

#include "dicom/export.h"
#include "dicom/projections.h"
#include "plugin/cli/commands.h"
#include "plugin/cli/process.h"
#include "plugin/cli/sampler_options.h"
#include "plugin/cli/summaries.h"
#include "plugin/slice.h"
#include "recon/files.h"
#include "recon/vectors.h"

/* A volume would take long to try. */
static bool describe_scan(const char *path, InputOptions options, Error *error) {
    static const char *const OUTCOMES[] = {"series 1 (direct)", "series 1 (direct) and 2 (tv)",
                                           "series 1 (direct), 2 (cosign) and 3 (spread of samples)"};
    Scan *scan = process_read_scan(path, options, error);
    if (!scan)
        return false;
    summarise_scan(scan);
    Settings settings = settings_default();
    Method method = settings_method(&settings, scan);
    bool possible = true;
    for (int slice = 0; possible && slice < scan->slice_count && scan_planes(scan) == 1;
         slice += MAX(1, scan->slice_count / 2)) {
        Readouts readouts = scan_readouts(scan, slice);
        Problem *problem = readouts.count
                               ? scan_problem(scan, slice, readouts, settings.direct, method != METHOD_COSIGN, error)
                               : NULL;
        possible = problem || !readouts.count || FAIL_IN(error, "recon would refuse it");
        method = problem && method == METHOD_COSIGN && slice_unfamiliar(scan, problem) ? METHOD_TV : method;
        problem_free(problem);
    }
    if (possible)
        summarise_text("recon would write", OUTCOMES[method]);
    scan_free(scan);
    return possible;
}

static bool describe_model(const char *path, Error *error) {
    Model *model = model_load(path, error);
    bool loaded = model;
    if (loaded)
        summarise_model(model);
    model_free(model);
    return loaded;
}

static bool describe_calibration(const char *path, Error *error) {
    Calibration calibration = {0};
    bool read = calibration_read(path, &calibration, error);
    if (read)
        summarise_calibration(&calibration);
    calibration_close(&calibration);
    return read;
}

/* False where it holds no DICOM images, or holds projections. */
static bool describe_export(const char *path) {
    SCRATCH(scratch);
    Export found;
    Error ignored;
    if (!dicom_sort_export(path, &scratch, &found, &ignored) || !found.count ||
        (!found.series->flaw && !dicom_is_other_than_projection(found.series->files[0])))
        return false;
    puts("series  patient  modality  images");
    for (int i = 0, patient = 0; i < found.count; i++) {
        const ExportSeries *series = &found.series[i];
        patient += !i || strcmp(series->study.patient_id, series[-1].study.patient_id) != 0;
        printf("%-7s %-8d %-9s %d of %d x %d  %s%s%s%s\n", series->label, patient,
               series->modality == MODALITY_UNKNOWN ? "other" : MODALITY_NAMES[series->modality], series->slices,
               series->columns, series->rows, series->description, series->is_localiser ? " (localiser)" : "",
               series->flaw ? "; " : "", series->flaw ? series->flaw : "");
    }
    if (found.unreadable)
        printf("%d DICOM files cannot be read\n", found.unreadable);
    return true;
}

/* By the first byte, which is 0x89 for HDF5 and the tag 0x08 for ONNX; for a damaged file, by the name. */
static int run(int argc, char **argv) {
    SamplerOptions given;
    Option options[INPUT_OPTIONS];
    sampler_options_declare_input(&given, options);
    const char *path = options_parse(&INFO_COMMAND, options, COUNT(options), argc, argv).items[0],
               *dot = strrchr(path, '.');
    Error error;
    size_t size;
    FILE *file = file_size(path, &size, &error) ? fopen(path, "rbe") : NULL;
    int first = file ? fgetc(file) : EOF;
    if (file)
        fclose(file);
    if (first != 0x89 && describe_export(path))
        return EXIT_DONE;
    bool is_model = first == 0x08 || (dot && strcasecmp(dot, ".onnx") == 0);
    bool is_calibration = first == '{' || (dot && strcasecmp(dot, ".json") == 0);
    return (is_model         ? describe_model(path, &error)
            : is_calibration ? describe_calibration(path, &error)
                             : describe_scan(path, sampler_options_input(&given), &error))
               ? EXIT_DONE
               : process_fail(&error);
}

const Command INFO_COMMAND = {
    "info",
    "INPUT [options]",
    "Says what a scan, a DICOM export, a model or a calibration holds, and what recon would do with it.",
    "  conrecon info scan.h5\n  conrecon info brain.json\n",
    1,
    1,
    run};
