/* What the server says to one client, in the dialect that the client can read. */
#pragma once

#include "plugin/server/configuration.h"
#include "plugin/wire/image.h"

typedef struct {
    Channel channel;
    Configuration configuration;
    ImageFormat format;
    uint64_t opening;     /* a checksum of the plan that was sent */
    double first_picture; /* its omp_get_wtime() */
    bool closed;
} Replies;

/* `level` is INFO, WARNING or ERROR. */
void replies_say(Replies *self, const char *level, const char *text);

bool replies_picture(Replies *self, const Picture *picture);
void replies_round(Replies *self, const RoundReport *report);

/* The warnings, the certificate or the reason for none, and the report for a client that asked. */
void replies_outcome(Replies *self, const Output *output);

void replies_close(Replies *self);
