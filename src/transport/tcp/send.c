/* Writes frames. Invariant: outside a flush, frames are queued only while `blocked`. */
#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#include "base/codec.h"
#include "transport/tcp/tcp.h"

enum { FRAME_PARTS = CONVENE_SLICES_MAX + 3, BATCH_PARTS = 256, WRITES_AT_ONCE = 8 };
/* Up to this size a copy into one piece costs less than the kernel's walk through the parts. */
enum { FLAT_MOST = 2048 };

struct batch {
    struct iovec parts[BATCH_PARTS];
    size_t count;
    size_t skip; /* counts the bytes that an earlier write took */
    size_t size;
};

static size_t wire_size(const convene_frame *frame) {
    return PREFIX_SIZE + frame->head_size + align8(frame->body_size);
}

static void add_part(struct batch *batch, const void *data, size_t size) {
    if (size <= batch->skip) {
        batch->skip -= size;
        return;
    }
    batch->parts[batch->count++] = (struct iovec){(char *)data + batch->skip, size - batch->skip};
    batch->size += size - batch->skip;
    batch->skip = 0;
}

static void gather(struct batch *batch, const struct connection *connection) {
    static const unsigned char zeros[8];
    batch->count = batch->size = 0;
    batch->skip = connection->written;
    for (const convene_frame *frame = connection->first;
         frame && batch->count + FRAME_PARTS <= BATCH_PARTS; frame = frame->next) {
        add_part(batch, frame->scratch, PREFIX_SIZE);
        add_part(batch, frame->head, frame->head_size);
        for (size_t i = 0; i < frame->slice_count; i++)
            add_part(batch, frame->slices[i].data, frame->slices[i].size);
        add_part(batch, zeros, align8(frame->body_size) - frame->body_size);
    }
}

/* The frames up to `end` are off the queue already, since `sent` may do anything. */
static void report(const struct tcp *tcp, convene_frame *frame, const convene_frame *end,
                   bool left) {
    for (convene_frame *next; frame != end; frame = next) {
        next = frame->next;
        tcp->host->sent(frame, left);
    }
}

static void advance(struct connection *connection, size_t size) {
    convene_frame *done = connection->first;
    connection->written += size;
    while (connection->first && connection->written >= wire_size(connection->first)) {
        connection->written -= wire_size(connection->first);
        connection->first = connection->first->next;
    }
    report(connection->tcp, done, connection->first, true);
}

void connection_drop_queue(struct connection *connection) {
    convene_frame *frames = connection->first;
    connection->first = NULL;
    report(connection->tcp, frames, NULL, false);
}

/* The reader goes on, and meets the end of its input after what has arrived. */
static void stop_writing(struct connection *connection, int number) {
    connection->write_error = number;
    shutdown(connection->fd, SHUT_RD);
    connection_drop_queue(connection);
}

static ssize_t write_parts(int fd, struct batch *batch) {
    if (batch->size > FLAT_MOST) {
        struct msghdr message = {.msg_iov = batch->parts, .msg_iovlen = batch->count};
        return sendmsg(fd, &message, MSG_NOSIGNAL);
    }
    unsigned char flat[FLAT_MOST], *at = flat;
    for (size_t i = 0; i < batch->count; i++)
        at = mempcpy(at, batch->parts[i].iov_base, batch->parts[i].iov_len);
    return send(fd, flat, batch->size, MSG_NOSIGNAL);
}

/* Returns whether the socket may take more. */
static bool write_batch(struct connection *connection) {
    struct batch batch;
    gather(&batch, connection);
    ssize_t size = write_parts(connection->fd, &batch);
    if (size >= 0) {
        advance(connection, (size_t)size);
        return (size_t)size == batch.size;
    }
    if (errno == EINTR) return true;
    if (errno != EAGAIN) stop_writing(connection, errno);
    return false;
}

void connection_flush(struct connection *connection) {
    connection->flushing = true;
    for (int i = 0; i < WRITES_AT_ONCE && connection->first && write_batch(connection);) i++;
    connection->flushing = false;
    bool blocked = connection->first;
    if (connection->state != CONNECTION_UP || blocked == connection->blocked) return;
    const convene_transport_host *host = connection->tcp->host;
    unsigned events = CONVENE_READABLE | (blocked ? CONVENE_WRITABLE : 0);
    if (host->watch(host, connection->fd, events, &connection->watcher) == CONVENE_OK)
        connection->blocked = blocked;
    else
        stop_writing(connection, ENOMEM);
}

void connection_send(struct connection *connection, convene_frame *frame) {
    if (connection->state != CONNECTION_UP || connection->write_error) {
        connection->tcp->host->sent(frame, false);
        return;
    }
    store64(frame->scratch, (uint64_t)frame->body_size << 32 | frame->head_size);
    frame->next = NULL;
    *(connection->first ? &connection->last->next : &connection->first) = frame;
    connection->last = frame;
    if (!connection->blocked && !connection->flushing) connection_flush(connection);
}
