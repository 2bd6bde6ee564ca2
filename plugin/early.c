#include "plugin/early.h"

#include <stdlib.h>
#include <string.h>

#include "recon/vectors.h"

enum { DIRECT_BATCH = 8 }; /* slices a thread */

/* What a slice's image rests on. All zeros is none. */
typedef struct {
    int own, with_loans;
} Version;

typedef struct {
    Version shown, kept;
    bool tried_direct, tried_whole;
    Method method;
    SliceSummary summary;
    float *pixels; /* a slice of each volume */
} Entry;

struct Early {
    SliceHooks hooks;
    void (*show)(void *context, const Result *result, int slice, bool by_grappa);
    void *context;
    Entry *entries; /* by Slice.id */
    int count;
    bool closed;
};

static Version version_of(const Scan *scan, const Slice *slice) {
    return (Version){1 + slice->arrived + scan->revision, slice->count};
}

static bool is_current(Version version, const Scan *scan, const Slice *slice) {
    return version.own == version_of(scan, slice).own && version.with_loans == slice->count;
}

static size_t slice_size(const Result *result) {
    return scan_planes(result->scan) * volume_slice_size(&result->direct);
}

static void transfer(const Result *result, int slice, float *kept, bool to_result) {
    const Volume *volumes[] = {&result->direct, &result->made.image, &result->made.spread};
    size_t size = slice_size(result);
    for (int i = 0; i < COUNT(volumes) && volumes[i]->values; i++, kept += size) {
        float *pixels = volumes[i]->values + slice * size;
        memcpy(to_result ? pixels : kept, to_result ? kept : pixels, size * sizeof *kept);
    }
}

static bool remembers(void *context, const Result *result, int index) {
    const Slice *slice = &result->scan->slices[index];
    const Entry *entry = &((Early *)context)->entries[slice->id];
    return is_current(entry->kept, result->scan, slice) && entry->method == result->settings.method &&
           !result->phase.values && !result->made.components->values; /* neither is kept */
}

static void recall(void *context, const Result *result, int index, SliceSummary *summary) {
    const Entry *entry = &((Early *)context)->entries[result->scan->slices[index].id];
    transfer(result, index, entry->pixels, true);
    *summary = entry->summary;
}

static void keep(void *context, const Result *result, int index, const SliceSummary *summary) {
    const Slice *slice = &result->scan->slices[index];
    Entry *entry = &((Early *)context)->entries[slice->id];
    size_t volumes = 1 + !!result->made.image.values + !!result->made.spread.values;
    free(entry->pixels);
    entry->pixels = result->scan->is_part ? malloc(volumes * slice_size(result) * sizeof(float)) : NULL;
    entry->kept = entry->pixels ? version_of(result->scan, slice) : (Version){0};
    entry->method = result->settings.method;
    entry->summary = *summary;
    if (entry->pixels)
        transfer(result, index, entry->pixels, false);
}

static bool is_due(const Early *early, const Scan *scan, const Slice *slice) {
    Version shown = early->entries[slice->id].shown;
    if (!early->closed)
        return slice->has_imaging && slice->ended && !shown.own;
    return slice->has_imaging &&
           (scan->is_snapshot ? !is_current(shown, scan, slice) : shown.own != version_of(scan, slice).own);
}

static void show_direct(void *context, const Result *result, int index, bool by_grappa) {
    Early *early = context;
    const Slice *slice = &result->scan->slices[index];
    if (!is_due(early, result->scan, slice))
        return;
    early->entries[slice->id].shown = version_of(result->scan, slice);
    early->show(early->context, result, index, by_grappa);
}

Early *early_create(void (*show)(void *context, const Result *result, int slice, bool by_grappa), void *context) {
    Early *early = malloc(sizeof *early);
    if (early)
        *early = (Early){{remembers, recall, show_direct, keep, early}, show, .context = context};
    return early;
}

void early_free(Early *early) {
    for (int i = 0; early && i < early->count; i++)
        free(early->entries[i].pixels);
    if (early)
        free(early->entries);
    free(early);
}

const SliceHooks *early_hooks(Early *early) { return &early->hooks; }

bool early_track(Early *early, const Scan *scan, bool closed) {
    early->closed = closed;
    if (scan->slice_count <= early->count)
        return true;
    int count = 2 * scan->slice_count;
    Entry *entries = realloc(early->entries, count * sizeof *entries);
    if (!entries)
        return false;
    memset(entries + early->count, 0, (count - early->count) * sizeof *entries);
    early->entries = entries;
    early->count = count;
    return true;
}

/* Where slices come one after another, those before the newest are probably whole, though no flag says so. */
static bool seems_whole(const Scan *scan, const Slice *slice) {
    return slice->has_imaging &&
           (slice->ended || (!scan->interleaved && slice->id != scan->newest && slice->count > 1));
}

Scan *early_next(Early *early, const Scan *scan, int threads, bool *direct_only) {
    SCRATCH(scratch);
    int most = early->closed ? scan->slice_count : DIRECT_BATCH * threads, count = 0;
    int *ids = NEW(&scratch, int, most);
    if (!ids)
        return NULL;
    for (int id = 0; id < scan->slice_count && count < most; id++)
        if (is_due(early, scan, &scan->slices[id]) && (early->closed || !early->entries[id].tried_direct))
            ids[count++] = id;
    /* Up to a slice a thread, the direct images come out on the way to the method's. */
    *direct_only |= count > threads;
    for (int i = 0; i < count; i++) {
        early->entries[ids[i]].tried_direct = true;
        early->entries[ids[i]].tried_whole |= !*direct_only;
    }
    for (int id = 0; id < scan->slice_count && count < threads && !*direct_only && !early->closed; id++)
        if (!early->entries[id].tried_whole && seems_whole(scan, &scan->slices[id])) {
            early->entries[id].tried_whole = true;
            ids[count++] = id;
        }
    return count && (*direct_only || !early->closed) ? scan_snapshot(scan, ids, count) : NULL;
}
