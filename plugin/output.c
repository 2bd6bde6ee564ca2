#include "plugin/output.h"

#include <math.h>
#include <string.h>

#include "plugin/report.h"
#include "plugin/stacks.h"
#include "recon/vectors.h"

static const double BODY_WINDOW[2] = {-600, 800}; /* HU: lung structure, soft tissue and bone all show */
enum { WINDOW_SAMPLES = 1 << 14 };

bool output_choose_window(Series *series, const float *pixels, size_t count) {
    SCRATCH(scratch);
    float *work = NEW(&scratch, float, WINDOW_SAMPLES + 1);
    if (!work)
        return false;
    size_t step = (count / WINDOW_SAMPLES + 1) | 1, samples = 0;
    for (size_t i = 0; i < count; i += step)
        work[samples++] = pixels[i];
    double bright = vector_quantile(work, samples, 0.995);
    if (series->kind == SERIES_COMPONENT) {
        series->window[1] = fmax(bright, -vector_quantile(work, samples, 0.005));
        series->window[1] = series->window[1] > 0 ? series->window[1] : 1;
        series->window[0] = -series->window[1];
    } else if (series->kind == SERIES_PHASE) {
        series->window[0] = -M_PI;
        series->window[1] = M_PI;
    } else if (volume_is_in_hu(series->volume) && series->kind != SERIES_SPREAD) {
        bool body = bright > -300 && bright < 4000; /* or the attenuation scale is not a patient's */
        series->window[0] = body ? BODY_WINDOW[0] : -1000;
        series->window[1] = body ? BODY_WINDOW[1] : MAX(bright, -999);
    } else {
        bright = bright > 0 ? bright : vector_max(pixels, count);
        series->window[0] = 0;
        series->window[1] = bright > 0 ? bright : 1;
    }
    return true;
}

Series output_direct_series(const Result *result, bool by_grappa, Arena *arena) {
    const Scan *scan = result->scan;
    if (!scan)
        return (Series){SERIES_OF_DIRECT, SERIES_CLASSICAL, "Before restoration",
                        arena_print(arena, "The measurement of the problem %s, as an image", result->problem),
                        .volume = &result->direct};
    const char *name = scan_is_ct(scan)                   ? (scan_ct(scan)->is_cone ? "cone-beam FBP" : "FBP")
                       : scan->header.encoding.is_gridded ? "non-Cartesian least squares"
                       : by_grappa                        ? "GRAPPA"
                       : result->undersampled             ? "CG-SENSE"
                                                          : "FFT";
    return (Series){SERIES_OF_DIRECT, SERIES_CLASSICAL, arena_print(arena, "Direct (%s)", name),
                    scan_is_ct(scan) ? arena_print(arena, "Filtered back-projection, %s filter",
                                                   FILTER_NAMES[result->settings.direct.filter])
                                     : name,
                    .volume = &result->direct};
}

static void describe_series(const Result *result, const Certification *certification, Arena *arena, Series *series) {
    const Settings *settings = &result->settings;
    series[0] = output_direct_series(result, result->by_grappa, arena);
    if (result->phase.values)
        series[3] = (Series){SERIES_OF_PHASE, SERIES_PHASE, "Phase", "Phase of the direct image, in radians",
                             .volume = &result->phase};
    const MethodVolumes *made = &result->made;
    const char *name = METHOD_NAMES[settings->method],
               *task = result->problem ? arena_print(arena, "restoration of %s", result->problem) : "reconstruction";
    if (settings->method == METHOD_TV)
        series[1] = (Series){SERIES_OF_METHOD, SERIES_CLASSICAL, "Total variation",
                             arena_print(arena, "Total-variation %s", task), .volume = &made->image};
    if (!method_is_learned(settings->method))
        return;
    const char *learned = arena_print(arena,
                                      "Learned %s (%s, model %s, %d steps, guidance %g), %sheld to the measurements. "
                                      "It may add or remove structure: compare with series 1.",
                                      task, name, settings->model->graph->checksum, settings->sampler.steps,
                                      settings->sampler.guidance, result->is_blind ? "not " : "");
    series[1] = (Series){SERIES_OF_METHOD,
                         SERIES_LEARNED,
                         arena_print(arena, "Learned (%s), research use", name),
                         learned,
                         certification ? certification_sentence(certification, arena) : NULL,
                         .volume = &made->image};
    if (made->spread.values)
        series[2] =
            (Series){SERIES_OF_SPREAD, SERIES_SPREAD, "Spread of learned samples, research use",
                     arena_print(arena, "Standard deviation of %d posterior samples of series 2", settings->samples),
                     .volume = &made->spread};
    for (int i = 0; i < MAX_COMPONENTS && made->components[i].values; i++)
        series[SERIES_OF_COMPONENT - 1 + i] = (Series){
            SERIES_OF_COMPONENT + i, SERIES_COMPONENT,
            arena_print(arena, "Uncertainty component %d, research use", i + 1),
            arena_print(arena,
                        "Principal component %d of %d posterior samples of series 2, one standard deviation long",
                        i + 1, settings->samples),
            .volume = &made->components[i]};
}

