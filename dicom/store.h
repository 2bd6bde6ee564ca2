/* Sends DICOM files to a PACS by C-STORE, through DCMTK. */
#pragma once

#include "recon/error.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    char host[256];
    int port;
    const char *called_title, *calling_title;

    /* With an authority the link is TLS, and the PACS's certificate must be for `host`. The other two are optional. */
    const char *authority, *certificate, *key; /* PEM files */
} Pacs;

typedef enum { STORE_DONE, STORE_UNREACHABLE, STORE_REJECTED } StoreOutcome;

/* The titles and the TLS files, without a connection. Also turns DCMTK's logging off for the whole process. */
bool dicom_store_prepare(const Pacs *pacs, Error *error);

/* Done only if the PACS confirmed every file. Rejected means that other files may fare better. */
StoreOutcome dicom_store(const Pacs *pacs, const char *const *paths, int count, Error *error);

#ifdef __cplusplus
}
#endif
