#include "plugin/server/server.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "plugin/server/connection.h"
#include "plugin/server/raw_copy.h"
#include "plugin/staging.h"

enum { REFUSING = 16 }; /* connections past the limit that are told why; any more are just closed */

typedef struct {
    Server *server;
    pthread_t thread;
    int socket;
    bool used, admitted;
    atomic_bool done;
} Slot;

static void *serve(void *context) {
    Slot *slot = context;
    connection_serve(slot->server, slot->socket, slot->admitted);
    slot->server->connections -= slot->admitted;
    close(slot->socket);
    slot->done = true;
    return NULL;
}

/* Joins the threads that are done, or all. Gives a free slot, or NULL. */
static Slot *collect(Slot *slots, int count, bool all) {
    Slot *free_slot = NULL;
    for (Slot *slot = slots; slot < slots + count; slot++) {
        if (slot->used && (all || slot->done))
            slot->used = pthread_join(slot->thread, NULL) != 0;
        free_slot = slot->used ? free_slot : slot;
    }
    return free_slot;
}

static void admit(Server *server, Slot *slot, int socket) {
    if (slot) {
        *slot = (Slot){server, .socket = socket, .admitted = server->connections < server->settings->max_connections};
        server->connections += slot->admitted;
        if ((slot->used = pthread_create(&slot->thread, NULL, serve, slot) == 0))
            return;
        server->connections -= slot->admitted;
    }
    close(socket);
}

static bool open_output(Server *server, Error *error) {
    const ServerSettings *settings = server->settings;
    if (!staging_check(settings->output, (const char *[]){NULL}, false, error))
        return false;
    int kept = raw_copy_recover(settings->output);
    if (kept)
        settings->log("recovered=%d note=\"raw data of unfinished scans\"", kept);
    return !settings->pacs || (server->outbox = outbox_start(settings->output, settings->pacs, settings->log, error));
}

bool server_run(const ServerSettings *settings, int listener, int stop, Error *error) {
    SCRATCH(scratch);
    Server server = {settings, .noise.lock = PTHREAD_MUTEX_INITIALIZER};
    int count = settings->max_connections + REFUSING;
    Slot *slots = NEW(&scratch, Slot, count);
    bool ready = (slots || OUT_OF_MEMORY(error)) && (!settings->output || open_output(&server, error));
    struct pollfd events[] = {{listener, POLLIN, 0}, {stop, POLLIN, 0}};
    while (ready && (poll(events, COUNT(events), -1) < 0 || !events[1].revents)) {
        int socket = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
        if (socket >= 0)
            admit(&server, collect(slots, count, false), socket);
        else if (errno != EAGAIN) /* out of descriptors, perhaps: do not spin */
            poll(&events[1], 1, 100);
    }
    close(listener);
    server.stopping = true;
    if (ready) {
        settings->log("stopping scans_in_flight=%d", (int)server.scans);
        collect(slots, count, true);
    }
    outbox_stop(server.outbox);
    noise_store_close(&server.noise);
    return ready;
}
