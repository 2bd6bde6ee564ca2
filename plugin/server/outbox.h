/* Sends output folders to the PACS. The queue is the folders' own marks, so it survives any restart. */
#pragma once

#include "dicom/store.h"

/* One line, with no patient identifiers. From any thread. */
typedef void (*Log)(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Sends a folder's series, and once the PACS has confirmed them all, removes its mark. */
StoreOutcome outbox_deliver(const char *folder, const Pacs *pacs, int *images, Error *error);

/* Calls `found` with the name of each marked folder in `parent`, oldest first. */
bool outbox_find(const char *parent, void (*found)(void *context, const char *name), void *context, Error *error);

/* A thread that delivers the marked folders in `parent`, and tries again for as long as that fails. */
typedef struct Outbox Outbox;

Outbox *outbox_start(const char *parent, const Pacs *pacs, Log log, Error *error);

/* These take NULL for none. */
void outbox_add(Outbox *outbox, const char *name);
int outbox_waiting(Outbox *outbox);

/* Delivers what is due, for as long as the PACS takes it. */
void outbox_stop(Outbox *outbox);
