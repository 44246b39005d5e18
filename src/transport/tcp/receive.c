/* Reads frames. A small one is delivered as a slice of the slab that it was read into. The rest of
 * a large one is read to where the library places it. Between reads a connection keeps nothing in
 * the slab, and a byte's offset there equals its offset in the stream, modulo 8. */
#include <errno.h>
#include <sys/socket.h>

#include "base/codec.h"
#include "transport/tcp/tcp.h"

enum {
    SLAB_SIZE = 128 * 1024,
    SLAB_ROOM_LEAST = 24 * 1024,
    /* After a body this large had to be placed, reads into the slab stay short for some frames:
     * another system call costs less than copying the start of the next such body. */
    BULK_SIZE = 32 * 1024,
    BULK_FRAMES = 4,
    SHORT_READ = 512,
    READS_AT_ONCE = 16,
    BYTES_AT_ONCE = 2 * 1024 * 1024
};

static size_t head_size_of(const unsigned char *prefix) { return load32(prefix); }
static size_t body_size_of(const unsigned char *prefix) { return load32(prefix + 4); }

static bool prefix_is_valid(const unsigned char *prefix) {
    size_t head_size = head_size_of(prefix);
    return head_size >= 8 && head_size <= CONVENE_HEAD_MAX && head_size % 8 == 0 &&
           body_size_of(prefix) <= CONVENE_BODY_MAX;
}

static void reject(struct connection *connection) {
    char peer[ADDRESS_TEXT_SIZE];
    convene_error cause;
    error_set(&cause, CONVENE_EPROTOCOL, "%s sent bytes that are not a convene frame",
              address_text(&connection->peer, peer));
    connection_break(connection, CONVENE_PEER_CANNOT_TELL, cause.text);
}

static bool make_room(struct tcp *tcp) {
    const convene_transport_host *host = tcp->host;
    if (tcp->slab.buffer) {
        if (!host->buffer_is_shared(tcp->slab.buffer)) tcp->slab_used = 0;
        if (tcp->slab_used + SLAB_ROOM_LEAST <= SLAB_SIZE) return true;
        host->buffer_drop(tcp->slab.buffer);
    }
    tcp->slab_used = 0;
    if (host->buffer_new(host, SLAB_SIZE, &tcp->slab) == CONVENE_OK) return true;
    tcp->slab = (convene_slice){0};
    return false;
}

static void place_body(struct connection *connection, const unsigned char *frame, size_t size) {
    const convene_transport_host *host = connection->tcp->host;
    size_t head_size = head_size_of(frame), body_size = body_size_of(frame);
    size_t body_at = PREFIX_SIZE + head_size;
    convene_slice body = {0};
    memcpy(connection->start, frame, body_at);
    if (host->place(connection->channel, connection->start + PREFIX_SIZE, head_size, body_size,
                    &body) != CONVENE_OK)
        return;
    connection->body = body;
    connection->body_read = size - body_at;
    memcpy(body.data, frame + body_at, connection->body_read);
    host->count(host, CONVENE_COUNT_BYTES_COPIED, connection->body_read);
    if (body_size >= BULK_SIZE) connection->bulk = BULK_FRAMES;
}

static void deliver_placed(struct connection *connection) {
    const convene_transport_host *host = connection->tcp->host;
    convene_slice body = connection->body;
    connection->body = (convene_slice){0};
    body.size = body_size_of(connection->start);
    host->received(connection->channel, connection->start + PREFIX_SIZE,
                   head_size_of(connection->start), &body);
    host->buffer_drop(body.buffer);
}

/* Takes the first frame in `size` bytes. Returns how many of them that used. */
static size_t take_frame(struct connection *connection, unsigned char *frame, size_t size) {
    if (size >= PREFIX_SIZE && !prefix_is_valid(frame)) {
        reject(connection);
        return size;
    }
    if (size < PREFIX_SIZE || size < PREFIX_SIZE + head_size_of(frame)) {
        memcpy(connection->start, frame, size);
        connection->start_size = size;
        return size;
    }
    size_t body_at = PREFIX_SIZE + head_size_of(frame), body_size = body_size_of(frame);
    connection->padding = align8(body_size) - body_size;
    if (connection->bulk) connection->bulk--;
    if (size < body_at + body_size) {
        place_body(connection, frame, size);
        return size;
    }
    struct tcp *tcp = connection->tcp;
    convene_slice body = {0};
    if (body_size) body = (convene_slice){tcp->slab.buffer, frame + body_at, body_size};
    tcp->host->received(connection->channel, frame + PREFIX_SIZE, body_at - PREFIX_SIZE, &body);
    return body_at + body_size;
}

static void take_frames(struct connection *connection, unsigned char *at,
                        const unsigned char *end) {
    while (at < end && connection->state == CONNECTION_UP) {
        size_t skip = MIN(connection->padding, (size_t)(end - at));
        connection->padding -= skip;
        at += skip;
        if (at < end) at += take_frame(connection, at, (size_t)(end - at));
    }
}

static ssize_t read_parts(int fd, struct iovec parts[2]) {
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = 2};
    ssize_t size;
    do {
        size = parts[0].iov_len ? recvmsg(fd, &message, 0)
                                : recv(fd, parts[1].iov_base, parts[1].iov_len, 0);
    } while (size < 0 && errno == EINTR);
    return size;
}

/* Returns how much it read if the socket may hold more, or else 0. */
static size_t read_once(struct connection *connection) {
    struct tcp *tcp = connection->tcp;
    if (!make_room(tcp)) {
        connection_lost(connection, ENOMEM);
        return 0;
    }
    unsigned char *begin = tcp->slab.data + tcp->slab_used + (8 - connection->padding) % 8;
    unsigned char *fresh = begin + connection->start_size;
    struct iovec parts[2] = {{NULL, 0}, {fresh, (size_t)(tcp->slab.data + SLAB_SIZE - fresh)}};
    if (connection->body.buffer)
        parts[0] = (struct iovec){connection->body.data + connection->body_read,
                                  body_size_of(connection->start) - connection->body_read};
    if (connection->bulk) parts[1].iov_len = SHORT_READ;
    ssize_t result = read_parts(connection->fd, parts);
    if (result <= 0) {
        if (result == 0 || errno != EAGAIN) connection_lost(connection, result ? errno : 0);
        return 0;
    }
    size_t size = (size_t)result, placed = MIN(size, parts[0].iov_len);
    unsigned char *end = fresh + (size - placed);
    memcpy(begin, connection->start, connection->start_size);
    connection->start_size = 0;
    connection->body_read += placed;
    tcp->slab_used = align8((size_t)(end - tcp->slab.data));
    if (placed && placed == parts[0].iov_len) deliver_placed(connection);
    take_frames(connection, begin, end);
    return size == parts[0].iov_len + parts[1].iov_len ? size : 0;
}

void connection_receive(struct connection *connection) {
    size_t total = 0;
    for (int i = 0; i < READS_AT_ONCE && connection->state == CONNECTION_UP; i++) {
        size_t size = read_once(connection);
        total += size;
        if (size == 0 || total >= BYTES_AT_ONCE) return;
    }
}
