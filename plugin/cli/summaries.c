#include "plugin/cli/summaries.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "calibration/regression.h"
#include "recon/vectors.h"

void summarise_text(const char *label, const char *text) {
    Error printable; /* its message has no control characters */
    error_set(&printable, "%-18s %s", label, text);
    if (*text)
        puts(printable.message);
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
        summarise_text("noise", mri->whitener ? "from the noise scan, whitened" : "estimated from the data");
    }
}

void summarise_scan(const Scan *scan) {
    const Header *header = &scan->header;
    summarise_text("modality", MODALITY_NAMES[header->grid.modality]);
    summarise_text("trajectory", header->trajectory);
    summarise_text("vendor", header->study.vendor);
    summarise_text("model", header->study.model);
    summarise_text("protocol", header->study.protocol);
    printf("%-18s %d x %d pixels of %g x %g mm\n%-18s %d\n", "image", header->grid.columns, header->grid.rows,
           header->grid.pixel[0], header->grid.pixel[1], "slices", scan->slice_count);
    print_acquisition(scan);
    for (int i = 0; i < scan->warnings.count; i++)
        summarise_text("warning", scan->warnings.texts[i]);
}

void summarise_model(const Model *model) {
    const Graph *graph = model->graph;
    long weights = 0;
    for (const Tensor *tensor = graph->tensors; tensor < graph->tensors + graph->tensor_count; tensor++) {
        long count = tensor->constant != NULL;
        for (int axis = 0; axis < tensor->rank; axis++)
            count *= tensor->dims[axis];
        weights += count;
    }
    for (const Property *property = graph->properties; property < graph->properties + graph->property_count; property++)
        if (strncmp(property->key, "conrecon.", strlen("conrecon.")) == 0)
            summarise_text(property->key + strlen("conrecon."), property->value);
    printf("%-18s %ld in %d nodes\n", "weights", weights, graph->node_count);
    summarise_text("recon", model->steps ? "takes it as --model" : "does not run it: it is a stage of training");
}

static void print_rounds(const Calibration *calibration) {
    SCRATCH(scratch);
    const Schedule *schedule = &calibration->schedule;
    double *values = NEW(&scratch, double, calibration->subject_count);
    printf("\nround  acquired     R   median over subjects of the worst slice's psnr, ssim and rmse\n");
    for (int round = 0; values && round < schedule->rounds; round++) {
        printf("%5d %9d %5.1f", round + 1, schedule->ends[round], (double)schedule->count / schedule->ends[round]);
        for (Metric metric = 0; metric < METRICS; metric++) {
            for (int i = 0; i < calibration->subject_count; i++)
                values[i] = subject_worst_slice(&calibration->subjects[i], metric, round);
            printf("   %-8.4g",
                   metric_from_decibels(metric, interpolated_quantile(values, calibration->subject_count, 0.5)));
        }
        putchar('\n');
    }
}

void summarise_calibration(const Calibration *calibration) {
    int count = calibration->subject_count;
    const char *key;
    json_t *value;
    json_object_foreach(calibration->binding, key, value) {
        char *text = json_dumps(value, CALIBRATION_JSON_FLAGS);
        summarise_text(key, json_is_string(value) ? json_string_value(value) : text ? text : "");
        free(text);
    }
    for (int task = 0; task < calibration->shape.tasks; task++)
        summarise_text("task", calibration->tasks[task]);
    printf("%-18s %d, which allow alpha = %g or more%s\n", "subjects", count, ceil(1e4 / (count + 1)) / 1e4,
           count < conformal_minimum(conformal_alpha(0.05)) ? "; the default of 0.05 needs 19" : "");
    print_rounds(calibration);
}
