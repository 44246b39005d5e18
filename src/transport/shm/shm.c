/* Implements the shared-memory transport's table. It listens, and begins and ends each pipe. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/table.h"
#include "transport/builtin.h"
#include "transport/shm/local.h"
#include "transport/shm/pipe.h"

/* After accept has failed, the listener would be ready again at once, so it rests this long. */
#define ACCEPT_PAUSE (100 * MILLISECOND)

struct shm {
    const convene_transport_host *host;
    int listener;
    int64_t paused_until; /* is 0 while the listener is watched */
    /* A disconnected one stays until the next progress, since callers may still use it. */
    struct pipe *pipes;
    char address[17];
    struct user_cache users;
};

static int shm_open_transport(const convene_transport_host *host, void *arg, void **self,
                              convene_error *error) {
    (void)arg;
    uint64_t name;
    struct shm *shm = host->allocate(host, sizeof *shm);
    if (!shm) return error_no_memory(error);
    *shm = (struct shm){.host = host, .listener = local_listen(&name)};
    int status = shm->listener < 0 ? CONVENE_ESYSTEM
                                   : host->watch(host, shm->listener, CONVENE_READABLE, NULL);
    if (status != CONVENE_OK) {
        error_set_errno(error, status, errno, "cannot listen on a Unix socket");
        if (shm->listener >= 0) close(shm->listener);
        host->release(shm);
        return status;
    }
    snprintf(shm->address, sizeof shm->address, "%016" PRIx64, name);
    *self = shm;
    return CONVENE_OK;
}

static void free_pipe(struct shm *shm, struct pipe *pipe) {
    DL_DELETE(shm->pipes, pipe);
    segment_free(&pipe->segment);
    shm->host->release(pipe);
}

static void shm_close(void *self) {
    struct shm *shm = self;
    while (shm->pipes) free_pipe(shm, shm->pipes);
    shm->host->watch(shm->host, shm->listener, 0, NULL);
    close(shm->listener);
    shm->host->release(shm);
}

static const char *shm_address(void *self) { return ((struct shm *)self)->address; }

/* Takes ownership of the descriptor. Returns NULL without memory. */
static struct pipe *pipe_new(struct shm *shm, int fd) {
    struct pipe *pipe = shm->host->allocate(shm->host, sizeof *pipe);
    if (!pipe || shm->host->watch(shm->host, fd, CONVENE_READABLE, pipe) != CONVENE_OK) {
        shm->host->release(pipe);
        close(fd);
        return NULL;
    }
    *pipe = (struct pipe){.host = shm->host, .fd = fd, .room_until = RING_SIZE};
    DL_APPEND(shm->pipes, pipe);
    return pipe;
}

static void shm_disconnect(void *self, void *connection) {
    (void)self;
    struct pipe *pipe = connection;
    pipe->channel = NULL;
    pipe->host->watch(pipe->host, pipe->fd, 0, NULL);
    local_hang_up(pipe->fd);
    arrival_drop(&pipe->arrival, pipe->host);
    frames_give_up(pipe->host, &pipe->queue);
}

static void take_side(struct pipe *pipe, int side) {
    struct pipe_side *sides = (void *)pipe->segment.base;
    segment_close_fd(&pipe->segment);
    pipe->own = &sides[side];
    pipe->peer = &sides[1 - side];
}

static int offer_segment(struct pipe *pipe, convene_error *error) {
    size_t size = 2 * sizeof(struct pipe_side);
    int status = segment_create(&pipe->segment, size, error);
    if (status == CONVENE_OK) status = segment_back(&pipe->segment, 0, size, error);
    if (status != CONVENE_OK) return status;
    if (!local_send(pipe->fd, "", 1, pipe->segment.fd))
        return error_set_errno(error, CONVENE_ESYSTEM, errno, "cannot pass shared memory");
    take_side(pipe, 0);
    return CONVENE_OK;
}

static int shm_connect(void *self, int rank, const char *address, convene_channel *channel,
                       void **connection, convene_error *error) {
    struct shm *shm = self;
    char *end;
    uint64_t name = strtoull(address, &end, 16);
    if (*end || end == address)
        return error_set(error, CONVENE_EINVAL, "rank %d offers no shared memory", rank);
    int fd = local_connect(&shm->users, name);
    if (fd < 0 && errno == EACCES)
        return error_set(error, CONVENE_EINVAL, "rank %d runs as another user", rank);
    if (fd < 0 && errno == ECONNREFUSED)
        return error_set(error, CONVENE_EINVAL, "rank %d is on another host or container", rank);
    if (fd < 0) return error_set_errno(error, CONVENE_ESYSTEM, errno, "cannot reach rank %d", rank);
    struct pipe *pipe = pipe_new(self, fd);
    if (!pipe) return error_no_memory(error);
    int status = offer_segment(pipe, error);
    if (status != CONVENE_OK) {
        shm_disconnect(self, pipe);
        return status;
    }
    pipe->channel = channel;
    pipe->owes_connected = true;
    *connection = pipe;
    return CONVENE_OK;
}

