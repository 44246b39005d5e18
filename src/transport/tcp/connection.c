/* Moves a connection through its states, and reads what its socket tells of the peer. */
#include <errno.h>
#include <linux/tcp.h>
#include <linux/version.h>
#include <unistd.h>

#include "base/peer.h"
#include "transport/tcp/candidates.h"

static void on_ready(struct watcher *watcher, unsigned events) {
    struct connection *connection = CONTAINER_OF(watcher, struct connection, watcher);
    connection->references++;
    if (events & CONVENE_WRITABLE) connection_flush(connection);
    if (events & CONVENE_READABLE) connection_receive(connection);
    connection_release(connection);
}

struct connection *connection_new(struct tcp *tcp) {
    struct connection *connection = tcp->host->allocate(tcp->host, sizeof *connection);
    if (connection)
        *connection =
            (struct connection){.watcher = {on_ready}, .tcp = tcp, .references = 1, .fd = -1};
    return connection;
}

void connection_release(struct connection *connection) {
    if (--connection->references > 0) return;
    const convene_transport_host *host = connection->tcp->host;
    if (connection->body.buffer) host->buffer_drop(connection->body.buffer);
    host->release(connection);
}

int connection_adopt(struct connection *connection, int fd, const union address *peer) {
    struct tcp *tcp = connection->tcp;
    int status = tcp->host->watch(tcp->host, fd, CONVENE_READABLE, &connection->watcher);
    if (status != CONVENE_OK) return status;
    connection->fd = fd;
    connection->peer = *peer;
    connection->state = CONNECTION_UP;
    candidates_note_proven(tcp, peer);
    return CONVENE_OK;
}

/* A connect to AF_UNSPEC sends the reset even while a forked child holds a copy. */
void connection_reset(struct connection *connection) {
    const struct sockaddr nobody = {.sa_family = AF_UNSPEC};
    if (connection->fd >= 0) (void)connect(connection->fd, &nobody, sizeof nobody);
    socket_close(connection->tcp, &connection->fd);
}

void connection_break(struct connection *connection, convene_peer_condition condition,
                      const char *cause) {
    connection->state = CONNECTION_BROKEN;
    connection->references++;
    connection_reset(connection);
    connection_drop_queue(connection);
    if (connection->state == CONNECTION_BROKEN)
        connection->tcp->host->closed(connection->channel, condition, cause);
    connection_release(connection);
}

convene_peer_condition condition_of_errno(int number) {
    bool no_answer = number == ETIMEDOUT || number == EHOSTUNREACH || number == ENETUNREACH ||
                     number == EHOSTDOWN || number == ENETDOWN;
    return no_answer ? CONVENE_PEER_NO_ANSWER : CONVENE_PEER_CANNOT_TELL;
}

void connection_lost(struct connection *connection, int number) {
    char peer[ADDRESS_TEXT_SIZE];
    convene_error cause;
    address_text(&connection->peer, peer);
    if (connection->write_error) number = connection->write_error;
    if (number)
        error_set_errno(&cause, CONVENE_ESYSTEM, number, "lost the connection with %s", peer);
    else
        error_set(&cause, CONVENE_ESYSTEM, "%s closed the connection", peer);
    bool is_in_order = !number && !connection->start_size && !connection->body.buffer;
    connection_break(connection, is_in_order ? CONVENE_PEER_HUNG_UP : condition_of_errno(number),
                     cause.text);
}

void connection_disconnect(struct connection *connection) {
    connection->state = CONNECTION_GONE;
    dial_stop(connection);
    if (connection->fd >= 0) leave(connection->tcp, connection->fd);
    connection->fd = -1;
    connection_drop_queue(connection);
    connection_release(connection);
}

static bool window_is_open(const struct tcp_info *info) {
#if LINUX_VERSION_CODE >= KERNEL_VERSION(5, 4, 0)
    return info->tcpi_snd_wnd >= info->tcpi_snd_mss;
#else
    (void)info;
    return false;
#endif
}

convene_peer_condition connection_condition(const struct connection *connection) {
    if (connection->dial) return dial_condition(connection->dial);
    struct tcp_info info = {0};
    socklen_t size = sizeof info;
    if (connection->state != CONNECTION_UP || connection->write_error ||
        getsockopt(connection->fd, IPPROTO_TCP, TCP_INFO, &info, &size) != 0)
        return CONVENE_PEER_CANNOT_TELL;
    /* A host that drops data for want of room still acknowledges. */
    if (info.tcpi_retransmits > 0 && info.tcpi_last_ack_recv >= info.tcpi_last_data_sent &&
        info.tcpi_last_ack_recv > info.tcpi_rto / 4000)
        return CONVENE_PEER_NO_ANSWER;
    /* The kernel probes when data cannot leave: the window is full, or there is no route. A
     * peer limits the rate of its answers to window probes, so one may go unanswered. */
    if (info.tcpi_probes > (window_is_open(&info) ? 0 : 1)) return CONVENE_PEER_NO_ANSWER;
    return CONVENE_PEER_SILENT;
}

convene_peer_origin connection_origin(const struct connection *connection, uint64_t *mark) {
    uid_t user;
    errno = 0;
    if (!peer_user(connection->fd, &user)) {
        const convene_transport_host *host = connection->tcp->host;
        convene_error cause;
        if (lacks_descriptors(errno)) {
            socket_error(&cause, errno, "ask the kernel about", "a peer");
            host->starved(host, cause.text);
        }
        return CONVENE_ORIGIN_UNKNOWN;
    }
    union address own = address_of_socket(connection->fd);
    char text[ADDRESS_TEXT_SIZE];
    *mark = hash_text(address_text(&own, text));
    *mark += hash_text(address_text(&connection->peer, text));
    if (user_is_own(&connection->tcp->users, user)) return CONVENE_ORIGIN_OWN_USER;
    return user == geteuid() ? CONVENE_ORIGIN_UNKNOWN : CONVENE_ORIGIN_OTHER_USER;
}
