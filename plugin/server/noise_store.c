#include "plugin/server/noise_store.h"

#include <string.h>

enum { MOST_BYTES = 128 << 20 };

/* The newest of that name, or -1. */
static int find(const NoiseStore *store, const char *id) {
    for (int age = 1; *id && age <= NOISE_SCANS; age++) {
        int index = (store->next + NOISE_SCANS - age) % NOISE_SCANS;
        if (store->scans[index].noise.count && strcmp(store->scans[index].header.measurement_id, id) == 0)
            return index;
    }
    return -1;
}

void noise_store_keep(NoiseStore *store, const Scan *scan) {
    const Header *header = &scan->header;
    if (!scan->noise.count || scan->noise.is_borrowed || !*header->measurement_id || scan->noise.bytes > MOST_BYTES)
        return;
    pthread_mutex_lock(&store->lock);
    __typeof__(store->scans[0]) *kept = &store->scans[store->next];
    store->next = (store->next + 1) % NOISE_SCANS;
    arena_free(&kept->arena);
    const char **names = NEW(&kept->arena, const char *, header->coil_count);
    for (int coil = 0; names && coil < header->coil_count; coil++)
        names[coil] = arena_print(&kept->arena, "%s", header->coil_names[coil]);
    kept->header = (Header){.measurement_id = arena_print(&kept->arena, "%s", header->measurement_id),
                            .coil_names = names,
                            header->coil_count};
    if (kept->arena.failed || !noise_borrow(&kept->noise, &kept->header, &scan->noise, header, &kept->arena))
        kept->noise = (Noise){0};
    pthread_mutex_unlock(&store->lock);
}

bool noise_store_lend(NoiseStore *store, Scan *scan) {
    pthread_mutex_lock(&store->lock);
    int index = find(store, scan->header.noise_id);
    bool done = index < 0 || noise_borrow(&scan->noise, &scan->header, &store->scans[index].noise,
                                          &store->scans[index].header, &scan->arena);
    pthread_mutex_unlock(&store->lock);
    return done;
}

void noise_store_close(NoiseStore *store) {
    for (int i = 0; i < NOISE_SCANS; i++)
        arena_free(&store->scans[i].arena);
}
