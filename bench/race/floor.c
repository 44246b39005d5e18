/* The floor: the same messages over bare connected sockets, with no framing, checks or library.
 * Every member knows every size, and a barrier's message is one byte.
 * Variants: algorithm=tree|doubling|ring, fanout=N, wait=sleep|yield|spin. */
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/util.h"
#include "racer.h"

/* This is what is left to move of a message. Its blocks are in two parts if they wrap around. */
struct message {
    int socket;
    struct iovec parts[2];
};

static const struct message NO_MESSAGE = {.socket = -1};

static int own_rank, member_count, *sockets;
static struct gathered result;
static void (*algorithm)(void);
static int fanout;
static bool sleeps, yields;

static int must(int status, const char *what) {
    if (status < 0) die("cannot %s: %s", what, strerror(errno));
    return status;
}

static size_t left_of(const struct message *message) {
    return message->parts[0].iov_len + message->parts[1].iov_len;
}

static bool move(struct message *message, bool sending, int flags) {
    if (left_of(message) == 0) return false;
    struct msghdr header = {.msg_iov = message->parts, .msg_iovlen = 2};
    ssize_t moved = sending ? sendmsg(message->socket, &header, flags)
                            : recvmsg(message->socket, &header, flags);
    if (moved < 0 && errno == EAGAIN) return false;
    if (moved <= 0) die("lost a connection");
    for (struct iovec *part = message->parts; moved > 0; part++) {
        size_t taken = MIN((size_t)moved, part->iov_len);
        *part = (struct iovec){(char *)part->iov_base + taken, part->iov_len - taken};
        moved -= (ssize_t)taken;
    }
    return true;
}

static void exchange(struct message out, struct message in) {
    while (left_of(&out) + left_of(&in) > 0) {
        bool sent = move(&out, true, sleeps && left_of(&in) == 0 ? 0 : MSG_DONTWAIT);
        bool received = move(&in, false, sleeps && left_of(&out) == 0 ? 0 : MSG_DONTWAIT);
        if (sent || received) continue;
        if (sleeps)
            poll((struct pollfd[]){{out.socket, POLLOUT, 0}, {in.socket, POLLIN, 0}}, 2, -1);
        if (yields) sched_yield();
    }
}

static struct message bytes(int peer, void *data, size_t size) {
    return (struct message){sockets[peer], {{data, size}, {NULL, 0}}};
}

static int wrap(int rank) { return (rank + member_count) % member_count; }

/* Makes a message of the blocks of `count` ranks from `first` on, to or from that peer. */
static struct message blocks_of(int peer, int first, int count) {
    static char token;
    if (result.offsets[member_count] == 0) return bytes(peer, &token, 1);
    first = wrap(first);
    int end = MIN(first + count, member_count);
    struct message message = bytes(peer, result.data + result.offsets[first],
                                   result.offsets[end] - result.offsets[first]);
    message.parts[1] = (struct iovec){result.data, result.offsets[first + count - end]};
    return message;
}

/* A subtree is a range of ranks: its root, then its children's ranges, all but the last as long. */
static int child_span(int span) { return (span - 1 + fanout - 1) / fanout; }

static void tree(void) {
    int parent = -1, first = 0, span = member_count;
    while (first != own_rank) {
        int step = child_span(span), child = own_rank - (own_rank - first - 1) % step;
        span = MIN(step, first + span - child);
        parent = first;
        first = child;
    }
    int end = first + span, step = child_span(span);
    for (int child = first + 1; child < end; child += step)
        exchange(NO_MESSAGE, blocks_of(child, child, MIN(step, end - child)));
    if (parent >= 0)
        exchange(blocks_of(parent, first, span), blocks_of(parent, end, member_count - span));
    for (int child = first + 1; child < end; child += step) {
        int has = MIN(step, end - child);
        exchange(blocks_of(child, child + has, member_count - has), NO_MESSAGE);
    }
}

static void doubling(void) {
    bool in_pairs = (member_count & (member_count - 1)) == 0;
    for (int has = 1; has < member_count; has *= 2) {
        if (in_pairs) {
            int peer = own_rank ^ has;
            exchange(blocks_of(peer, own_rank & -has, has), blocks_of(peer, peer & -has, has));
        } else {
            int count = MIN(has, member_count - has), from = wrap(own_rank + has);
            exchange(blocks_of(wrap(own_rank - has), own_rank, count),
                     blocks_of(from, from, count));
        }
    }
}

