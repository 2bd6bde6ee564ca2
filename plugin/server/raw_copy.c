#include "plugin/server/raw_copy.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "plugin/input/mrd_stream.h"
#include "plugin/staging.h"

static const char FOLDER[] = "unfinished", GROWING[] = ".part";

static const char *with_suffix(RawCopy *copy, const char *suffix) {
    const char *path = arena_print(&copy->arena, "%s%s", copy->path, suffix);
    return path ? path : "";
}

/* The lock tells another server on the same folder that the copy is alive. */
static bool open_locked(RawCopy *copy, const char *output, const char *name, int flags) {
    copy->path = path_join(&copy->arena, path_join(&copy->arena, output, FOLDER), name);
    copy->file = open(with_suffix(copy, GROWING), flags | O_RDWR | O_CLOEXEC, 0666);
    if (copy->file >= 0 && (flock(copy->file, LOCK_EX | LOCK_NB) == 0 || flags & O_CREAT))
        return true;
    if (copy->file >= 0)
        close(copy->file);
    arena_free(&copy->arena);
    *copy = (RawCopy){0};
    return false;
}

void raw_copy_open(RawCopy *copy, const char *output, const char *name, size_t limit) {
    mkdir(path_join(&copy->arena, output, FOLDER), 0777);
    copy->limit = limit;
    open_locked(copy, output, name, O_CREAT | O_EXCL);
}

static void note_message(RawCopy *copy, const Message *message) {
    copy->size += sizeof message->id + message->head_size + message->size;
    copy->has_readouts |= message->id == MESSAGE_ACQUISITION;
}

void raw_copy_add(RawCopy *copy, const Message *message) {
    if (!copy->path || copy->is_cut)
        return;
    struct iovec parts[] = {{(void *)&message->id, sizeof message->id},
                            {(void *)&message->head, message->head_size},
                            {message->body, message->size}};
    size_t size = sizeof message->id + message->head_size + message->size;
    copy->is_cut = copy->size + size > copy->limit || writev(copy->file, parts, COUNT(parts)) != (ssize_t)size;
    if (!copy->is_cut && message->id != MESSAGE_CLOSE) /* the ending writes that again */
        note_message(copy, message);
}

/* After its last whole message, so that the copy is a sound stream. */
static bool write_ending(RawCopy *copy, bool cut_off) {
    uint32_t length = strlen(CUT_OFF_NOTE);
    struct iovec parts[] = {
        {&(uint16_t){MESSAGE_TEXT}, 2}, {&length, 4}, {CUT_OFF_NOTE, length}, {&(uint16_t){MESSAGE_CLOSE}, 2}};
    return ftruncate(copy->file, (off_t)copy->size) == 0 &&
           pwritev(copy->file, parts + (cut_off ? 0 : 3), cut_off ? 4 : 1, (off_t)copy->size) ==
               (cut_off ? 8 + length : 2) &&
           fsync(copy->file) == 0;
}

/* On a full disk it stays as it is, for raw_copy_recover. */
bool raw_copy_close(RawCopy *copy, const char *cause, bool cut_off) {
    if (!copy->path)
        return false;
    bool wanted = cause && copy->has_readouts;
    bool kept = wanted && write_ending(copy, cut_off || copy->is_cut) &&
                rename(with_suffix(copy, GROWING), with_suffix(copy, ".mrd")) == 0;
    FILE *note = kept ? fopen(with_suffix(copy, ".txt"), "we") : NULL;
    if (note) {
        fprintf(note, "%s\n", cause);
        fclose(note);
    }
    if (!wanted)
        unlink(with_suffix(copy, GROWING));
    close(copy->file);
    arena_free(&copy->arena);
    *copy = (RawCopy){0};
    return kept;
}

static bool recover(const char *output, const char *name) {
    RawCopy copy = {0};
    if (!open_locked(&copy, output, name, 0))
        return false;
    Channel channel;
    Message message = {0};
    Error end;
    bool closed = false;
    channel_open(&channel, copy.file, 0);
    while (message_read(&channel, &message, &end) && !(closed = message.id == MESSAGE_CLOSE))
        note_message(&copy, &message);
    message_close(&message);
    bool written = access(path_join(&copy.arena, output, name), F_OK) == 0;
    return raw_copy_close(&copy, written ? NULL : "the server stopped before the scan was written", !closed);
}

int raw_copy_recover(const char *output) {
    SCRATCH(scratch);
    DIR *entries = opendir(path_join(&scratch, output, FOLDER));
    int kept = 0;
    for (struct dirent *entry; entries && (entry = readdir(entries));) {
        const char *dot = strrchr(entry->d_name, '.');
        const char *name = dot && strcmp(dot, GROWING) == 0
                               ? arena_print(&scratch, "%.*s", (int)(dot - entry->d_name), entry->d_name)
                               : NULL;
        kept += name && recover(output, name);
    }
    if (entries)
        closedir(entries);
    return kept;
}
