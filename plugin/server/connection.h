/* One client's conversation, from its first message to both closes. */
#pragma once

#include "plugin/server/server.h"

/* A client that is not `admitted` is only told that the server is full. The caller closes the socket. */
void connection_serve(Server *server, int socket, bool admitted);