static const char *valid_uid(const char *given, Arena *arena) {
    char *fresh = dicom_is_uid(given) ? NULL : NEW(arena, char, UID_SIZE);
    if (fresh)
        dicom_new_uid(fresh);
    return fresh ? fresh : given;
}

/* The direct image takes the window of the method's, so that the two compare. */
static bool add_stack(Output *output, const Scan *scan, int first, int end) {
    const Moment *moments = scan ? stack_moments(scan, first, end, &output->arena) : NULL;
    int planes = scan ? scan_planes(scan) : 1;
    Series *stack = output->series + output->series_count;
    Volume *parts = NEW(&output->arena, Volume, SERIES_OF_ANY);
    for (int kind = 0; parts && kind < SERIES_OF_ANY; kind++) {
        const Volume *whole = output->whole[kind].volume;
        if (!whole)
            continue;
        Series *series = &output->series[output->series_count++];
        Volume *part = &parts[kind];
        *part = *whole;
        part->slices = (end - first) * planes;
        part->frames += (size_t)first * planes;
        part->values = volume_slice(whole, first * planes);
        *series =
            scan ? stack_series(scan, &scan->slices[first], output->whole[kind], &output->arena) : output->whole[kind];
        series->is_derived = !scan;
        series->volume = part;
        series->moments = moments;
        if (!output_choose_window(series, part->values, part->slices * volume_slice_size(part)))
            return false;
        if (kind + 1 == SERIES_OF_METHOD)
            memcpy(stack->window, series->window, sizeof stack->window);
    }
    return parts;
}

bool output_complete(Output *output, const Study *study, const Scan *scan, Error *error) {
    output->scan = scan;
    output->study = *study;
    output->study.uid = valid_uid(study->uid, &output->arena);
    output->study.frame_uid = valid_uid(study->frame_uid, &output->arena);
    bool done = (output->series = NEW(&output->arena, Series, (size_t)SERIES_OF_ANY * (scan ? scan->slice_count : 1)));
    done = done && (scan || add_stack(output, NULL, 0, output->whole->volume->slices));
    for (int first = 0; done && scan && first < scan->slice_count; first = stack_end(scan, first))
        done = add_stack(output, scan, first, stack_end(scan, first));
    return (done && output->report && !output->arena.failed) || OUT_OF_MEMORY(error);
}

bool output_describe(Output *output, const Result *result, const Certification *certification, double started,
                     Error *error) {
    output->started = started;
    describe_series(result, certification, &output->arena, output->whole);
    for (int kind = 0; kind < SERIES_OF_ANY; kind++)
        output->whole[kind].sources = result->sources;
    output->report = report_describe(result, certification, started);
    if (certification) {
        output->goal = certification->request.goal;
        output->rounds = certification->rounds;
        output->round_count = certification->round_count;
    }
    return output_complete(output, result->scan ? &result->scan->header.study : result->study, result->scan, error);
}

const char *output_verdict(const Output *output, Arena *arena) {
    const char *reason = json_string_value(json_object_get(output->report, "reason"));
    return reason ? arena_print(arena, "No certificate: %s.", reason) : output->whole[1].certificate;
}

void output_close(Output *output) {
    json_decref(output->report);
    arena_free(&output->arena);
}
