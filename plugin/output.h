/* What a finished scan gives: its series, its report and its rounds, described but not yet written or sent. */
#pragma once

#include "plugin/certification.h"

/* The last digit of a series' number. */
enum {
    SERIES_OF_DIRECT = 1,
    SERIES_OF_METHOD,
    SERIES_OF_SPREAD,
    SERIES_OF_PHASE,
    SERIES_OF_COMPONENT,
    SERIES_OF_ANY = SERIES_OF_PHASE + MAX_COMPONENTS
};

#define REPORT_JSON_FLAGS (JSON_INDENT(2) | JSON_REAL_PRECISION(9))

typedef struct {
    Arena arena;
    const Scan *scan;            /* NULL for restored images */
    Study study;                 /* with valid UIDs */
    Series whole[SERIES_OF_ANY]; /* over all the scan's planes; `volume` is NULL where there is none */
    Series *series;              /* those, stack by stack */
    int series_count;
    json_t *report;
    double started; /* the omp_get_wtime() from which the report counts its seconds */
    Goal goal;
    const RoundReport *rounds;
    int round_count;
} Output;

/* Fills a zeroed output, which points into its arguments. `certification` is NULL where no calibration was given.
 * output_close is due even after a failure. */
bool output_describe(Output *output, const Result *result, const Certification *certification, double started,
                     Error *error);
void output_close(Output *output);

/* For an output whose `whole` and report came from elsewhere: sets the study and the series. Images that were
 * restored have no scan. */
bool output_complete(Output *output, const Study *study, const Scan *scan, Error *error);

/* The certificate, or the reason for none, as a sentence. */
const char *output_verdict(const Output *output, Arena *arena);

/* Series 1, without its window. */
Series output_direct_series(const Result *result, bool by_grappa, Arena *arena);

/* One that suits these pixels. False when memory runs out. */
bool output_choose_window(Series *series, const float *pixels, size_t count);
