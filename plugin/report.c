#include "plugin/report.h"

#include <math.h>
#include <omp.h>

#include "recon/cpu.h"

static json_t *number_if(bool known, double value) { return known && isfinite(value) ? json_real(value) : json_null(); }

static json_t *describe_sampler(const Settings *settings) {
    if (!method_is_learned(settings->method))
        return json_null();
    return json_pack("{ss si sf si sI}", "model", settings->model->graph->checksum, "steps", settings->sampler.steps,
                     "guidance", settings->sampler.guidance, "samples", settings->samples, "seed",
                     (json_int_t)settings->seed);
}

static json_t *describe_certificate(const Certification *certification) {
    static const char *const RULE_NAMES[] = {"gated", "max", "one-round"};
    if (!certification || certification->reason)
        return json_null();
    const Request *request = &certification->request;
    const Goal *goal = &request->goal;
    json_t *intervals = json_array();
    for (int task = 0; task < request->tasks.count; task++) {
        const Verdict *interval = &certification->intervals[task];
        json_array_append_new(intervals, json_pack("{ss ss sf sf sf}", "task", request->tasks.items[task].name,
                                                   "method", INTERVAL_NAMES[goal->method], "estimate",
                                                   interval->estimate, "low", interval->low, "high", interval->high));
    }
    return json_pack("{ss sf sf si si ss sf so}", "metric",
                     goal->task == NO_TASK ? request_metric_name(request) : "width", "bound",
                     certification->verdict.bound, "alpha", goal->alpha, "subjects",
                     request->calibration->subject_count, "calibrating_subjects", certification->calibrating, "rule",
                     RULE_NAMES[goal->rule], "shift", goal->shift, "intervals", intervals);
}

static json_t *describe_steps(const int *steps, int count) {
    json_t *list = json_array();
    for (int i = 0; i < count; i++)
        json_array_append_new(list, json_integer(steps[i]));
    return list;
}

static json_t *describe_rounds(const Certification *certification) {
    json_t *rounds = json_array();
    for (int round = 0, before = 0; round < certification->round_count; round++) {
        const RoundReport *report = &certification->rounds[round];
        json_array_append_new(
            rounds,
            json_pack("{so sf so so ss so sf}", "steps",
                      describe_steps(certification->schedule.steps + before, report->acquired - before), "fraction",
                      (double)report->acquired / report->total, "estimate", number_if(true, report->estimate), "bound",
                      number_if(true, report->bound), "decision", DECISION_NAMES[report->decision], "next_steps",
                      describe_steps(report->steps, round_next_count(report)), "seconds", report->seconds));
        before = report->acquired;
    }
    return rounds;
}

static json_t *describe_warnings(const Result *result, const Certification *certification) {
    json_t *warnings = json_array();
    for (int i = 0; i < result->warnings.count; i++)
        json_array_append_new(warnings, json_string(result->warnings.texts[i]));
    if (certification && certification->unused)
        json_array_append_new(warnings, json_sprintf("%zu readouts came after the certified round, and were not used",
                                                     certification->unused));
    return warnings;
}

static json_t *found_axis(const Scan *scan) {
    return scan && scan_is_ct(scan) && scan_ct(scan)->lacks_centre ? json_real(scan_ct(scan)->geometry.centre) : NULL;
}

json_t *report_describe(const Result *result, const Certification *certification, double started) {
    const Volume *grid = &result->direct;
    return json_pack("{ss ss? ss* s[ii] si so* ss ss? so sf si ss so so so so so ss? so so*}", "version",
                     CONRECON_VERSION, "modality", MODALITY_NAMES[grid->modality], "problem", result->problem, "matrix",
                     grid->columns, grid->rows, "slices", grid->slices, "axis_column", found_axis(result->scan),
                     "method", METHOD_NAMES[result->settings.method], "fallback", result->settings.fallback, "sampler",
                     describe_sampler(&result->settings), "seconds", omp_get_wtime() - started, "threads",
                     omp_get_max_threads(), "cpu_path", CPU_PATH_NAMES[cpu_path()], "residual",
                     number_if(true, result->residual), "noise_level",
                     number_if(result->noise_level > 0, result->noise_level), "residual_over_noise",
                     number_if(result->noise_level > 0, result->residual_over_noise), "warnings",
                     describe_warnings(result, certification), "certificate", describe_certificate(certification),
                     "reason", certification ? certification->reason : "no calibration was given", "in_distribution_p",
                     number_if(true, certification ? certification->p_value : NAN), "rounds",
                     certification && certification->round_count ? describe_rounds(certification) : NULL);
}
