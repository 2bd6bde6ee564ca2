#include "plugin/staging.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

static const char HIDDEN[] = ".conrecon-", REPLACED[] = ".replaced";

const char *path_join(Arena *arena, const char *folder, const char *name) {
    const char *path = arena_print(arena, "%s/%s", folder, name);
    return path ? path : "";
}

static bool exists(const char *path) {
    struct stat status;
    return lstat(path, &status) == 0;
}

static bool check_absent(const char *folder, const char *const *names, Error *error) {
    SCRATCH(scratch);
    for (; *names; names++)
        if (exists(path_join(&scratch, folder, *names)))
            return FAIL(error, "%s/%s already exists; choose another output, or add --overwrite", folder, *names);
    return true;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    remove(path);
    return 0;
}

static void remove_tree(const char *path) { nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS); }

static int sync_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    int file = open(path, O_RDONLY | O_CLOEXEC), failed = file < 0 || (fsync(file) && errno != EINVAL);
    if (file >= 0)
        close(file);
    return failed;
}

/* The descriptor that holds the lock, or -1. */
static int lock_folder(const char *path, int how) {
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0 || flock(folder, how) == 0)
        return folder;
    close(folder);
    return -1;
}

static void unlock_folder(const int *lock) {
    if (*lock >= 0)
        close(*lock);
}

#define LOCKED __attribute__((cleanup(unlock_folder), unused)) int

/* A hidden folder is made and locked under a shared lock on its parent, so one that is unlocked now has no owner. It
 * stays if it holds old output that was being replaced. */
static void remove_abandoned(const char *folder) {
    SCRATCH(scratch);
    LOCKED parent = lock_folder(folder, LOCK_EX | LOCK_NB);
    DIR *entries = parent >= 0 ? opendir(folder) : NULL;
    for (const struct dirent *entry; entries && (entry = readdir(entries));) {
        if (strncmp(entry->d_name, HIDDEN, strlen(HIDDEN)) != 0)
            continue;
        const char *path = path_join(&scratch, folder, entry->d_name);
        LOCKED own = lock_folder(path, LOCK_EX | LOCK_NB);
        if (own >= 0 && (rmdir(path_join(&scratch, path, REPLACED)) == 0 || errno == ENOENT))
            remove_tree(path);
    }
    if (entries)
        closedir(entries);
}

bool staging_check(const char *folder, const char *const *names, bool overwrite, Error *error) {
    Staging trial;
    bool writable = staging_open(&trial, folder, error);
    staging_close(&trial);
    remove_abandoned(folder);
    return writable && (overwrite || check_absent(folder, names, error));
}

bool staging_open(Staging *staging, const char *folder, Error *error) {
    *staging = (Staging){.folder = folder, .lock = -1};
    char *path = arena_print(&staging->arena, "%s/%sXXXXXX", folder, HIDDEN);
    if (!path)
        return OUT_OF_MEMORY(error);
    bool made = true;
    for (char *slash = strchr(path + 1, '/'); made && slash; slash = strchr(slash + 1, '/')) {
        *slash = 0;
        made = exists(path) || mkdir(path, 0777) == 0 || errno == EEXIST;
        *slash = '/';
    }
    LOCKED parent = made ? lock_folder(folder, LOCK_SH) : -1;
    if (!(staging->hidden = made ? mkdtemp(path) : NULL))
        return FAIL(error, "cannot write to the output folder %s: %s", folder, strerror(errno));
    staging->lock = lock_folder(path, LOCK_EX | LOCK_NB);
    return true;
}

const char *staging_path(Staging *staging, const char *name) {
    return path_join(&staging->arena, staging->hidden, name);
}

static bool move(Staging *staging, const char *from, const char *to, const char *name) {
    const char *source = path_join(&staging->arena, from, name);
    return !exists(source) || rename(source, path_join(&staging->arena, to, name)) == 0;
}

bool staging_commit(Staging *staging, const char *const *names, bool overwrite, bool durable, Error *error) {
    if (durable && nftw(staging->hidden, sync_entry, 8, FTW_PHYS))
        return FAIL(error, "cannot write the output to the disk: %s", strerror(errno));
    if (!overwrite && !check_absent(staging->folder, names, error))
        return false;
    const char *old = staging_path(staging, REPLACED);
    bool fine = !staging->arena.failed && mkdir(old, 0700) == 0;
    int moved = 0;
    for (int i = 0; fine && overwrite && names[i]; i++)
        fine = move(staging, staging->folder, old, names[i]);
    /* A series folder cannot be renamed onto another run's, so of two runs at once only one gets past the first. */
    while (fine && names[moved] && (fine = move(staging, staging->hidden, staging->folder, names[moved])))
        moved++;
    if (fine && !(durable && sync_entry(staging->folder, NULL, 0, NULL)))
        return true;
    error_set(error, "cannot move the output into %s: %s", staging->folder, strerror(errno));
    while (moved--)
        move(staging, staging->folder, staging->hidden, names[moved]);
    for (; *names; names++)
        move(staging, old, staging->folder, *names);
    return false;
}

void staging_close(Staging *staging) {
    if (staging->hidden)
        remove_tree(staging->hidden);
    unlock_folder(&staging->lock);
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
                               staging_commit(&staging, names, overwrite, false, error)));
    staging_close(&staging);
    return written;
}

static bool write_text(const char *path, void *text, Error *error) {
    FILE *file = fopen(path, "we");
    bool written = file && fputs(text, file) >= 0;
    return (file && fclose(file) == 0 && written) ||
           FAIL(error, "cannot write %s: %s", strrchr(path, '/') + 1, strerror(errno));
}

bool staging_write_text(const char *path, const char *text, Error *error) {
    return text ? staging_write_file(path, true, write_text, (void *)text, error) : OUT_OF_MEMORY(error);
}
