/* Reading a whole file. */
#pragma once

#include "recon/arena.h"
#include "recon/error.h"

/* The size of a regular file that can be read. */
bool file_size(const char *path, size_t *size, Error *error);

void *file_read(Arena *arena, const char *path, size_t limit, size_t *size, Error *error);
