#include "plugin/stacks.h"

#include <math.h>
#include <string.h>

#include "plugin/placement.h"
#include "recon/vectors.h"

static const double TICK_MS = 2.5; /* of ISMRMRD's time stamps, as the converters and the peers have it */

int stack_end(const Scan *scan, int first) {
    const ISMRMRD_EncodingCounters *own = &scan->slices[first].first.idx;
    int end = first + 1;
    while (end < scan->slice_count && scan->slices[end].first.idx.contrast == own->contrast &&
           scan->slices[end].first.idx.set == own->set)
        end++;
    return end;
}

Series stack_series(const Scan *scan, const Slice *slice, Series series, Arena *arena) {
    const ISMRMRD_EncodingCounters *idx = &slice->first.idx;
    int contrast = idx->contrast - scan->contrasts.low, set = idx->set - scan->sets.low;
    const double *echoes = scan->header.echo_ms;
    series.number += 10 * contrast + 1000 * set;
    series.is_3d = scan_planes(scan) > 1;
    series.echo = scan->contrasts.low < scan->contrasts.high ? contrast + 1 : 0;
    series.echo_ms = echoes[idx->contrast < MAX_CONTRASTS && echoes[idx->contrast] &&
                                    echoes[MIN(scan->contrasts.high, MAX_CONTRASTS - 1)]
                                ? idx->contrast
                                : contrast];
    if (series.echo)
        series.description = arena_print(arena, "%s, contrast %d", series.description, series.echo);
    if (scan->sets.low < scan->sets.high)
        series.description = arena_print(arena, "%s, set %d", series.description, set + 1);
    return series;
}

Series stack_whole_series(const Scan *scan, const Slice *slice, Series series, Arena *arena) {
    Series added = stack_series(scan, slice, (Series){.description = ""}, arena);
    int length = (int)strlen(series.description) - (added.description ? (int)strlen(added.description) : 0);
    series.number -= added.number;
    series.description = arena_print(arena, "%.*s", length, series.description);
    return series;
}

const Moment *stack_moments(const Scan *scan, int first, int end, Arena *arena) {
    int planes = scan_planes(scan), frames = 0, count = (end - first) * planes;
    Moment *moments = NEW(arena, Moment, count);
    for (int i = 0; moments && i < count; i++) {
        const Slice *slice = &scan->slices[first + i / planes];
        frames += i % planes == 0 && (!i || !placement_same_frame(slice, slice - 1));
        moments[i] = (Moment){
            frames, 0,
            scan->repetitions.low < scan->repetitions.high ? slice->first.idx.repetition - scan->repetitions.low + 1
                                                           : 0,
            scan->phases.low < scan->phases.high ? TICK_MS * slice->first.physiology_time_stamp[0] : NAN,
            slice->first.acquisition_time_stamp ? TICK_MS / 1000 * slice->first.acquisition_time_stamp : NAN};
    }
    for (int i = 0; moments && i < count; i++)
        moments[i].frames = frames;
    return moments;
}

int stack_image_index(const Scan *scan, const Slice *slice, int plane) {
    const Encoding *encoding = &scan->header.encoding;
    const ISMRMRD_EncodingCounters *idx = &slice->first.idx;
    uint64_t frame = (uint64_t)(idx->repetition - scan->repetitions.low) *
                         MAX(encoding->phases, scan->phases.high - scan->phases.low + 1) +
                     idx->phase - scan->phases.low;
    return (int)(((frame * MAX(encoding->stated_slices, 1) + slice->number) * encoding->planes + plane) % UINT16_MAX +
                 1);
}
