/* A whole connection to the server, reconstruction included. It has no models, so no time goes to the networks. */
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "plugin/server/connection.h"
#include "tests/fuzz/support.h"

static void ignore(const char *format, ...) { (void)format; }

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    ServerSettings settings = {
        .calibrations = ".", .threads = 1, .scan_memory = 4 << 20, .idle_seconds = 0.1, .log = ignore};
    Server server = {&settings, .noise.lock = PTHREAD_MUTEX_INITIALIZER};
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends))
        abort();
    send(ends[0], bytes, size, MSG_DONTWAIT);
    shutdown(ends[0], SHUT_WR);
    connection_serve(&server, ends[1], true);
    noise_store_close(&server.noise);
    close(ends[0]);
    close(ends[1]);
    return 0;
}
