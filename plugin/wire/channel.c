#include "plugin/wire/channel.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <omp.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "recon/vectors.h"

void channel_open(Channel *channel, int descriptor, double patience) {
    *channel =
        (Channel){descriptor, patience, .last_activity = omp_get_wtime(), .send_lock = PTHREAD_MUTEX_INITIALIZER};
    /* These fail harmlessly on what is no socket. A decision must not wait for more bytes to fill a packet. */
    struct timeval tick = {.tv_usec = 200000};
    setsockopt(descriptor, SOL_SOCKET, SO_RCVTIMEO, &tick, sizeof tick);
    setsockopt(descriptor, SOL_SOCKET, SO_SNDTIMEO, &tick, sizeof tick);
    setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
}

void channel_touch(Channel *channel) { channel->last_activity = omp_get_wtime(); }

static bool is_idle(const Channel *channel) {
    return channel->patience > 0 && omp_get_wtime() - channel->last_activity > channel->patience;
}

bool channel_wait(const Channel *channel, double seconds) {
    return channel->ahead_from < channel->ahead_to ||
           poll(&(struct pollfd){channel->descriptor, POLLIN, 0}, 1, (int)(1000 * CLAMP(seconds, 0, 1e6))) != 0;
}

/* Straight into `out`, and on into the lookahead, which then holds the next message's head. */
bool channel_read(Channel *channel, void *out, size_t size, Error *error) {
    size_t done = MIN(size, channel->ahead_to - channel->ahead_from);
    if (done)
        memcpy(out, channel->ahead + channel->ahead_from, done);
    channel->ahead_from += done;
    while (done < size) {
        struct iovec parts[] = {{(char *)out + done, size - done}, {channel->ahead, LOOKAHEAD}};
        ssize_t got = readv(channel->descriptor, parts, 2);
        if (got > 0) {
            channel_touch(channel);
            channel->received += got;
            channel->ahead_from = 0;
            channel->ahead_to = (size_t)got - MIN((size_t)got, size - done);
            done += got - channel->ahead_to;
        } else if (got == 0 || (errno != EAGAIN && errno != EINTR)) {
            channel->ended = true;
            return got ? FAIL(error, "the stream broke off: %s", strerror(errno))
                       : FAIL(error, "the stream ended before its close message");
        } else if (channel->interrupt && *channel->interrupt) {
            channel->timed_out = true;
            return FAIL(error, "the server is shutting down");
        } else if (is_idle(channel)) {
            channel->timed_out = true;
            return FAIL(error, "nothing came for %g s", channel->patience);
        }
    }
    return true;
}

bool channel_can_send(Channel *channel) {
    return pthread_mutex_trylock(&channel->send_lock) == 0 && pthread_mutex_unlock(&channel->send_lock) == 0 &&
           poll(&(struct pollfd){channel->descriptor, POLLOUT, 0}, 1, 0) != 0;
}

bool channel_send(Channel *channel, struct iovec *parts, int count) {
    struct msghdr rest = {.msg_iov = parts, .msg_iovlen = count};
    pthread_mutex_lock(&channel->send_lock);
    channel_touch(channel);
    while (rest.msg_iovlen && !channel->broken) {
        ssize_t sent = sendmsg(channel->descriptor, &rest, MSG_NOSIGNAL);
        if (sent < 0) {
            channel->broken = (errno != EAGAIN && errno != EINTR) || is_idle(channel);
            continue;
        }
        channel_touch(channel);
        for (; rest.msg_iovlen && (size_t)sent >= rest.msg_iov->iov_len; rest.msg_iov++, rest.msg_iovlen--)
            sent -= (ssize_t)rest.msg_iov->iov_len;
        if (rest.msg_iovlen)
            *rest.msg_iov = (struct iovec){(char *)rest.msg_iov->iov_base + sent, rest.msg_iov->iov_len - sent};
    }
    pthread_mutex_unlock(&channel->send_lock);
    return !rest.msg_iovlen;
}
