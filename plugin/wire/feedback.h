/* Message 1028: a name and a private payload. docs/server.md describes ours. */
#pragma once

#include "plugin/certification.h"
#include "plugin/wire/message.h"

#define FEEDBACK_ROUND "conrecon_round"
#define FEEDBACK_REPORT "conrecon_report"

bool feedback_send(Channel *channel, const char *name, const void *payload, size_t size);

/* NULL where the message has another name. */
const char *feedback_payload(const Message *message, const char *name, size_t *size);

/* Both allocate in the arena. */
const void *feedback_encode(const RoundReport *report, Arena *arena, size_t *size);
bool feedback_decode(const char *payload, size_t size, Arena *arena, RoundReport *report, Error *error);