static void shm_send(void *self, void *connection, convene_frame *frame) {
    (void)self;
    struct pipe *pipe = connection;
    frames_push(&pipe->queue, frame);
    pipe_flush(pipe);
}

static void accept_one(struct shm *shm) {
    const convene_transport_host *host = shm->host;
    int fd = local_accept(&shm->users, shm->listener);
    if (fd < 0 && errno == EACCES) {
        host->count(host, CONVENE_COUNT_STRANGERS, 1);
    } else if (fd < 0 && errno != EAGAIN) {
        host->watch(host, shm->listener, 0, NULL);
        shm->paused_until = host->now(host) + ACCEPT_PAUSE;
    }
    struct pipe *pipe = fd < 0 ? NULL : pipe_new(shm, fd);
    if (!pipe) return;
    pipe->channel = host->accepted(host, pipe);
    if (!pipe->channel) shm_disconnect(shm, pipe);
}

static void read_socket(struct pipe *pipe) {
    char byte;
    int passed = -1;
    ssize_t size = local_receive(pipe->fd, &byte, 1, pipe->own ? NULL : &passed);
    pipe->has_hung_up = size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR);
    if (pipe->own || (size <= 0 && passed < 0)) return;
    if (passed >= 0 && segment_adopt(&pipe->segment, passed, NULL) == CONVENE_OK &&
        pipe->segment.size == 2 * sizeof(struct pipe_side))
        take_side(pipe, 1);
    else
        pipe->fault = "cannot map the peer's shared memory";
}

static void shm_poll(void *self, void *connection) {
    (void)self;
    struct pipe *pipe = connection;
    pipe_wake_up(pipe);
    if (pipe->owes_connected) {
        pipe->owes_connected = false;
        pipe->host->connected(pipe->channel);
    }
    pipe_receive(pipe);
    if (pipe->queue.first && !pipe->has_hung_up) pipe_flush(pipe);
    if (pipe->channel && (pipe->fault || pipe->has_hung_up))
        pipe->host->closed(pipe->channel,
                           pipe->fault || pipe->arrival.head_size ? CONVENE_PEER_CANNOT_TELL
                                                                  : CONVENE_PEER_HUNG_UP,
                           pipe->fault ? pipe->fault : "the peer closed its shared memory");
}

static void shm_ready(void *self, void *token, unsigned events) {
    (void)events;
    if (!token) {
        accept_one(self);
        return;
    }
    read_socket(token);
    shm_poll(self, token);
}

static void shm_progress(void *self) {
    struct shm *shm = self;
    const convene_transport_host *host = shm->host;
    if (shm->paused_until && host->now(host) >= shm->paused_until)
        shm->paused_until = host->watch(host, shm->listener, CONVENE_READABLE, NULL) == CONVENE_OK
                                ? 0
                                : host->now(host) + ACCEPT_PAUSE;
    for (struct pipe *pipe = shm->pipes, *next; pipe; pipe = next) {
        if (pipe->channel) shm_poll(shm, pipe);
        next = pipe->next;
        if (!pipe->channel) free_pipe(shm, pipe);
    }
}

static int64_t shm_deadline(void *self) {
    struct shm *shm = self;
    for (struct pipe *pipe = shm->pipes; pipe; pipe = pipe->next)
        if (!pipe->channel || pipe->owes_connected || !pipe_may_sleep(pipe)) return 0;
    return shm->paused_until ? shm->paused_until : CONVENE_NEVER;
}

/* Its socket is open, so the peer's process is there. */
static convene_peer_condition shm_condition(void *self, void *connection) {
    (void)self;
    (void)connection;
    return CONVENE_PEER_SILENT;
}

/* A pipe exists only if the kernel has confirmed the user, and nobody can relay between its
 * ends. */
static convene_peer_origin shm_origin(void *self, void *connection, uint64_t *mark) {
    (void)self;
    (void)connection;
    *mark = 1;
    return CONVENE_ORIGIN_OWN_USER;
}

const convene_transport shm_transport = {
    .size = sizeof shm_transport,
    .name = "shm",
    .flags = CONVENE_TRANSPORT_BORROWS,
    .open = shm_open_transport,
    .close = shm_close,
    .address = shm_address,
    .connect = shm_connect,
    .send = shm_send,
    .disconnect = shm_disconnect,
    .ready = shm_ready,
    .progress = shm_progress,
    .deadline = shm_deadline,
    .poll = shm_poll,
    .condition = shm_condition,
    .origin = shm_origin,
};
