#include "plugin/tally.h"

#include <omp.h>

/* Slices that the header promises. The rows of a parallel beam come together, and count as one. */
static size_t stated_slices(const Scan *scan) {
    return (size_t)scan->header.encoding.stated_slices * scan->header.encoding.frames;
}

static bool count_readout(Tally *tally, const Scan *scan, const Readout *readout) {
    const Encoding *encoding = &scan->header.encoding;
    const Schedule *schedule = tally->schedule;
    bool counts = readout->imaging || (readout->calibration && !scan_is_ct(scan) && !encoding->separate_calibration);
    int rank = counts ? rounds_rank(scan, schedule, readout) : -1, round = 0,
        due = encoding->averages * rounds_partitions(scan);
    size_t slice = scan->newest / (scan_is_ct(scan) && !scan_ct(scan)->is_cone ? scan->channels : 1);
    if (rank < 0 || slice >= stated_slices(scan) || stated_slices(scan) > MAX_IMAGES)
        return true;
    if (!tally->repeats && !(tally->repeats = NEW(&tally->arena, int *, stated_slices(scan))))
        return false;
    int **repeats = &tally->repeats[slice];
    if (!*repeats && !(*repeats = NEW(&tally->arena, int, schedule->count)))
        return false;
    while (rank >= schedule->ends[round])
        round++;
    if ((*repeats)[rank] < due)
        tally->filled[round] += ++(*repeats)[rank] == due;
    return true;
}

/* Without a slice count in the header no round is ever whole: a stop might come before some slice had begun. */
static bool is_filled(const Tally *tally, const Scan *scan, int round) {
    const int *ends = tally->schedule->ends;
    size_t size = ends[round] - (round ? ends[round - 1] : 0);
    return stated_slices(scan) && tally->filled[round] == size * stated_slices(scan);
}

bool tally_add(Tally *tally, const Scan *scan, const Readout *added, uint64_t flags) {
    if (!tally->flagged && added && !count_readout(tally, scan, added))
        return false;
    bool marked = tally->flagged && flags & ROUND_END_FLAG && scan->slice_count;
    for (; tally->whole <= tally->schedule->rounds && (marked || is_filled(tally, scan, tally->whole)); marked = false)
        tally->arrived[tally->whole++] = omp_get_wtime();
    return true;
}
