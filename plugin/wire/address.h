/* TCP addresses. */
#pragma once

#include "recon/error.h"

enum { HOST_SIZE = 256 };

/* "HOST:PORT", with an IPv6 address in brackets. */
bool address_split(const char *address, char host[HOST_SIZE], int *port, Error *error);

/* Both give a socket, or -1. Port 0 is any free one; `port` gets the one in use. */
int address_connect(const char *address, Error *error);
int address_listen(const char *host, int *port, Error *error);
