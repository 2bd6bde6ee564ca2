#include "plugin/server/outbox.h"

#include <dirent.h>
#include <errno.h>
#include <math.h>
#include <omp.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "plugin/folder.h"
#include "plugin/staging.h"
#include "recon/vectors.h"

static const double FIRST_PAUSE = 0.5, LONGEST_PAUSE = 15, REJECTED_PAUSE = 300, PARTING_SECONDS = 30;

typedef struct {
    struct dirent **entries;
    int count;
} Listing;

static Listing list(const char *folder) {
    Listing listing = {0};
    listing.count = scandir(folder, &listing.entries, NULL, versionsort);
    return listing;
}

static void free_listing(Listing *listing) {
    for (int i = 0; i < listing->count; i++)
        free(listing->entries[i]);
    free(listing->entries);
}

#define LISTING __attribute__((cleanup(free_listing))) Listing

StoreOutcome outbox_deliver(const char *folder, const Pacs *pacs, int *images, Error *error) {
    SCRATCH(scratch);
    const char **paths = NULL;
    int count = 0, capacity = 0;
    LISTING entries = list(folder);
    bool readable = entries.count >= 0;
    for (int i = 0; readable && i < entries.count; i++) {
        if (strncmp(entries.entries[i]->d_name, "series-", strlen("series-")) != 0)
            continue;
        const char *series = path_join(&scratch, folder, entries.entries[i]->d_name);
        LISTING files = list(series);
        readable = files.count >= 0;
        for (int k = 0; k < files.count; k++) {
            const char *name = files.entries[k]->d_name, *dot = strrchr(name, '.');
            if (dot && strcmp(dot, ".dcm") == 0 && !scratch.failed &&
                (paths = arena_grow(&scratch, paths, count, &capacity, sizeof *paths)))
                paths[count++] = path_join(&scratch, series, name);
        }
    }
    *images = count;
    if (!readable || !count || scratch.failed) {
        error_set(error, "there are no series to read");
        return STORE_REJECTED;
    }
    StoreOutcome outcome = dicom_store(pacs, paths, count, error);
    if (outcome == STORE_DONE)
        unlink(path_join(&scratch, folder, FOR_PACS_MARK));
    return outcome;
}

static bool is_marked(const char *parent, const char *name) {
    SCRATCH(scratch);
    return *name != '.' && access(path_join(&scratch, path_join(&scratch, parent, name), FOR_PACS_MARK), F_OK) == 0;
}

bool outbox_find(const char *parent, void (*found)(void *context, const char *name), void *context, Error *error) {
    LISTING entries = list(parent);
    for (int i = 0; i < entries.count; i++)
        if (is_marked(parent, entries.entries[i]->d_name))
            found(context, entries.entries[i]->d_name);
    return entries.count >= 0 || FAIL(error, "cannot read the folder %s: %s", parent, strerror(errno));
}

typedef struct Waiting {
    struct Waiting *next;
    double due;
    int rejections;
    char name[];
} Waiting;

struct Outbox {
    const char *parent;
    const Pacs *pacs;
    Log log;
    pthread_t thread;
    double pause, due; /* while the PACS is down */

    pthread_mutex_t lock;
    pthread_cond_t changed;
    Waiting *first;
    int count;
    double deadline; /* 0 until it is stopped */
};

void outbox_add(Outbox *outbox, const char *name) {
    Waiting *waiting = outbox ? calloc(1, sizeof *waiting + strlen(name) + 1) : NULL;
    if (!waiting)
        return;
    memcpy(waiting->name, name, strlen(name) + 1);
    pthread_mutex_lock(&outbox->lock);
    Waiting **end = &outbox->first;
    while (*end)
        end = &(*end)->next;
    *end = waiting;
    outbox->count++;
    pthread_cond_signal(&outbox->changed);
    pthread_mutex_unlock(&outbox->lock);
}

int outbox_waiting(Outbox *outbox) {
    if (!outbox)
        return 0;
    pthread_mutex_lock(&outbox->lock);
    int count = outbox->count;
    pthread_mutex_unlock(&outbox->lock);
    return count;
}

/* A folder that the PACS rejects waits on its own, so that it holds up no other. True once it needs no more tries. */
static bool try_delivery(Outbox *outbox, Waiting *waiting) {
    SCRATCH(scratch);
    if (!is_marked(outbox->parent, waiting->name))
        return true;
    Error error;
    int images;
    StoreOutcome outcome =
        outbox_deliver(path_join(&scratch, outbox->parent, waiting->name), outbox->pacs, &images, &error);
    if (outcome == STORE_DONE)
        outbox->log("pacs=stored folder=%s images=%d", waiting->name, images);
    else if (outcome == STORE_REJECTED ? !waiting->rejections : !outbox->pause)
        outbox->log("pacs=waiting folder=%s cause=\"%s\"", waiting->name, error.message);
    outbox->pause = outcome == STORE_UNREACHABLE ? CLAMP(2 * outbox->pause, FIRST_PAUSE, LONGEST_PAUSE) : 0;
    outbox->due = omp_get_wtime() + outbox->pause;
    if (outcome == STORE_REJECTED)
        waiting->due = omp_get_wtime() + fmin(ldexp(FIRST_PAUSE, waiting->rejections++), REJECTED_PAUSE);
    return outcome == STORE_DONE;
}

static void *work(void *context) {
    Outbox *outbox = context;
    pthread_mutex_lock(&outbox->lock);
    for (;;) {
        double now = omp_get_wtime();
        Waiting **link = &outbox->first;
        while (*link && (*link)->due > now)
            link = &(*link)->next;
        Waiting *waiting = outbox->due <= now ? *link : NULL;
        if (outbox->deadline && (!waiting || outbox->pause || now > outbox->deadline))
            break;
        if (!waiting) {
            struct timespec until;
            clock_gettime(CLOCK_MONOTONIC, &until);
            until.tv_sec += outbox->first ? 1 : 3600;
            pthread_cond_clockwait(&outbox->changed, &outbox->lock, CLOCK_MONOTONIC, &until);
            continue;
        }
        pthread_mutex_unlock(&outbox->lock);
        bool done = try_delivery(outbox, waiting);
        pthread_mutex_lock(&outbox->lock);
        if (done) {
            *link = waiting->next;
            outbox->count--;
            free(waiting);
        }
    }
    pthread_mutex_unlock(&outbox->lock);
    return NULL;
}

static void add_found(void *outbox, const char *name) { outbox_add(outbox, name); }

static void free_outbox(Outbox *outbox) {
    for (Waiting *next; outbox->first; outbox->first = next) {
        next = outbox->first->next;
        free(outbox->first);
    }
    free(outbox);
}

Outbox *outbox_start(const char *parent, const Pacs *pacs, Log log, Error *error) {
    Outbox *outbox = malloc(sizeof *outbox);
    if (!(outbox || OUT_OF_MEMORY(error)))
        return NULL;
    *outbox = (Outbox){parent, pacs, log, .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    if (outbox_find(parent, add_found, outbox, error) &&
        (pthread_create(&outbox->thread, NULL, work, outbox) == 0 || OUT_OF_MEMORY(error)))
        return outbox;
    free_outbox(outbox);
    return NULL;
}

void outbox_stop(Outbox *outbox) {
    if (!outbox)
        return;
    pthread_mutex_lock(&outbox->lock);
    outbox->deadline = omp_get_wtime() + PARTING_SECONDS;
    pthread_cond_signal(&outbox->changed);
    pthread_mutex_unlock(&outbox->lock);
    pthread_join(outbox->thread, NULL);
    free_outbox(outbox);
}
