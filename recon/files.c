#include "recon/files.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool file_size(const char *path, size_t *size, Error *error) {
    struct stat status;
    if (stat(path, &status) || access(path, R_OK))
        return FAIL(error, "%s", strerror(errno));
    if (!S_ISREG(status.st_mode))
        return FAIL(error, S_ISDIR(status.st_mode) ? "it is a folder, not a file" : "it is not a regular file");
    *size = (size_t)status.st_size;
    return *size > 0 || FAIL(error, "the file is empty");
}

void *file_read(Arena *arena, const char *path, size_t limit, size_t *size, Error *error) {
    if (!file_size(path, size, error))
        return NULL;
    if (*size > limit) {
        error_set(error, "the file is larger than the limit of %zu MiB", limit >> 20);
        return NULL;
    }
    void *bytes = arena_allocate(arena, *size, 1);
    FILE *file = bytes ? fopen(path, "rbe") : NULL;
    if (!file || fread(bytes, 1, *size, file) != *size) {
        error_set(error, "cannot read it: %s", strerror(errno));
        bytes = NULL;
    }
    if (file)
        fclose(file);
    return bytes;
}
