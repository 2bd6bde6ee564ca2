/* The MRD server: a thread for each connection, and a live scan in each. */
#pragma once

#include <stdatomic.h>

#include "plugin/server/noise_store.h"
#include "plugin/server/outbox.h"
#include "plugin/shipped.h"

/* The query that asks a server how it is. */
#define HEALTH_QUERY "conrecon::health"

typedef struct {
    Models models;
    const char *calibrations; /* the folder */
    const char *perceptual;   /* a feature network, or NULL */
    const Device *device;     /* or NULL */
    const char *output;       /* a folder, or NULL */
    const Pacs *pacs;         /* or NULL; needs the output */
    int threads;              /* 0 for all cores */
    int max_connections;
    size_t scan_memory;
    double idle_seconds;
    Log log;
} ServerSettings;

typedef struct {
    const ServerSettings *settings;
    Outbox *outbox;
    NoiseStore noise;
    atomic_bool stopping;
    atomic_int connections, scans;
} Server;

/* Serves until `stop` can be read. Then closes the listener, and returns when the scans in flight are done. */
bool server_run(const ServerSettings *settings, int listener, int stop, Error *error);
