/* Memory for a scan's samples. Getting fresh pages from the system takes longer than all else in receiving a scan, so
 * large scans use blocks of one size, which a server can keep for the next. */
#pragma once

#include <pthread.h>

#include "recon/arena.h"

/* Zero it first. */
typedef struct {
    Arena arena; /* the first readouts, and very long ones */
    struct SampleBlock *blocks;
    char *spare;
    size_t spare_bytes, used;
    pthread_t helper; /* gets the newest block's pages ahead of the writer */
    bool is_helped;
} SampleStore;

/* Aligned, with slack after it as from an arena, but not zeroed. NULL when memory runs out. */
float *sample_store_take(SampleStore *store, size_t floats);
void sample_store_close(SampleStore *store);

/* How many bytes of closed stores the process keeps; 0 at first. */
void sample_store_keep(size_t bytes);
