/* Bytes to and from a socket, a pipe or a file. One thread reads; any may send. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stddef.h>
#include <sys/uio.h>

#include "recon/error.h"

enum { LOOKAHEAD = 4096 };

typedef struct {
    int descriptor;
    _Atomic double patience;      /* seconds in which nothing moves either way before a call fails; 0 for ever */
    const atomic_bool *interrupt; /* optional, for a socket: ends the reader's wait */
    _Atomic double last_activity;
    bool ended, timed_out; /* why a read failed */
    size_t received;

    pthread_mutex_t send_lock;
    atomic_bool broken; /* a send failed, so no later one is tried */
    size_t ahead_from, ahead_to;
    char ahead[LOOKAHEAD];
} Channel;

/* The caller keeps the descriptor. */
void channel_open(Channel *channel, int descriptor, double patience);

/* Something that the peer waits for has happened, so it is not idle. */
void channel_touch(Channel *channel);

/* Whether a read would find something, the end included, within this time. */
bool channel_wait(const Channel *channel, double seconds);

bool channel_read(Channel *channel, void *out, size_t size, Error *error);

/* No other send is under way, and there is room for a short one. */
bool channel_can_send(Channel *channel);

/* To a socket, with nothing of another thread's in between. Changes `parts`. */
bool channel_send(Channel *channel, struct iovec *parts, int count);
