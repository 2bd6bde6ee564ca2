/* Does each scan of a batch in a process of its own, so that a file which crashes a reader costs only itself, and all
 * its memory comes back. The caller must not have started OpenMP's threads, which a fork loses. */
#pragma once

#include "plugin/batch/inventory.h"

typedef struct {
    int cores;
    size_t memory;
    int (*run)(void *context, const Item *item, int threads); /* in the child: gives its exit status */
    void *context;
    int failed; /* a result */
} Workers;

/* Shows the progress, and records each failure with its cause. False only if the batch cannot go on. */
bool workers_run(Workers *self, const Item *const *items, int count, Error *error);