static void ring(void) {
    for (int step = 0; step < member_count - 1; step++)
        exchange(blocks_of(wrap(own_rank + 1), own_rank - step, 1),
                 blocks_of(wrap(own_rank - 1), own_rank - step - 1, 1));
}

static int listen_anywhere(struct sockaddr_in *address) {
    socklen_t size = sizeof *address;
    *address = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int listener = must(socket(AF_INET, SOCK_STREAM, 0), "make a socket");
    must(bind(listener, (struct sockaddr *)address, size), "bind");
    must(listen(listener, member_count), "listen");
    must(getsockname(listener, (struct sockaddr *)address, &size), "find its port");
    return listener;
}

/* Each member connects to every lower rank, and says which it is. */
static void connect_all(const struct sockaddr_in *addresses, int listener) {
    for (int rank = 0; rank < own_rank; rank++) {
        sockets[rank] = must(socket(AF_INET, SOCK_STREAM, 0), "make a socket");
        must(connect(sockets[rank], (const struct sockaddr *)&addresses[rank], sizeof *addresses),
             "connect");
        exchange(bytes(rank, &own_rank, sizeof own_rank), NO_MESSAGE);
    }
    for (int i = own_rank + 1; i < member_count; i++) {
        int rank = -1, accepted = must(accept(listener, NULL, NULL), "accept");
        exchange(NO_MESSAGE, (struct message){accepted, {{&rank, sizeof rank}, {NULL, 0}}});
        if (rank <= own_rank || rank >= member_count) die("an unknown rank connected");
        sockets[rank] = accepted;
    }
    for (int rank = 0, on = 1; rank < member_count; rank++)
        if (rank != own_rank)
            must(setsockopt(sockets[rank], IPPROTO_TCP, TCP_NODELAY, &on, sizeof on),
                 "set nodelay");
}

void racer_open(int members, int *rank) {
    member_count = members;
    sleeps = true;
    sockets = allocate((size_t)members, sizeof *sockets);
    int *listeners = allocate((size_t)members, sizeof *listeners);
    struct sockaddr_in *addresses = allocate((size_t)members, sizeof *addresses);
    for (int i = 0; i < members; i++) listeners[i] = listen_anywhere(&addresses[i]);
    *rank = own_rank = fork_members(members);
    connect_all(addresses, listeners[own_rank]);
    for (int i = 0; i < members; i++) close(listeners[i]);
    free(listeners);
    free(addresses);
}

void racer_prepare(const struct cell *cell, char *variant) {
    const char *wait = "sleep";
    algorithm = tree;
    fanout = member_count;
    for (const char *key, *value; variant_next(&variant, &key, &value);) {
        if (strcmp(key, "fanout") == 0) fanout = MAX(1, number_of(value));
        if (strcmp(key, "wait") == 0) wait = value;
        if (strcmp(value, "doubling") == 0) algorithm = doubling;
        if (strcmp(value, "ring") == 0) algorithm = ring;
    }
    sleeps = strcmp(wait, "sleep") == 0;
    yields = strcmp(wait, "yield") == 0;
    gathered_prepare(&result, cell);
}

void racer_close(void) {}

void contestant_run(const struct cell *cell, const void *const *blocks) {
    memcpy(result.data + result.offsets[own_rank], blocks[0], block_size(cell, own_rank));
    algorithm();
}

const void *contestant_result(const struct cell *cell, int rank, size_t *size) {
    (void)cell;
    return gathered_block(&result, rank, size);
}

void contestant_sum(double *values, int count) {
    size_t size = (size_t)count * sizeof *values;
    if (own_rank != 0) {
        exchange(bytes(0, values, size), NO_MESSAGE);
        exchange(NO_MESSAGE, bytes(0, values, size));
        return;
    }
    double *theirs = allocate(size, 1);
    for (int rank = 1; rank < member_count; rank++) {
        exchange(NO_MESSAGE, bytes(rank, theirs, size));
        for (int i = 0; i < count; i++) values[i] += theirs[i];
    }
    for (int rank = 1; rank < member_count; rank++) exchange(bytes(rank, values, size), NO_MESSAGE);
    free(theirs);
}
