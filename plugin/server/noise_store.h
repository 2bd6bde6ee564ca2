/* The last few noise scans that the server has had, for the scans that name them as a dependency. */
#pragma once

#include <pthread.h>

#include "plugin/scan.h"

enum { NOISE_SCANS = 32 };

typedef struct {
    pthread_mutex_t lock;
    struct {
        Arena arena;
        Header header; /* its measurement ID and its coils */
        Noise noise;
    } scans[NOISE_SCANS];
    int next;
} NoiseStore;

/* Does nothing for a scan with no noise of its own, or no measurement ID. */
void noise_store_keep(NoiseStore *store, const Scan *scan);

/* For a scan that has no readouts yet. False when memory runs out. */
bool noise_store_lend(NoiseStore *store, Scan *scan);

void noise_store_close(NoiseStore *store);
