/* The subjects that a calibration has finished so far: a line of JSON each, after one that says how they were made. */
#pragma once

#include <stdint.h>
#include <stdio.h>

#include "calibration/file.h"
#include "plugin/shard.h"

typedef struct {
    FILE *file;
    json_t *finished; /* records by the fingerprint of their scan */
} Journal;

/* Keeps what an earlier run with the same setup wrote, and starts afresh otherwise. journal_close is due either way.
 * A shard writes a file of its own beside `common`, and a run reads those of all shards. */
bool journal_open(Journal *journal, const char *common, Shard shard, const Calibration *calibration, Error *error);
void journal_close(Journal *journal);

/* With those of its shards. */
void journal_remove(const char *path);

/* Borrowed, or NULL. */
json_t *journal_find(const Journal *journal, uint64_t fingerprint);

/* Takes over the record. Not thread-safe. */
bool journal_add(Journal *journal, uint64_t fingerprint, json_t *record, Error *error);
