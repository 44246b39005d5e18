/* Files each received message with its channel, and later turns them into frames, in order. */
#include "transport/carried/carried.h"

/* This is longer than the link's delay, so that the link's acknowledgement can carry this one. */
#define ACK_DELAY (50 * MILLISECOND)

enum { ACCEPTING_MAX = 4 }; /* is the limit for one peer; the oldest gives way */

static int note_open(convene_carrier *carrier, struct peer *peer, const struct header *header) {
    struct channel *channel, *oldest = NULL;
    int accepting = 0;
    DL_FOREACH (peer->channels, channel) {
        if (channel->peer_id == header->from) break;
        if (channel->state == CHANNEL_ACCEPTING && accepting++ == 0) oldest = channel;
    }
    if (!channel && accepting >= ACCEPTING_MAX) {
        oldest->expires = 0;
        carried_wake(oldest);
        return CONVENE_ELIMIT;
    }
    if (!channel) channel = carried_channel_new(carrier, peer, CHANNEL_ACCEPTING);
    if (!channel) return CONVENE_ENOMEM;
    if (channel->state != CHANNEL_ACCEPTING) return CONVENE_OK;
    channel->peer_id = header->from;
    channel->ack_at = 0;
    carried_wake(channel);
    return CONVENE_OK;
}

static int note_numbered(struct channel *channel, const struct header *header,
                         const unsigned char *payload, size_t size) {
    const convene_transport_host *host = channel->carrier->host;
    struct message **slot = &channel->inbox[header->number % WINDOW];
    if (header->number - channel->consumed >= WINDOW || *slot) {
        channel->ack_at = 0; /* a repeat: the peer may have missed an acknowledgement */
        return CONVENE_OK;
    }
    struct message *message = host->allocate(host, sizeof *message + size);
    if (!message) return CONVENE_ENOMEM;
    *message = (struct message){*header, size};
    memcpy(message->payload, payload, size);
    *slot = message;
    channel->waiting++;
    return CONVENE_OK;
}

/* The answer waits for progress, since the host does not expect a send inside deliver. One is
 * enough: the peer repeats what goes unanswered. */
static void disown(convene_carrier *carrier, struct peer *peer, const struct header *header) {
    peer->reset = (struct header){.kind = MESSAGE_RESET, .from = header->to, .to = header->from};
    timer_set(&carrier->timers, &peer->reset_timer, 0);
}

static struct channel *addressee(const struct peer *peer, const struct header *header) {
    struct channel *channel;
    DL_SEARCH_SCALAR(peer->channels, channel, id, header->to);
    if (channel && !channel->peer_id && header->kind == MESSAGE_ACCEPT)
        channel->peer_id = header->from;
    return channel && channel->peer_id == header->from ? channel : NULL;
}

int convene_carrier_deliver(convene_carrier *carrier, int rank, const void *data, size_t size) {
    if (!carrier || !data) return CONVENE_EINVAL;
    if (!carrier->host) return CONVENE_ECLOSED;
    if (rank < 0 || rank >= carrier->host->members) return CONVENE_EINVAL;
    struct header header;
    if (!carried_header_load(&header, data, size)) return CONVENE_EPROTOCOL;
    struct peer *peer = carried_peer(carrier, rank);
    if (!peer) return CONVENE_ENOMEM;
    if (header.kind == MESSAGE_OPEN) return note_open(carrier, peer, &header);

    struct channel *channel = addressee(peer, &header);
    if (!channel) {
        if (header.kind != MESSAGE_RESET && header.to) disown(carrier, peer, &header);
        return CONVENE_OK;
    }
    carried_wake(channel);
    channel->was_reset |= header.kind == MESSAGE_RESET;
    if (header.kind != MESSAGE_RESET &&
        header.consumed - channel->peer_consumed <= channel->numbered - channel->peer_consumed) {
        channel->peer_consumed = header.consumed;
        channel->peer_has_gap = header.has_gap;
    }
    if (header.kind > MESSAGE_CLOSE) return CONVENE_OK;
    return note_numbered(channel, &header, (const unsigned char *)data + HEADER_SIZE,
                         size - HEADER_SIZE);
}

static void take_start(struct channel *channel, const struct message *message) {
    const convene_transport_host *host = channel->carrier->host;
    if (message->header.kind != MESSAGE_START) {
        channel->state = CHANNEL_ENDED;
        return;
    }
    channel->state = CHANNEL_OPEN;
    channel->expires = CONVENE_NEVER;
    channel->owner = host->accepted(host, channel);
    if (!channel->owner && channel->state == CHANNEL_OPEN)
        carried_disconnect(channel->carrier, channel);
}

static void take(struct channel *channel, const struct message *message) {
    const convene_transport_host *host = channel->carrier->host;
    const struct header *header = &message->header;
    struct arrival *arrival = &channel->arrival;
    if (header->kind == MESSAGE_CLOSE) {
        carried_break(channel, CONVENE_PEER_CANNOT_TELL, "the peer closed the channel");
        return;
    }
    bool begins = header->kind == MESSAGE_FRAME && !arrival->head_size;
    if (begins && !arrival_begin(arrival, host, channel->owner, message->payload, header->head_size,
                                 header->body_size))
        return;
    if (channel->state != CHANNEL_OPEN) return;
    if ((begins || header->kind == MESSAGE_MORE) &&
        arrival_add(arrival, message->payload + header->head_size,
                    message->size - header->head_size))
        arrival_deliver_if_whole(arrival, host, channel->owner);
    else
        carried_break(channel, CONVENE_PEER_CANNOT_TELL, "the peer sent a message out of turn");
}

/* A closing channel consumes too, so that a peer which is also closing can finish. */
void carried_consume(struct channel *channel) {
    for (int turn = 0; turn < WINDOW && channel->state != CHANNEL_OPENING; turn++) {
        struct message **slot = &channel->inbox[channel->consumed % WINDOW], *message = *slot;
        if (!message) break;
        *slot = NULL;
        channel->waiting--;
        bool is_urgent = ++channel->consumed - channel->told >= WINDOW / 2;
        channel->ack_at = is_urgent ? 0 : MIN(channel->ack_at, carried_now(channel) + ACK_DELAY);
        if (channel->state == CHANNEL_ACCEPTING)
            take_start(channel, message);
        else if (channel->state == CHANNEL_OPEN)
            take(channel, message);
        channel->carrier->host->release(message);
    }
}
