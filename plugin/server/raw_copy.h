/* A scan's messages on the disk as they come, so that it can be reconstructed later if it fails or is cut off. */
#pragma once

#include "plugin/wire/message.h"

/* Zero it first. One that was never opened ignores every call. */
typedef struct {
    Arena arena;
    const char *path; /* less its suffix */
    int file;
    size_t size, limit; /* of its whole messages */
    bool has_readouts, is_cut;
} RawCopy;

/* In the folder "unfinished" of the output. Trouble with the disk never fails the scan: the copy ends there. */
void raw_copy_open(RawCopy *copy, const char *output, const char *name, size_t limit);
void raw_copy_add(RawCopy *copy, const Message *message);

/* Without a `cause` the copy is removed. Otherwise it becomes NAME.mrd, beside NAME.txt; true if it did. */
bool raw_copy_close(RawCopy *copy, const char *cause, bool cut_off);

/* Closes the copies that a killed server left. Returns how many were kept. */
int raw_copy_recover(const char *output);
