#include <stdio.h>
#include <string.h>

#include "plugin/cli/commands.h"
#include "plugin/cli/process.h"
#include "plugin/cli/summaries.h"
#include "recon/files.h"
#include "recon/vectors.h"

static bool describe_scan(const char *path, Error *error) {
    Scan *scan = process_read_scan(path, NULL, error);
    if (!scan)
        return false;
    summarise_scan(scan);
    bool learned = scan_is_undersampled(scan), possible = true;
    for (int slice = 0; possible && slice < scan->slice_count; slice += MAX(1, scan->slice_count / 2)) {
        Readouts readouts = scan_readouts(scan, slice);
        Problem *problem = readouts.count ? scan_problem(scan, readouts, FILTER_RAMP, true, error) : NULL;
        possible = problem || !readouts.count || FAIL_IN(error, "recon would refuse it");
        problem_free(problem);
    }
    if (possible)
        summarise_text("recon would write",
                       learned ? "series 1 (direct), 2 (cosign) and 3 (spread of samples)" : "series 1 (direct)");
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

/* By the first byte, which is 0x89 for HDF5 and the tag 0x08 for ONNX; for a damaged file, by the name. */
static int run(int argc, char **argv) {
    const char *path = options_parse(&INFO_COMMAND, NULL, 0, argc, argv).items[0], *dot = strrchr(path, '.');
    Error error;
    size_t size;
    FILE *file = file_size(path, &size, &error) ? fopen(path, "rbe") : NULL;
    int first = file ? fgetc(file) : EOF;
    if (file)
        fclose(file);
    bool is_model = first == 0x08 || (dot && strcasecmp(dot, ".onnx") == 0);
    bool is_calibration = first == '{' || (dot && strcasecmp(dot, ".json") == 0);
    return (is_model         ? describe_model
            : is_calibration ? describe_calibration
                             : describe_scan)(path, &error)
               ? EXIT_DONE
               : process_fail(&error);
}

const Command INFO_COMMAND = {"info",
                              "INPUT",
                              "Says what a scan, a model or a calibration holds, and what recon would do with it.",
                              "  conrecon info scan.h5\n  conrecon info brain.json\n",
                              1,
                              1,
                              run};
