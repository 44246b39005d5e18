/* Moves a channel through its states. */
#include "transport/carried/carried.h"

#define PATIENCE (30 * SECOND) /* bounds a channel that the library does not hold */

static void send_reset(struct timer *timer) {
    struct peer *peer = CONTAINER_OF(timer, struct peer, reset_timer);
    carried_signal(peer->carrier, peer, NULL, peer->reset);
}

struct peer *carried_peer(convene_carrier *carrier, int rank) {
    const convene_transport_host *host = carrier->host;
    struct peer *peer;
    HASH_FIND_INT(carrier->peers, &rank, peer);
    if (peer) return peer;
    peer = host_zalloc(host, sizeof *peer);
    if (!peer) return NULL;
    peer->rank = rank;
    peer->carrier = carrier;
    peer->reset_timer.fire = send_reset;
    HASH_ADD_INT(carrier->peers, rank, peer);
    if (peer->hh.tbl) return peer;
    host->release(peer);
    return NULL;
}

void carried_break(struct channel *channel, convene_peer_condition condition, const char *cause) {
    if (channel->state == CHANNEL_OPENING || channel->state == CHANNEL_OPEN) {
        channel->state = CHANNEL_BROKEN;
        channel->carrier->host->closed(channel->owner, condition, cause);
    } else if (channel->state != CHANNEL_BROKEN) {
        channel->state = CHANNEL_ENDED;
    }
}

static void start(struct channel *channel) {
    if (!carried_append(channel, MESSAGE_START)) {
        carried_break(channel, CONVENE_PEER_CANNOT_TELL, "out of memory");
        return;
    }
    channel->state = CHANNEL_OPEN;
    channel->timeouts = 0;
    channel->resend_at = CONVENE_NEVER;
    channel->carrier->host->connected(channel->owner);
}

static void serve(struct timer *timer) {
    struct channel *channel = CONTAINER_OF(timer, struct channel, timer);
    if (channel->state == CHANNEL_OPENING && channel->peer_id) start(channel);
    carried_consume(channel);
    if (channel->was_refused)
        carried_break(channel, CONVENE_PEER_GONE, "the host says that nobody is there");
    else if (channel->was_reset)
        carried_break(channel, CONVENE_PEER_CANNOT_TELL, "the peer dropped the channel");
    carried_flush(channel);
    bool has_closed = channel->state == CHANNEL_CLOSING && channel->acked == channel->numbered;
    if (has_closed || channel->state == CHANNEL_ENDED || carried_now(channel) >= channel->expires)
        carried_channel_free(channel);
}

struct channel *carried_channel_new(convene_carrier *carrier, struct peer *peer,
                                    enum channel_state state) {
    struct channel *channel = host_zalloc(carrier->host, sizeof *channel);
    if (!channel) return NULL;
    channel->timer.fire = serve;
    channel->carrier = carrier;
    channel->peer = peer;
    channel->state = state;
    channel->id = ++carrier->last_id;
    channel->resend_at = channel->expires = CONVENE_NEVER;
    if (state == CHANNEL_ACCEPTING) channel->expires = carried_now(channel) + PATIENCE;
    DL_APPEND(peer->channels, channel);
    carried_wake(channel);
    return channel;
}

void carried_channel_free(struct channel *channel) {
    const convene_transport_host *host = channel->carrier->host;
    for (convene_parcel *segment = channel->peer->lent; segment; segment = segment->next)
        if (segment->channel == channel) segment->channel = NULL;
    for (; channel->acked != channel->numbered; channel->acked++)
        carried_segment_drop(channel->window[channel->acked % WINDOW]);
    for (size_t i = 0; i < WINDOW; i++) host->release(channel->inbox[i]);
    arrival_drop(&channel->arrival, host);
    timer_stop(&channel->timer);
    DL_DELETE(channel->peer->channels, channel);
    host->release(channel);
}

void carried_disconnect(void *self, void *connection) {
    struct channel *channel = connection;
    bool lingers = channel->state == CHANNEL_OPEN && carried_append(channel, MESSAGE_CLOSE);
    if (!lingers && channel->peer_id && !channel->was_reset && !channel->was_refused)
        carried_signal(
            self, channel->peer, NULL,
            (struct header){.kind = MESSAGE_RESET, .from = channel->id, .to = channel->peer_id});
    channel->state = lingers ? CHANNEL_CLOSING : CHANNEL_ENDED;
    channel->expires = carried_now(channel) + PATIENCE;
    carried_wake(channel);
    carried_abandon(channel);
    carried_flush(channel);
}
