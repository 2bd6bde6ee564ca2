#include <stdio.h>
#include <string.h>

#include "plugin/cli/commands.h"
#include "plugin/cli/process.h"
#include "recon/vectors.h"

static void print_text(const char *label, const char *text) {
    Error printable; /* its message has no control characters */
    error_set(&printable, "%s", text);
    if (*text)
        printf("%-18s %s\n", label, printable.message);
}

static void print_sampling(const Scan *scan, const char *unit) {
    int fewest = INT32_MAX, most = 0;
    for (int slice = 0; slice < scan->slice_count; slice++) {
        fewest = MIN(fewest, scan->slices[slice].count);
        most = MAX(most, scan->slices[slice].count);
    }
    printf("%-18s %d", unit, fewest);
    if (most > fewest)
        printf(" to %d", most);
    printf(" a slice: %s\n", scan_is_undersampled(scan) ? "undersampled" : "fully sampled");
}

static void print_acquisition(const Scan *scan) {
    const CtScan *ct = &scan->header.ct;
    const MriScan *mri = &scan->header.mri;
    if (scan->header.grid.modality == MODALITY_CT) {
        printf("%-18s %d columns of %g mm, centre %g\n", "detector", ct->geometry.cells, ct->geometry.pitch,
               ct->geometry.centre);
        print_sampling(scan, "views");
        printf(ct->photons > 0 ? "%-18s from %g photons a ray\n" : "%-18s estimated from the data\n", "noise",
               ct->photons);
    } else {
        printf("%-18s %d x %d, %d coils\n", "k-space", mri->encoded[0], mri->encoded[1], mri->coils);
        print_sampling(scan, "readouts");
        print_text("noise", mri->whitener ? "from the noise scan, whitened" : "estimated from the data");
    }
}

/* Patient identifiers are left out, since this output ends up in logs and bug reports. */
static bool describe_scan(const char *path, Error *error) {
    Scan *scan = process_read_scan(path, error);
    if (!scan)
        return false;
    const Header *header = &scan->header;
    print_text("modality", MODALITY_NAMES[header->grid.modality]);
    print_text("trajectory", header->trajectory);
    print_text("vendor", header->study.vendor);
    print_text("model", header->study.model);
    print_text("protocol", header->study.protocol);
    printf("%-18s %d x %d pixels of %g x %g mm\n%-18s %d\n", "image", header->grid.columns, header->grid.rows,
           header->grid.pixel[0], header->grid.pixel[1], "slices", scan->slice_count);
    print_acquisition(scan);
    for (int i = 0; i < scan->warnings.count; i++)
        print_text("warning", scan->warnings.texts[i]);

    bool learned = scan_is_undersampled(scan), possible = true;
    for (int slice = 0; possible && slice < scan->slice_count; slice += MAX(1, scan->slice_count / 2)) {
        Readouts readouts = scan_readouts(scan, slice);
        Problem *problem = readouts.count ? scan_problem(scan, readouts, FILTER_RAMP, true, error) : NULL;
        possible = problem || !readouts.count || FAIL_IN(error, "recon would refuse it");
        problem_free(problem);
    }
    if (possible)
        print_text("recon would write",
                   learned ? "series 1 (direct), 2 (cosign) and 3 (spread of samples)" : "series 1 (direct)");
    scan_free(scan);
    return possible;
}

static bool describe_model(const char *path, Error *error) {
    Model *model = model_load(path, error);
    if (!model)
        return false;
    const Graph *graph = model->graph;
    long weights = 0;
    for (const Tensor *tensor = graph->tensors; tensor < graph->tensors + graph->tensor_count; tensor++) {
        long count = tensor->constant != NULL;
        for (int axis = 0; axis < tensor->rank; axis++)
            count *= tensor->dims[axis];
        weights += count;
    }
    for (const Property *property = graph->properties; property < graph->properties + graph->property_count; property++)
        if (strncmp(property->key, "conrecon.", strlen("conrecon.")) == 0) {
            Error label;
            error_set(&label, "%s", property->key + strlen("conrecon."));
            print_text(label.message, property->value);
        }
    printf("%-18s %ld in %d nodes\n", "weights", weights, graph->node_count);
    print_text("recon", model->steps ? "takes it as --model" : "does not run it: it is a stage of training");
    model_free(model);
    return true;
}

static int run(int argc, char **argv) {
    const char *path = options_parse(&INFO_COMMAND, NULL, 0, argc, argv).items[0], *extension = strrchr(path, '.');
    Error error;
    bool is_model = extension && strcasecmp(extension, ".onnx") == 0;
    return (is_model ? describe_model : describe_scan)(path, &error) ? EXIT_DONE : process_fail(&error);
}

const Command INFO_COMMAND = {"info",
                              "INPUT",
                              "Says what a scan or a model (*.onnx) holds, and what recon would do with it.",
                              "  conrecon info scan.h5\n  conrecon info models/ct-cosign.onnx\n",
                              1,
                              1,
                              run};
