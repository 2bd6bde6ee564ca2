#include "plugin/output.h"

#include <errno.h>
#include <omp.h>
#include <string.h>
#include <sys/stat.h>

#include "plugin/plot.h"
#include "plugin/preview.h"
#include "plugin/report.h"
#include "plugin/staging.h"
#include "recon/vectors.h"

/* The report comes last, so a folder that has one is complete. */
static const char *const ENTRIES[] = {"series-1",   "series-2",    "series-3", "preview.png",
                                      "rounds.svg", "report.json", NULL};
static const char *const DIRECT_NAMES[][2] = {[MODALITY_CT] = {"FBP", "FBP"}, [MODALITY_MRI] = {"FFT", "CG-SENSE"}};
static const double BODY_WINDOW[2] = {-600, 800}; /* HU: lung structure, soft tissue and bone all show */
enum { WINDOW_SAMPLES = 1 << 16 };

bool output_check(const char *folder, bool overwrite, Error *error) {
    return staging_check(folder, ENTRIES, overwrite, error);
}

static double bright_value(const Volume *volume, float *work) {
    size_t size = volume->slices * volume_slice_size(volume), step = (size / WINDOW_SAMPLES + 1) | 1, count = 0;
    for (size_t i = 0; i < size; i += step)
        work[count++] = volume->values[i];
    return vector_quantile(work, count, 0.995);
}

static void choose_window(Series *series, const Volume *shown, float *work) {
    double bright = bright_value(shown, work);
    if (shown->modality == MODALITY_CT && series->kind != SERIES_SPREAD) {
        bool body = bright > -300 && bright < 4000; /* or the attenuation scale is not a patient's */
        series->window[0] = body ? BODY_WINDOW[0] : -1000;
        series->window[1] = body ? BODY_WINDOW[1] : MAX(bright, -999);
    } else {
        bright = bright > 0 ? bright : vector_max(shown->values, shown->slices * volume_slice_size(shown));
        series->window[1] = bright > 0 ? bright : 1;
    }
}

static int describe_series(const Output *output, Arena *arena, Series series[3]) {
    const Result *result = output->result;
    const Settings *settings = &result->settings;
    bool ct = result->direct.modality == MODALITY_CT;
    const char *direct = DIRECT_NAMES[result->direct.modality][result->undersampled];
    series[0] = (Series){1, SERIES_CLASSICAL, arena_print(arena, "Direct (%s)", direct),
                         ct ? arena_print(arena, "Filtered back-projection, %s filter", FILTER_NAMES[settings->filter])
                            : direct,
                         .volume = &result->direct};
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
                         output->certification ? certification_sentence(output->certification, arena) : NULL,
                         .volume = &result->image};
    series[2] =
        (Series){3, SERIES_SPREAD, "Spread of learned samples, research use",
                 arena_print(arena, "Standard deviation of %d posterior samples of series 2", settings->samples),
                 .volume = &result->spread};
    return result->spread.values ? 3 : 2;
}

static bool write_entries(Staging *staging, const Output *output, Error *error) {
    const Result *result = output->result;
    const Certification *certification = output->certification;
    Study study = output->scan->header.study;
    char study_uid[UID_SIZE], frame_uid[UID_SIZE];
    dicom_new_uid(study_uid);
    dicom_new_uid(frame_uid);
    study.uid = dicom_is_uid(study.uid) ? study.uid : study_uid;
    study.frame_uid = dicom_is_uid(study.frame_uid) ? study.frame_uid : frame_uid;

    Series series[3];
    int count = describe_series(output, &staging->arena, series);
    float *work = NEW(&staging->arena, float, WINDOW_SAMPLES + 1);
    if (staging->arena.failed)
        return OUT_OF_MEMORY(error);
    for (int i = 0; i < count; i++) {
        choose_window(&series[i], i == 2 ? &result->spread : series[MIN(count - 1, 1)].volume, work);
        const char *folder = staging_path(staging, ENTRIES[i]);
        if (mkdir(folder, 0777))
            return FAIL(error, "cannot write series %d: %s", i + 1, strerror(errno));
        if (!dicom_write_series(folder, &study, &series[i], error))
            return false;
    }
    return preview_write(staging_path(staging, "preview.png"), series, count, error) &&
           (!certification || !certification->round_count ||
            plot_write(staging_path(staging, "rounds.svg"), certification, error)) &&
           report_write(staging_path(staging, "report.json"), result, certification, omp_get_wtime() - output->started,
                        error);
}

bool output_write(const char *folder, bool overwrite, const Output *output, Error *error) {
    Staging staging;
    bool written = staging_open(&staging, folder, error) && write_entries(&staging, output, error) &&
                   staging_commit(&staging, ENTRIES, overwrite, error);
    staging_close(&staging);
    return written;
}
