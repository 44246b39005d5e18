/* This transport only lets the members of a host meet. Whoever binds the name is the first. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/table.h"
#include "base/util.h"
#include "transport/builtin.h"
#include "transport/shm/local.h"

/* A connect is retried, since the first member may be between its bind and its listen, or may have
 * just left. */
enum { TRIES = 3 };

struct peer {
    struct peer *prev, *next;
    int fd;
};

struct meeting {
    const convene_transport_host *host;
    int listener; /* is -1 unless this member is the first */
    struct peer *peers;
    convene_heard_fn heard;
    void *arg;
    struct user_cache users;
};

static int meeting_open(const convene_transport_host *host, void *arg, void **self,
                        convene_error *error) {
    (void)arg;
    struct meeting *meeting = *self = host->allocate(host, sizeof *meeting);
    if (!meeting) return error_no_memory(error);
    *meeting = (struct meeting){.host = host, .listener = -1};
    return CONVENE_OK;
}

static void hang_up(const struct meeting *meeting, int fd) {
    meeting->host->watch(meeting->host, fd, 0, NULL);
    local_hang_up(fd);
}

static void stop_listening(struct meeting *meeting) {
    if (meeting->listener >= 0) hang_up(meeting, meeting->listener);
    meeting->listener = -1;
}

/* Takes ownership of the descriptor. Returns NULL without memory. */
static struct peer *peer_new(struct meeting *meeting, int fd) {
    const convene_transport_host *host = meeting->host;
    struct peer *peer = host->allocate(host, sizeof *peer);
    if (!peer || host->watch(host, fd, CONVENE_READABLE, peer) != CONVENE_OK) {
        host->release(peer);
        local_hang_up(fd);
        return NULL;
    }
    peer->fd = fd;
    DL_APPEND(meeting->peers, peer);
    return peer;
}

static void peer_free(struct meeting *meeting, struct peer *peer) {
    hang_up(meeting, peer->fd);
    DL_DELETE(meeting->peers, peer);
    meeting->host->release(peer);
}

static void meeting_part(void *self, void *peer) {
    struct meeting *meeting = self;
    if (peer) {
        peer_free(meeting, peer);
        return;
    }
    stop_listening(meeting);
    while (meeting->peers) peer_free(meeting, meeting->peers);
}

static void meeting_close(void *self) {
    struct meeting *meeting = self;
    meeting_part(meeting, NULL);
    meeting->host->release(meeting);
}

static int meeting_meet(void *self, uint64_t name, convene_heard_fn heard, void *arg,
                        void **first) {
    struct meeting *meeting = self;
    meeting->heard = heard;
    meeting->arg = arg;
    *first = NULL;
    name = hash_mix(name, geteuid());
    for (int tries = 0; tries < TRIES; tries++) {
        meeting->listener = local_listen_as(name);
        if (meeting->listener >= 0) {
            int status =
                meeting->host->watch(meeting->host, meeting->listener, CONVENE_READABLE, NULL);
            if (status != CONVENE_OK) stop_listening(meeting);
            return status;
        }
        int fd = errno == EADDRINUSE ? local_connect(&meeting->users, name) : -1;
        if (fd >= 0) return (*first = peer_new(meeting, fd)) ? CONVENE_OK : CONVENE_ENOMEM;
        if (errno != ECONNREFUSED) break;
    }
    return CONVENE_ESYSTEM;
}

static void meeting_tell(void *self, void *handle, const convene_slice *note) {
    (void)self;
    const struct peer *peer = handle;
    if (!local_send(peer->fd, note->data, note->size, -1)) local_break(peer->fd);
}

static void accept_one(struct meeting *meeting) {
    int fd = local_accept(&meeting->users, meeting->listener);
    if (fd >= 0)
        peer_new(meeting, fd);
    else if (errno == EACCES)
        meeting->host->count(meeting->host, CONVENE_COUNT_STRANGERS, 1);
    else if (errno != EAGAIN && errno != EINTR)
        stop_listening(meeting);
}

static void meeting_ready(void *self, void *token, unsigned events) {
    (void)events;
    struct meeting *meeting = self;
    const struct peer *peer = token;
    if (!peer) {
        accept_one(meeting);
        return;
    }
    _Alignas(8) unsigned char bytes[CONVENE_NOTE_MAX];
    ssize_t size = local_receive(peer->fd, bytes, sizeof bytes, NULL);
    if (size < 0 && (errno == EAGAIN || errno == EINTR)) return;
    meeting->heard(meeting->arg, token,
                   size > 0 ? &(convene_slice){NULL, bytes, (size_t)size} : NULL);
}

const convene_transport meeting_transport = {
    .size = sizeof meeting_transport,
    .name = "meeting",
    .open = meeting_open,
    .close = meeting_close,
    .ready = meeting_ready,
    .meet = meeting_meet,
    .tell = meeting_tell,
    .part = meeting_part,
};
