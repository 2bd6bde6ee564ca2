/* Output that appears whole or not at all: it is written in a hidden folder, then renamed into place. */
#pragma once

#include "recon/arena.h"
#include "recon/error.h"

typedef struct {
    Arena arena;
    const char *folder, *hidden;
    int lock; /* on the hidden folder, for as long as it is in use */
} Staging;

/* "" when memory runs out, which nothing can open. */
const char *path_join(Arena *arena, const char *folder, const char *name);

/* Makes the folder and its parents, and checks that it can be written and holds none of `names`. Removes
 * the hidden folders of runs that were killed. */
bool staging_check(const char *folder, const char *const *names, bool overwrite, Error *error);

bool staging_open(Staging *staging, const char *folder, Error *error);

/* Where to write an entry. Lives until staging_close. */
const char *staging_path(Staging *staging, const char *name);

/* Moves those of `names` that were written into the folder, in that order. With `overwrite`, all old ones go.
 * `durable` waits for the disk, so that they also survive a power cut. */
bool staging_commit(Staging *staging, const char *const *names, bool overwrite, bool durable, Error *error);

/* Removes whatever was not committed. */
void staging_close(Staging *staging);

/* One file, by the same steps. Without a `write`, only checks that it could be done. */
bool staging_write_file(const char *path, bool overwrite, bool (*write)(const char *path, void *context, Error *error),
                        void *context, Error *error);

/* Replaces a file. A NULL text is memory that ran out. */
bool staging_write_text(const char *path, const char *text, Error *error);
