/* Implements the carrier, and its table of transport functions. */
#include <errno.h>
#include <stdlib.h>
#include <sys/random.h>

#include "base/error.h"
#include "transport/builtin.h"
#include "transport/carried/carried.h"

enum { CHANNELS_PER_TURN = 64, FAILURES_FOR_NO_ANSWER = 4 };

convene_carrier *convene_carrier_new(convene_carry_fn send, void *arg) {
    convene_carrier *carrier = send ? malloc(sizeof *carrier) : NULL;
    if (carrier)
        *carrier =
            (convene_carrier){.send = send, .arg = arg, .limit = CONVENE_CARRIER_LIMIT_DEFAULT};
    return carrier;
}

int convene_carrier_set_limit(convene_carrier *carrier, size_t size) {
    if (!carrier || size < CONVENE_CARRIER_LIMIT_MIN) return CONVENE_EINVAL;
    carrier->limit = MIN(size, CONVENE_CARRIER_LIMIT_MAX);
    return CONVENE_OK;
}

void convene_carrier_free(convene_carrier *carrier) {
    if (carrier && carrier->host)
        carrier->is_freed = true;
    else
        free(carrier);
}

static int open_transport(const convene_transport_host *host, void *arg, void **self,
                          convene_error *error) {
    convene_carrier *carrier = arg;
    if (carrier->host)
        return error_set(error, CONVENE_EINVAL, "the carrier serves another context already");
    /* Ids must differ from those of an earlier process of this rank, and never reach 0. */
    if (getentropy(&carrier->last_id, sizeof carrier->last_id) != 0)
        return error_set_errno(error, CONVENE_ESYSTEM, errno, "getentropy");
    carrier->last_id >>= 1;
    carrier->host = host;
    *self = carrier;
    return CONVENE_OK;
}

static void close_transport(void *self) {
    convene_carrier *carrier = self;
    const convene_transport_host *host = carrier->host;
    struct peer *peer, *next;
    HASH_ITER (hh, carrier->peers, peer, next) {
        while (peer->channels) carried_channel_free(peer->channels);
        for (convene_parcel *segment = peer->lent; segment; segment = segment->next)
            segment->peer = NULL;
        timer_stop(&peer->reset_timer);
        HASH_DEL(carrier->peers, peer);
        host->release(peer);
    }
    carrier->host = NULL;
    if (carrier->is_freed) free(carrier);
}

static int connect_to(void *self, int rank, const char *address, convene_channel *owner,
                      void **connection, convene_error *error) {
    (void)address;
    struct peer *peer = carried_peer(self, rank);
    struct channel *channel = peer ? carried_channel_new(self, peer, CHANNEL_OPENING) : NULL;
    if (!channel) return error_no_memory(error);
    channel->owner = owner;
    *connection = channel;
    return CONVENE_OK;
}

static void progress(void *self) {
    convene_carrier *carrier = self;
    timers_fire(&carrier->timers, carrier->host->now(carrier->host), CHANNELS_PER_TURN);
}

static int64_t deadline(void *self) { return timers_next(&((convene_carrier *)self)->timers); }

/* The host's taking a message says nothing about the peer, so only failures count. */
static convene_peer_condition condition(void *self, void *connection) {
    (void)self;
    const struct channel *channel = connection;
    return channel->failures >= FAILURES_FOR_NO_ANSWER ? CONVENE_PEER_NO_ANSWER
                                                       : CONVENE_PEER_CANNOT_TELL;
}

const convene_transport carried_transport = {
    .size = sizeof(convene_transport),
    .name = "carried",
    .flags = CONVENE_TRANSPORT_BY_RANK,
    .open = open_transport,
    .close = close_transport,
    .connect = connect_to,
    .send = carried_send,
    .disconnect = carried_disconnect,
    .progress = progress,
    .deadline = deadline,
    .condition = condition,
};
