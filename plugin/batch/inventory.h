/* The scans of a folder, and how far a batch has come with each. All of that is kept in the scans' own output folders,
 * so any number of machines can share the work and none has a list to keep in step. */
#pragma once

#include <jansson.h>

#include "recon/arena.h"
#include "recon/error.h"

enum { BATCH_FORMAT = 1 };

typedef enum { ITEM_PENDING, ITEM_DONE, ITEM_FAILED, ITEM_SKIPPED, ITEM_STATES } ItemState;

typedef struct {
    const char *path, *name; /* the name is the part below the folder */
    const char *output;
    const char *key; /* changes with the input and the settings */
    size_t bytes;
    bool is_scan; /* by its first bytes or its name */
} Item;

typedef struct {
    Arena arena;
    Item *items; /* in the order of their names */
    int count, capacity;
} Inventory;

/* `settings` is any text that changes when the output would. Free the arena even after a failure. */
bool inventory_take(Inventory *self, const char *folder, const char *output, const char *settings, Error *error);

/* The same for a file that the settings name. */
const char *inventory_stamp(const char *path, Arena *arena);

typedef struct {
    ItemState state;
    bool is_foreign; /* its folder holds output that no batch wrote */
    json_t *report;  /* if it is done; the caller's to free */
    Error cause;     /* if it failed or was skipped */
} ItemStatus;

ItemStatus item_status(const Item *item);

/* What a report holds as "batch". */
json_t *item_mark(const Item *item);

/* A NULL cause takes an earlier failure back. */
bool item_record_failure(const Item *item, const char *cause, Error *error);
