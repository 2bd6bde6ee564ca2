#include "plugin/cli/summaries.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "calibration/regression.h"
#include "plugin/method.h"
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

static const char *length_unit(const Scan *scan) { return scan_grid(scan)->lacks_lengths ? "(no unit)" : "mm"; }

static void print_detector(const Scan *scan) {
    const CtScan *ct = scan_ct(scan);
    printf("%-18s %d columns of %g %s, centre %g%s\n", "detector", ct->geometry.cells, ct->geometry.pitch,
           length_unit(scan), ct->geometry.centre, ct->lacks_centre ? " (found from the data)" : "");
    if (scan->channels > 1)
        printf("%-18s %d of %g %s\n", "detector rows", scan->channels, ct->row_pitch, length_unit(scan));
    print_sampling(scan, "views");
    summarise_text("values",
                   scan_grid(scan)->lacks_water ? "attenuation, since the file has no value for water" : "HU");
    printf(ct->photons > 0 ? "%-18s from %g photons a ray\n" : "%-18s estimated from the data\n", "noise", ct->photons);
}

static void print_kspace(const Scan *scan) {
    const MriScan *mri = scan_mri(scan);
    const int *size = mri_space(mri)->size;
    printf(size[2] > 1 ? "%-18s %d x %d x %d" : "%-18s %d x %d", "k-space", size[0], size[1], size[2]);
    printf(", %d coils\n", mri->coils);
    print_sampling(scan, "readouts");
    summarise_text("noise", mri->whitener ? "from the noise scan, whitened" : "estimated from the data");
}

static void print_extent(const char *label, Extent extent) {
    if (extent.high > extent.low)
        printf("%-18s %d\n", label, extent.high - extent.low + 1);
}

void summarise_scan(const Scan *scan) {
    const Header *header = &scan->header;
    const Volume *grid = scan_grid(scan);
    summarise_text("modality", MODALITY_NAMES[grid->modality]);
    summarise_text("trajectory", header->encoding.trajectory);
    summarise_text("vendor", header->study.vendor);
    summarise_text("model", header->study.model);
    summarise_text("protocol", header->study.protocol);
    printf("%-18s %d x %d pixels of %g x %g %s\n%-18s %d\n", "image", grid->columns, grid->rows, grid->pixel[0],
           grid->pixel[1], length_unit(scan), "slices", scan_images(scan));
    print_extent("contrasts", scan->contrasts);
    print_extent("sets", scan->sets);
    print_extent("phases", scan->phases);
    print_extent("repetitions", scan->repetitions);
    (scan_is_ct(scan) ? print_detector : print_kspace)(scan);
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
    printf("%-18s takes it as --model, for the method %s\n", model->problem ? "restore" : "recon",
           METHOD_NAMES[METHOD_COSIGN + model->role]);
}

static void print_rounds(const Calibration *calibration) {
    SCRATCH(scratch);
    const Schedule *schedule = &calibration->schedule;
    double *values = NEW(&scratch, double, calibration->subject_count);
    printf("\nround  acquired     R   median over subjects of the worst slice's psnr, ssim%s\n",
           calibration->shape.perceptual ? ", rmse and perceptual distance" : " and rmse");
    for (int round = 0; values && round < schedule->rounds; round++) {
        printf("%5d %9d %5.1f", round + 1, schedule->ends[round], (double)schedule->count / schedule->ends[round]);
        for (Metric metric = 0; metric < (calibration->shape.perceptual ? METRICS : METRIC_PERCEPTUAL); metric++) {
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
