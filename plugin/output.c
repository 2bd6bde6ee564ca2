#include "plugin/output.h"

#include "plugin/report.h"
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
    if (series->volume->modality == MODALITY_CT && series->kind != SERIES_SPREAD) {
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

Series output_direct_series(const Result *result, Arena *arena) {
    Series series = {1, SERIES_CLASSICAL, "Direct (FBP)",
                     arena_print(arena, "Filtered back-projection, %s filter", FILTER_NAMES[result->settings.filter]),
                     .volume = &result->direct};
    if (result->direct.modality == MODALITY_MRI) {
        series.description = result->undersampled ? "Direct (CG-SENSE)" : "Direct (FFT)";
        series.derivation = result->undersampled ? "CG-SENSE" : "FFT";
    }
    return series;
}

static int describe_series(const Result *result, const Certification *certification, Arena *arena, Series *series) {
    const Settings *settings = &result->settings;
    series[0] = output_direct_series(result, arena);
    if (settings->method != METHOD_COSIGN) {
        series[1] = (Series){2, SERIES_CLASSICAL, "Total variation", "Total-variation reconstruction",
                             .volume = &result->image};
        return settings->method == METHOD_TV ? 2 : 1;
    }
    const char *learned =
        arena_print(arena,
                    "Learned reconstruction (cosign, model %s, %d steps, guidance %g), held to the measurements. "
                    "It may add or remove structure: compare with series 1.",
                    settings->model->graph->checksum, settings->cosign.steps, settings->cosign.guidance);
    series[1] = (Series){2,
                         SERIES_LEARNED,
                         "Learned (cosign), research use",
                         learned,
                         certification ? certification_sentence(certification, arena) : NULL,
                         .volume = &result->image};
    series[2] =
        (Series){3, SERIES_SPREAD, "Spread of learned samples, research use",
                 arena_print(arena, "Standard deviation of %d posterior samples of series 2", settings->samples),
                 .volume = &result->spread};
    return result->spread.values ? 3 : 2;
}

static const char *valid_uid(const char *given, Arena *arena) {
    char *fresh = dicom_is_uid(given) ? NULL : NEW(arena, char, UID_SIZE);
    if (fresh)
        dicom_new_uid(fresh);
    return fresh ? fresh : given;
}

/* The direct image takes the window of the method's, so that the two compare. */
bool output_complete(Output *output, const Study *study, Error *error) {
    output->study = *study;
    output->study.uid = valid_uid(study->uid, &output->arena);
    output->study.frame_uid = valid_uid(study->frame_uid, &output->arena);
    for (int i = 0; i < output->series_count; i++) {
        const Volume *shown = output->series[i == 0 && output->series_count > 1 ? 1 : i].volume;
        if (!output_choose_window(&output->series[i], shown->values, shown->slices * volume_slice_size(shown)))
            return OUT_OF_MEMORY(error);
    }
    return (output->report && !output->arena.failed) || OUT_OF_MEMORY(error);
}

bool output_describe(Output *output, const Result *result, const Certification *certification, double started,
                     Error *error) {
    output->started = started;
    output->series_count = describe_series(result, certification, &output->arena, output->series);
    output->report = report_describe(result, certification, started);
    if (certification) {
        output->goal = certification->request.goal;
        output->rounds = certification->rounds;
        output->round_count = certification->round_count;
    }
    return output_complete(output, &result->scan->header.study, error);
}

const char *output_verdict(const Output *output, Arena *arena) {
    const char *reason = json_string_value(json_object_get(output->report, "reason"));
    return reason ? arena_print(arena, "No certificate: %s.", reason) : output->series[1].certificate;
}

void output_close(Output *output) {
    json_decref(output->report);
    arena_free(&output->arena);
}
