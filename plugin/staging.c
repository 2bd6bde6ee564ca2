#include "plugin/staging.h"

#include <errno.h>
#include <ftw.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *join(Arena *arena, const char *folder, const char *name) {
    const char *path = arena_print(arena, "%s/%s", folder, name);
    return path ? path : ""; /* which nothing can open */
}

static bool exists(const char *path) {
    struct stat status;
    return lstat(path, &status) == 0;
}

static bool check_absent(const char *folder, const char *const *names, Error *error) {
    SCRATCH(scratch);
    for (; *names; names++)
        if (exists(join(&scratch, folder, *names)))
            return FAIL(error, "%s/%s already exists; choose another output, or add --overwrite", folder, *names);
    return true;
}

bool staging_check(const char *folder, const char *const *names, bool overwrite, Error *error) {
    Staging trial;
    bool writable = staging_open(&trial, folder, error);
    staging_close(&trial);
    return writable && (overwrite || check_absent(folder, names, error));
}

bool staging_open(Staging *staging, const char *folder, Error *error) {
    *staging = (Staging){.folder = folder};
    char *path = arena_print(&staging->arena, "%s/.conrecon-XXXXXX", folder);
    if (!path)
        return OUT_OF_MEMORY(error);
    bool made = true;
    for (char *slash = strchr(path + 1, '/'); made && slash; slash = strchr(slash + 1, '/')) {
        *slash = 0;
        made = exists(path) || mkdir(path, 0777) == 0 || errno == EEXIST;
        *slash = '/';
    }
    staging->hidden = made ? mkdtemp(path) : NULL;
    return staging->hidden || FAIL(error, "cannot write to the output folder %s: %s", folder, strerror(errno));
}

const char *staging_path(Staging *staging, const char *name) { return join(&staging->arena, staging->hidden, name); }

static bool move(Staging *staging, const char *from, const char *to, const char *name) {
    const char *source = join(&staging->arena, from, name);
    return !exists(source) || rename(source, join(&staging->arena, to, name)) == 0;
}

bool staging_commit(Staging *staging, const char *const *names, bool overwrite, Error *error) {
    if (!overwrite && !check_absent(staging->folder, names, error))
        return false;
    const char *old = staging_path(staging, ".replaced");
    bool fine = !staging->arena.failed && mkdir(old, 0700) == 0;
    int moved = 0;
    for (int i = 0; fine && overwrite && names[i]; i++)
        fine = move(staging, staging->folder, old, names[i]);
    /* A series folder cannot be renamed onto another run's, so of two runs at once only one gets past the first. */
    while (fine && names[moved] && (fine = move(staging, staging->hidden, staging->folder, names[moved])))
        moved++;
    if (fine)
        return true;
    error_set(error, "cannot move the output into %s: %s", staging->folder, strerror(errno));
    while (moved--)
        move(staging, staging->folder, staging->hidden, names[moved]);
    for (; *names; names++)
        move(staging, old, staging->folder, *names);
    return false;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    remove(path);
    return 0;
}

void staging_close(Staging *staging) {
    if (staging->hidden)
        nftw(staging->hidden, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    arena_free(&staging->arena);
}

bool staging_write_file(const char *path, bool overwrite, bool (*write)(const char *path, void *context, Error *error),
                        void *context, Error *error) {
    SCRATCH(scratch);
    char *folder = arena_print(&scratch, "%s", path), *name = arena_print(&scratch, "%s", path);
    struct stat status;
    if (scratch.failed)
        return OUT_OF_MEMORY(error);
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode)) /* --overwrite must not remove a folder or a device */
        return FAIL(error, "%s exists and is not a regular file", path);
    const char *names[] = {basename(name), NULL};
    Staging staging;
    bool written = staging_open(&staging, dirname(folder), error) &&
                   (overwrite || check_absent(staging.folder, names, error)) &&
                   (!write || (write(staging_path(&staging, names[0]), context, error) &&
                               staging_commit(&staging, names, overwrite, error)));
    staging_close(&staging);
    return written;
}
