#include "plugin/journal.h"

#include <errno.h>
#include <glob.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

typedef struct {
    char text[17];
} Key;

static Key key_of(uint64_t fingerprint) {
    Key key;
    snprintf(key.text, sizeof key.text, "%016" PRIx64, fingerprint);
    return key;
}

static bool append_line(Journal *journal, const char *line, Error *error) {
    return (line && fprintf(journal->file, "%s\n", line) > 0 && fflush(journal->file) == 0) ||
           FAIL(error, "cannot save the progress: %s", strerror(errno));
}

/* Returns the length of what is sound: a run that was killed may have left half a line. */
static off_t read_lines(Journal *journal, const char *setup) {
    char *line = NULL;
    size_t capacity = 0;
    off_t sound = 0;
    for (ssize_t length; (length = getline(&line, &capacity, journal->file)) > 0 && line[length - 1] == '\n';
         sound += length) {
        line[length - 1] = 0;
        json_t *entry = sound ? json_loads(line, 0, NULL) : NULL;
        if (sound ? json_object_update_new(journal->finished, entry) : strcmp(line, setup) != 0)
            break;
    }
    free(line);
    return sound;
}

/* globfree is due. */
static glob_t find_shards(const char *path) {
    SCRATCH(scratch);
    glob_t found = {0};
    char *pattern = NEW(&scratch, char, 2 * strlen(path) + sizeof "-[0-9]*"), *next = pattern;
    for (; pattern && *path; path++) {
        *next = '\\';
        next += strchr("*?[\\", *path) != NULL;
        *next++ = *path;
    }
    if (pattern) {
        memcpy(next, "-[0-9]*", sizeof "-[0-9]*");
        glob(pattern, 0, NULL, &found);
    }
    return found;
}

static void read_shards(Journal *journal, const char *path, const char *setup) {
    glob_t shards = find_shards(path);
    for (size_t i = 0; i < shards.gl_pathc; i++) {
        Journal other = {fopen(shards.gl_pathv[i], "re"), journal->finished};
        if (other.file) {
            read_lines(&other, setup);
            fclose(other.file);
        }
    }
    globfree(&shards);
}

void journal_remove(const char *path) {
    glob_t shards = find_shards(path);
    for (size_t i = 0; i < shards.gl_pathc; i++)
        unlink(shards.gl_pathv[i]);
    globfree(&shards);
    unlink(path);
}

bool journal_open(Journal *journal, const char *common, Shard shard, const Calibration *calibration, Error *error) {
    SCRATCH(scratch);
    const char *path = shard.count ? arena_print(&scratch, "%s-%d-of-%d", common, shard.index, shard.count) : common;
    if (!path)
        return OUT_OF_MEMORY(error);
    *journal = (Journal){fopen(path, "a+e"), json_object()};
    if (!journal->file)
        return FAIL(error, "cannot write %s: %s", path, strerror(errno));
    if (flock(fileno(journal->file), LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK)
        return FAIL(error, "another calibration is writing %s", path);
    json_t *setup = calibration_setup_to_json(calibration);
    char *text = json_dumps(setup, CALIBRATION_JSON_FLAGS);
    off_t sound = text ? read_lines(journal, text) : 0;
    bool open = (fseek(journal->file, sound, SEEK_SET) == 0 && ftruncate(fileno(journal->file), sound) == 0) ||
                FAIL(error, "cannot write %s: %s", path, strerror(errno));
    open = open && (sound || append_line(journal, text, error));
    if (text)
        read_shards(journal, common, text);
    free(text);
    json_decref(setup);
    return open;
}

void journal_close(Journal *journal) {
    if (journal->file)
        fclose(journal->file);
    json_decref(journal->finished);
}

json_t *journal_find(const Journal *journal, uint64_t fingerprint) {
    return json_object_get(journal->finished, key_of(fingerprint).text);
}

bool journal_add(Journal *journal, uint64_t fingerprint, json_t *record, Error *error) {
    json_t *entry = json_pack("{so}", key_of(fingerprint).text, record);
    char *text = json_dumps(entry, CALIBRATION_JSON_FLAGS);
    bool added = append_line(journal, text, error) &&
                 (json_object_update(journal->finished, entry) == 0 || OUT_OF_MEMORY(error));
    free(text);
    json_decref(entry);
    return added;
}
