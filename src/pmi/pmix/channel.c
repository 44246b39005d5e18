#include "pmi/pmix/channel.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/error.h"
#include "base/util.h"

#define READ_SIZE (60 * KIB)
/* A child that leaves more than this unread counts as lost. */
#define BACKLOG_MAX (2 * (size_t)MESSAGE_MAX)

static bool make_pair(int *near_end, int *far_end) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) return false;
    *near_end = ends[0];
    /* The copy avoids the descriptor numbers at which the child gets its ends. */
    *far_end = fcntl(ends[1], F_DUPFD_CLOEXEC, PMIXD_GATE + 1);
    close(ends[1]);
    return *far_end >= 0;
}

int channel_open(struct channel *channel, struct pool *pool, int far_ends[2],
                 convene_error *error) {
    *channel = (struct channel){-1, -1, epoll_create1(EPOLL_CLOEXEC), .output.pool = pool};
    far_ends[0] = far_ends[1] = -1;
    bool is_made = channel->epoll >= 0 && make_pair(&channel->socket, &far_ends[0]) &&
                   make_pair(&channel->gate, &far_ends[1]) &&
                   epoll_ctl(channel->epoll, EPOLL_CTL_ADD, channel->socket,
                             &(struct epoll_event){.events = EPOLLIN}) == 0;
    if (!is_made)
        return error_set_errno(error, CONVENE_ESYSTEM, errno, "cannot make a PMIx server's socket");
    /* A large buffer lets a fence's data go in one write. The kernel may grant less. */
    setsockopt(channel->socket, SOL_SOCKET, SO_SNDBUF, &(int){4 * MIB}, sizeof(int));
    return CONVENE_OK;
}

void channel_hang_up(struct channel *channel) {
    if (channel->socket < 0) return;
    epoll_ctl(channel->epoll, EPOLL_CTL_DEL, channel->socket, NULL);
    close(channel->socket);
    channel->socket = -1;
}

void channel_close(struct channel *channel) {
    channel_hang_up(channel);
    if (channel->gate >= 0) close(channel->gate);
    if (channel->epoll >= 0) close(channel->epoll);
    slice_drop(&channel->output.bytes);
    pool_free(channel->input);
}

static void set_broken(struct channel *channel) {
    channel->is_broken = true;
    if (channel->socket >= 0) shutdown(channel->socket, SHUT_RDWR);
}

size_t channel_begin(struct channel *channel, struct message message) {
    size_t start = channel->output.bytes.size;
    write_raw(&channel->output, &message, sizeof message);
    return start;
}

void channel_end(struct channel *channel, size_t start) {
    convene_slice *bytes = &channel->output.bytes;
    if (channel->output.failed || bytes->size > BACKLOG_MAX) set_broken(channel);
    if (!channel->is_broken) {
        uint32_t size = (uint32_t)(bytes->size - start - sizeof(struct message));
        memcpy(bytes->data + start + offsetof(struct message, size), &size, sizeof size);
    }
    channel_flush(channel);
}

void channel_send(struct channel *channel, struct message message, const void *data, size_t size) {
    size_t start = channel_begin(channel, message);
    write_raw(&channel->output, data, size);
    channel_end(channel, start);
}

/* Errors are ignored. If the child has gone, a read finds that out after its last messages. */
void channel_flush(struct channel *channel) {
    convene_slice *bytes = &channel->output.bytes;
    bool is_backlogged = false;
    if (!channel->is_broken && channel->written < bytes->size) {
        ssize_t sent = send(channel->socket, bytes->data + channel->written,
                            bytes->size - channel->written, MSG_NOSIGNAL | MSG_DONTWAIT);
        channel->written += (size_t)MAX(sent, 0);
        is_backlogged = sent < 0 ? errno == EAGAIN : channel->written < bytes->size;
    }
    if (!is_backlogged) {
        slice_drop(bytes);
        channel->written = 0;
    }
    if (is_backlogged == channel->is_backlogged) return;
    channel->is_backlogged = is_backlogged;
    struct epoll_event event = {.events = is_backlogged ? EPOLLIN | EPOLLOUT : EPOLLIN};
    epoll_ctl(channel->epoll, EPOLL_CTL_MOD, channel->socket, &event);
}

bool channel_read(struct channel *channel) {
    if (channel->is_broken) return false;
    channel->filled -= channel->taken;
    if (channel->taken) memmove(channel->input, channel->input + channel->taken, channel->filled);
    channel->taken = 0;
    size_t room = MAX(READ_SIZE, channel->filled);
    char *input = pool_grow(channel->output.pool, channel->input, channel->filled + room);
    if (input) channel->input = input;
    ssize_t got = input ? recv(channel->socket, input + channel->filled, room, MSG_DONTWAIT) : 0;
    if (got == 0 || (got < 0 && errno != EAGAIN)) set_broken(channel);
    channel->filled += (size_t)MAX(got, 0);
    return got == (ssize_t)room;
}

bool channel_take(struct channel *channel, struct message *message, struct reader *data) {
    size_t left = channel->filled - channel->taken;
    if (left < sizeof *message) return false;
    const char *at = channel->input + channel->taken;
    memcpy(message, at, sizeof *message);
    if (message->size > MESSAGE_MAX) set_broken(channel);
    if (message->size > left - sizeof *message) return false;
    *data = reader_of(at + sizeof *message, message->size);
    channel->taken += sizeof *message + message->size;
    return true;
}
