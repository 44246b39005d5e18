/* Implements the TCP transport's table, and opens its sockets. */
#include "transport/tcp/tcp.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum { TIMERS_AT_ONCE = 64 };

void tcp_log(const struct tcp *tcp, convene_log_level level, const char *format, ...) {
    char line[1100];
    va_list args;
    va_start(args, format);
    vsnprintf(line, sizeof line, format, args);
    va_end(args);
    tcp->host->log(tcp->host, level, line);
}

bool lacks_descriptors(int number) { return number == EMFILE || number == ENFILE; }

int socket_open(struct tcp *tcp, int family) {
    int fd, on = 1;
    do fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    while (fd < 0 && lacks_descriptors(errno) && leave_now(tcp));
    if (fd < 0) return -1;
    /* Accepted sockets inherit both. A dialer needs SO_REUSEADDR too: its ephemeral port may be
     * the one on which a member is about to listen. */
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    return fd;
}

void socket_close(struct tcp *tcp, int *fd) {
    if (*fd < 0) return;
    tcp->host->watch(tcp->host, *fd, 0, NULL);
    close(*fd);
    *fd = -1;
}

int socket_error(convene_error *error, int number, const char *action, const char *address) {
    struct rlimit limit;
    if (number != EMFILE || getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return error_set_errno(error, CONVENE_ESYSTEM, number, "cannot %s %s", action, address);
    return error_set_errno(error, CONVENE_ESYSTEM, number,
                           "cannot %s %s: out of file descriptors (ulimit -n is %llu)", action,
                           address, (unsigned long long)limit.rlim_cur);
}

static void tcp_close(void *self) {
    struct tcp *tcp = self;
    listener_close(tcp);
    leave_now(tcp);
    lookups_close(tcp);
    if (tcp->slab.buffer) tcp->host->buffer_drop(tcp->slab.buffer);
    tcp->host->release(tcp->interfaces.all);
    tcp->host->release(tcp);
}

static int tcp_open(const convene_transport_host *host, void *arg, void **self,
                    convene_error *error) {
    const struct tcp_options *options = arg;
    struct tcp *tcp = host->allocate(host, sizeof *tcp);
    if (!tcp) return error_no_memory(error);
    *tcp = (struct tcp){.host = host, .listener = {.fd = -1, .claim = -1}};
    int status = options && options->dials_only
                     ? CONVENE_OK
                     : listener_open(tcp, options ? options->known_as : NULL, error);
    if (status == CONVENE_OK)
        *self = tcp;
    else
        tcp_close(tcp);
    return status;
}

static const char *tcp_address(void *self) { return ((struct tcp *)self)->listener.address; }

static int tcp_connect(void *self, int rank, const char *address, convene_channel *channel,
                       void **handle, convene_error *error) {
    (void)rank;
    struct connection *connection = connection_new(self);
    if (!connection) return error_no_memory(error);
    connection->channel = channel;
    int status = dial_start(connection, address, error);
    if (status == CONVENE_OK)
        *handle = connection;
    else
        connection_disconnect(connection);
    return status;
}

static void tcp_send(void *self, void *handle, convene_frame *frame) {
    (void)self;
    struct connection *connection = handle;
    connection->references++;
    connection_send(connection, frame);
    connection_release(connection);
}

static void tcp_disconnect(void *self, void *handle) {
    (void)self;
    connection_disconnect(handle);
}

static void tcp_reset(void *self, void *handle) {
    (void)self;
    connection_reset(handle);
    connection_disconnect(handle);
}

static void tcp_ready(void *self, void *token, unsigned events) {
    (void)self;
    struct watcher *watcher = token;
    watcher->ready(watcher, events);
}

static void tcp_progress(void *self) {
    struct tcp *tcp = self;
    if (tcp->timers.first) timers_fire(&tcp->timers, tcp->host->now(tcp->host), TIMERS_AT_ONCE);
}

static int64_t tcp_deadline(void *self) { return timers_next(&((struct tcp *)self)->timers); }

static void tcp_poll(void *self, void *handle) {
    struct connection *connection = handle;
    tcp_ready(self, &connection->watcher,
              CONVENE_READABLE | (connection->blocked ? CONVENE_WRITABLE : 0));
}

static convene_peer_condition tcp_condition(void *self, void *handle) {
    (void)self;
    return connection_condition(handle);
}

static convene_peer_origin tcp_origin(void *self, void *handle, uint64_t *mark) {
    (void)self;
    return connection_origin(handle, mark);
}

const convene_transport tcp_transport = {
    .size = sizeof tcp_transport,
    .name = "tcp",
    .flags = CONVENE_TRANSPORT_BORROWS,
    .open = tcp_open,
    .close = tcp_close,
    .address = tcp_address,
    .connect = tcp_connect,
    .send = tcp_send,
    .disconnect = tcp_disconnect,
    .ready = tcp_ready,
    .progress = tcp_progress,
    .deadline = tcp_deadline,
    .poll = tcp_poll,
    .condition = tcp_condition,
    .origin = tcp_origin,
    .reset = tcp_reset,
};
