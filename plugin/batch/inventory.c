#include "plugin/batch/inventory.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <fts.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "dicom/projections.h"
#include "plugin/input/mrd_stream.h"
#include "plugin/staging.h"
#include "recon/files.h"

static const char FAILURE[] = "failure.txt";

typedef enum { KIND_OTHER, KIND_SCAN, KIND_DICOM } Kind;

/* A damaged scan is known by its name, so that it counts as a failure. */
static Kind kind_of(const FTSENT *entry) {
    char start[132] = {0};
    uint16_t first;
    int file = entry->fts_info == FTS_F ? open(entry->fts_path, O_RDONLY | O_CLOEXEC) : -1;
    bool read = file >= 0 && pread(file, start, sizeof start, 0) >= 0;
    if (file >= 0)
        close(file);
    memcpy(&first, start, sizeof first);
    if (memcmp(start + 128, "DICM", 4) == 0 || fnmatch("*.dcm", entry->fts_name, FNM_CASEFOLD) == 0)
        return KIND_DICOM;
    return (!read && entry->fts_info != FTS_DEFAULT) || memcmp(start, "\x89HDF", 4) == 0 ||
                   mrd_stream_starts_with(first) ||
                   fnmatch("*.@(h5|hdf|hdf5|mrd|nx|nxs)", entry->fts_name, FNM_CASEFOLD | FNM_EXTMATCH) == 0
               ? KIND_SCAN
               : KIND_OTHER;
}

static const char *digest(const char *before, const struct stat *status, Arena *arena) {
    SCRATCH(scratch);
    char uid[UID_SIZE];
    const char *text = arena_print(&scratch, "%s %lld %lld.%ld", before, (long long)status->st_size,
                                   (long long)status->st_mtim.tv_sec, status->st_mtim.tv_nsec);
    dicom_derive_uid(text ? text : "", uid);
    return arena_print(arena, "%s", uid + strlen("2.25."));
}

const char *inventory_stamp(const char *path, Arena *arena) {
    struct stat status;
    const char *stamp = path && stat(path, &status) == 0 ? digest("", &status, arena) : NULL;
    return stamp ? stamp : "";
}

typedef struct {
    Inventory *inventory;
    const char *output, *settings;
    size_t root_length;
} Walk;

/* The DICOM files of a folder are one scan: `fts_number` has its place in the list, from 1. */
static void add(const Walk *walk, FTSENT *entry) {
    Inventory *self = walk->inventory;
    Kind kind = kind_of(entry);
    FTSENT *owner = kind == KIND_DICOM ? entry->fts_parent : entry;
    if (!owner->fts_number) {
        Item *items = arena_grow(&self->arena, self->items, self->count, &self->capacity, sizeof(Item));
        const char *path = arena_print(&self->arena, "%.*s", (int)owner->fts_pathlen, entry->fts_path);
        if (!items || !path)
            return;
        const char *name = owner->fts_level ? path + walk->root_length + strspn(path + walk->root_length, "/") : ".";
        self->items = items;
        items[self->count] =
            (Item){path,
                   name,
                   arena_print(&self->arena, "%s/scans/%s", walk->output, name),
                   walk->settings,
                   0,
                   kind == KIND_SCAN || (kind == KIND_DICOM && !dicom_is_other_than_projection(entry->fts_path))};
        owner->fts_number = ++self->count;
    }
    Item *item = &self->items[owner->fts_number - 1];
    const struct stat *status = entry->fts_info == FTS_F ? entry->fts_statp : &(struct stat){0};
    item->bytes += status->st_size;
    item->key = digest(item->key ? item->key : "", status, &self->arena);
}

static int by_name(const FTSENT **a, const FTSENT **b) { return strverscmp((*a)->fts_name, (*b)->fts_name); }

bool inventory_take(Inventory *self, const char *folder, const char *output, const char *settings, Error *error) {
    struct stat source, target;
    if (stat(folder, &source) || !S_ISDIR(source.st_mode) || access(folder, R_OK | X_OK))
        return FAIL(error, "%s is not a folder that can be read", folder);
    if (!staging_check(output, (const char *[]){NULL}, true, error) || stat(output, &target))
        return false;
    if (source.st_dev == target.st_dev && source.st_ino == target.st_ino)
        return FAIL(error, "the output must not be the folder of scans itself");
    FTS *tree = fts_open((char *[]){(char *)folder, NULL}, FTS_LOGICAL | FTS_NOCHDIR, by_name);
    Walk walk = {self, output, settings, 0};
    for (FTSENT *entry; tree && !self->arena.failed && (entry = fts_read(tree));) {
        bool is_folder = entry->fts_info == FTS_D;
        walk.root_length = entry->fts_level
                               ? walk.root_length
                               : (size_t)entry->fts_pathlen - (entry->fts_path[entry->fts_pathlen - 1] == '/');
        if (entry->fts_level && (*entry->fts_name == '.' || (is_folder && entry->fts_statp->st_dev == target.st_dev &&
                                                             entry->fts_statp->st_ino == target.st_ino)))
            fts_set(tree, entry, FTS_SKIP);
        else if (!is_folder && entry->fts_info != FTS_DP && entry->fts_info != FTS_DC)
            add(&walk, entry);
    }
    return (tree && fts_close(tree) == 0 && !self->arena.failed) || OUT_OF_MEMORY(error);
}

json_t *item_mark(const Item *item) { return json_pack("{si ss}", "format", BATCH_FORMAT, "key", item->key); }

ItemStatus item_status(const Item *item) {
    SCRATCH(scratch);
    if (!item->is_scan)
        return (ItemStatus){ITEM_SKIPPED, .cause = {"it is not a raw scan", false}};
    json_t *report = json_load_file(path_join(&scratch, item->output, "report.json"), 0, NULL), *mark = item_mark(item);
    ItemStatus status = {json_equal(json_object_get(report, "batch"), mark) ? ITEM_DONE : ITEM_PENDING,
                         .is_foreign = report && !json_object_get(report, "batch")};
    json_decref(mark);
    if (status.state == ITEM_DONE) {
        status.report = report;
        return status;
    }
    json_decref(report);
    size_t size, length = strlen(item->key);
    const char *text = file_read(&scratch, path_join(&scratch, item->output, FAILURE), 1 << 16, &size, &status.cause);
    status.state = text && size > length && memcmp(text, item->key, length) == 0 ? ITEM_FAILED : ITEM_PENDING;
    error_set(&status.cause, "%.*s", status.state == ITEM_FAILED ? (int)(size - length - 1) : 0,
              status.state == ITEM_FAILED ? text + length + 1 : "");
    return status;
}

bool item_record_failure(const Item *item, const char *cause, Error *error) {
    SCRATCH(scratch);
    const char *path = path_join(&scratch, item->output, FAILURE);
    if (!cause)
        return unlink(path) == 0 || errno == ENOENT || errno == ENOTDIR ||
               FAIL(error, "cannot remove %s: %s", path, strerror(errno));
    return staging_write_text(path, arena_print(&scratch, "%s\n%s", item->key, cause), error);
}
