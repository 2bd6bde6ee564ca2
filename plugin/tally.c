#include "plugin/tally.h"

#include <omp.h>

static bool count_readout(Tally *tally, const Scan *scan, const Readout *readout) {
    const Header *header = &scan->header;
    const Schedule *schedule = tally->schedule;
    int rank = readout->imaging || !header->separate_calibration ? rounds_rank(scan, schedule, readout) : -1, round = 0;
    if (rank < 0 || scan->newest >= header->stated_slices)
        return true;
    if (!tally->repeats && !(tally->repeats = NEW(&tally->arena, uint16_t *, header->stated_slices)))
        return false;
    uint16_t **repeats = &tally->repeats[scan->newest];
    if (!*repeats && !(*repeats = NEW(&tally->arena, uint16_t, schedule->count)))
        return false;
    while (rank >= schedule->ends[round])
        round++;
    if ((*repeats)[rank] < header->averages)
        tally->filled[round] += ++(*repeats)[rank] == header->averages;
    return true;
}

/* Without a slice count in the header no round is ever whole: a stop might come before some slice had begun. */
static bool is_filled(const Tally *tally, const Scan *scan, int round) {
    const int *ends = tally->schedule->ends;
    size_t size = ends[round] - (round ? ends[round - 1] : 0);
    return scan->header.stated_slices && tally->filled[round] == size * scan->header.stated_slices;
}

bool tally_add(Tally *tally, const Scan *scan, const Readout *added, uint64_t flags) {
    if (!tally->flagged && added && !count_readout(tally, scan, added))
        return false;
    bool marked = tally->flagged && flags & ROUND_END_FLAG && scan->slice_count;
    for (; tally->whole <= tally->schedule->rounds && (marked || is_filled(tally, scan, tally->whole)); marked = false)
        tally->arrived[tally->whole++] = omp_get_wtime();
    return true;
}
