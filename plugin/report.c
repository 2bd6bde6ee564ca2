#include "plugin/report.h"

#include <errno.h>
#include <jansson.h>
#include <omp.h>
#include <string.h>

#include "recon/cpu.h"

static json_t *positive_or_null(double value) { return value > 0 ? json_real(value) : json_null(); }

static json_t *describe_sampler(const Settings *settings) {
    if (settings->method != METHOD_COSIGN)
        return json_null();
    return json_pack("{ss si sf si sI}", "model", settings->model->graph->checksum, "steps", settings->cosign.steps,
                     "guidance", settings->cosign.guidance, "samples", settings->samples, "seed",
                     (json_int_t)settings->seed);
}

bool report_write(const char *path, const Result *result, double seconds, Error *error) {
    json_t *warnings = json_array();
    for (int i = 0; i < result->warnings.count; i++)
        json_array_append_new(warnings, json_string(result->warnings.texts[i]));
    const Volume *grid = &result->direct;
    json_t *report =
        json_pack("{ss ss s[ii] si ss so sf si ss sf so so so sn ss}", "version", CONRECON_VERSION, "modality",
                  MODALITY_NAMES[grid->modality], "matrix", grid->columns, grid->rows, "slices", grid->slices, "method",
                  METHOD_NAMES[result->settings.method], "sampler", describe_sampler(&result->settings), "seconds",
                  seconds, "threads", omp_get_max_threads(), "cpu_path", CPU_PATH_NAMES[cpu_path()], "residual",
                  result->residual, "noise_level", positive_or_null(result->noise_level), "residual_over_noise",
                  positive_or_null(result->residual_over_noise), "warnings", warnings, "certificate", "reason",
                  "no calibration was given");
    bool written = report && json_dump_file(report, path, JSON_INDENT(2) | JSON_REAL_PRECISION(6)) == 0;
    json_decref(report);
    return written || FAIL(error, "cannot write the report: %s", strerror(errno));
}
