#include "plugin/wire/address.h"

#include <errno.h>
#include <math.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "recon/numbers.h"

enum { CONNECT_SECONDS = 10 };

bool address_split(const char *address, char host[HOST_SIZE], int *port, Error *error) {
    const char *colon = strrchr(address, ':');
    double number;
    if (!colon || colon == address || colon - address >= HOST_SIZE || !number_parse(colon + 1, &number) || number < 1 ||
        number > 65535 || number != floor(number))
        return FAIL(error, "an address is HOST:PORT, as in 127.0.0.1:9002; not '%s'", address);
    int brackets = address[0] == '[' && colon[-1] == ']';
    snprintf(host, HOST_SIZE, "%.*s", (int)(colon - address) - 2 * brackets, address + brackets);
    *port = (int)number;
    return true;
}

static bool start_listening(int descriptor, const struct addrinfo *address) {
    return setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
           bind(descriptor, address->ai_addr, address->ai_addrlen) == 0 && listen(descriptor, SOMAXCONN) == 0;
}

static bool start_talking(int descriptor, const struct addrinfo *address) {
    setsockopt(descriptor, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){CONNECT_SECONDS, 0}, sizeof(struct timeval));
    bool connected = connect(descriptor, address->ai_addr, address->ai_addrlen) == 0;
    errno = errno == EINPROGRESS ? ETIMEDOUT : errno;
    return connected;
}

static int open_socket(const char *host, int port, bool listening, Error *error) {
    char service[16];
    snprintf(service, sizeof service, "%d", port);
    struct addrinfo *found = NULL;
    int status = getaddrinfo(host, service, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found), descriptor = -1;
    const char *cause = gai_strerror(status);
    for (const struct addrinfo *address = found; address && descriptor < 0; address = address->ai_next) {
        descriptor = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | (listening ? SOCK_NONBLOCK : 0), 0);
        if (descriptor >= 0 && (listening ? start_listening : start_talking)(descriptor, address))
            break;
        cause = strerror(errno);
        if (descriptor >= 0)
            close(descriptor);
        descriptor = -1;
    }
    if (found)
        freeaddrinfo(found);
    if (descriptor < 0)
        error_set(error, "cannot %s %s:%d: %s", listening ? "listen on" : "connect to", host, port, cause);
    return descriptor;
}

int address_connect(const char *address, Error *error) {
    char host[HOST_SIZE];
    int port;
    return address_split(address, host, &port, error) ? open_socket(host, port, false, error) : -1;
}

int address_listen(const char *host, int *port, Error *error) {
    int descriptor = open_socket(host, *port, true, error);
    struct sockaddr_in6 own = {0}; /* both families keep the port in one place */
    if (descriptor >= 0 && getsockname(descriptor, (struct sockaddr *)&own, &(socklen_t){sizeof own}) == 0)
        *port = ntohs(own.sin6_port);
    return descriptor;
}
