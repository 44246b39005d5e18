/* Puts a channel's received packets in order, and turns them into frames. */
#include <rdma/fi_rma.h>

#include "transport/ofi/ofi.h"

static struct held_packet *keep(struct ofi *ofi, struct channel *channel,
                                const unsigned char *packet, size_t size) {
    struct held_packet *held = ofi->host->allocate(ofi->host, sizeof *held + size);
    if (!held) {
        channel_break(ofi, channel, "out of memory");
        return NULL;
    }
    held->size = size;
    memcpy(held->bytes, packet, size);
    return held;
}

static void count_consumed(struct ofi *ofi, struct channel *channel) {
    if (distance(channel->told, ++channel->consumed) >= WINDOW / 2)
        channel_owe(ofi, channel, PACKET_CREDIT);
}

static bool extents_add_up(const unsigned char *extents, size_t size, size_t total) {
    if (size % EXTENT_SIZE) return false;
    for (size_t at = 0; at < size; at += EXTENT_SIZE) {
        uint64_t extent = load64(extents + at + 16);
        if (extent == 0 || extent > total) return false;
        total -= (size_t)extent;
    }
    return total == 0;
}

static bool is_well_formed(const struct ofi *ofi, const struct channel *channel,
                           const struct header *header, const unsigned char *packet, size_t size) {
    const struct arrival *arrival = &channel->arrival;
    size_t start = HEADER_SIZE + header->head_size;
    if (channel->state == CHANNEL_CONNECTING) return header->kind == PACKET_ACCEPT;
    if (size < start) return false;
    if (header->kind == PACKET_MORE)
        return arrival->head_size && size - start <= arrival->body.size - arrival->filled;
    if (arrival->head_size || !frame_sizes_are_valid(header->head_size, header->body_size))
        return false;
    if (header->kind == PACKET_FRAME) return size - start <= header->body_size;
    return header->kind == PACKET_OFFER && ofi->has_rma &&
           extents_add_up(packet + start, size - start, header->body_size);
}

/* Requests the next piece of the offered body. */
static bool post_read(struct ofi *ofi, struct channel *channel) {
    struct arrival *arrival = &channel->arrival;
    const unsigned char *extent = channel->offer->bytes + channel->extent_at;
    size_t left = (size_t)load64(extent + 16) - channel->extent_done;
    size_t size = MIN(left, ofi->info->ep_attr->max_msg_size);
    struct operation *operation = operation_take(ofi);
    if (!operation) return channel_posted(ofi, channel, "fi_read", -FI_EAGAIN);

    operation->kind = OPERATION_READ;
    convene_slice into = slice_part(arrival->body, arrival->filled, size);
    ssize_t result = region_open(ofi, &operation->target, &into, FI_READ);
    if (result == 0)
        result =
            fi_read(ofi->endpoint, into.data, size, operation->target.descriptor, channel->peer,
                    load64(extent) + channel->extent_done, load64(extent + 8), &operation->context);
    if (!channel_posted(ofi, channel, "fi_read", result)) {
        operation_put_back(ofi, operation);
        return false;
    }
    operation_posted(ofi, operation, channel);
    ofi->host->count(ofi->host, CONVENE_COUNT_RDMA_READS, 1);
    ofi->host->count(ofi->host, CONVENE_COUNT_RDMA_BYTES, size);
    channel->reads++;
    arrival->filled += size;
    channel->extent_done = size < left ? channel->extent_done + size : 0;
    if (size == left) channel->extent_at += EXTENT_SIZE;
    return true;
}

/* Returns whether the offered body has been read and delivered. */
static bool read_body(struct ofi *ofi, struct channel *channel) {
    /* A peer that has closed may reuse its memory. It has not counted this frame as sent. */
    if (channel->peer_closed) return false;
    while (channel->extent_at < channel->offer->size)
        if (!post_read(ofi, channel)) return false;
    if (channel->reads) return false;
    ofi->host->release(channel->offer);
    channel->offer = NULL;
    channel->consumed++;
    channel->stalls = 0;
    channel_owe(ofi, channel, PACKET_CREDIT);
    arrival_deliver_if_whole(&channel->arrival, ofi->host, channel->owner);
    return true;
}

/* Handles the next packet in order. */
static void consume(struct ofi *ofi, struct channel *channel, const unsigned char *packet,
                    size_t size) {
    const convene_transport_host *host = ofi->host;
    struct header header = header_load(packet);
    size_t start = HEADER_SIZE + header.head_size;
    if (!is_well_formed(ofi, channel, &header, packet, size)) {
        channel_break(ofi, channel, "the peer sent a malformed packet");
        return;
    }
    if (header.kind == PACKET_ACCEPT) {
        count_consumed(ofi, channel);
        channel->state = CHANNEL_OPEN;
        channel->stalls = 0;
        host->connected(channel->owner);
        return;
    }
    if (header.kind != PACKET_MORE &&
        !arrival_begin(&channel->arrival, host, channel->owner, packet + HEADER_SIZE,
                       header.head_size, header.body_size))
        return;
    if (channel->state != CHANNEL_OPEN) return;
    if (header.kind == PACKET_OFFER) {
        channel->offer = keep(ofi, channel, packet, size);
        channel->extent_at = start;
        return;
    }
    arrival_add(&channel->arrival, packet + start, size - start);
    count_consumed(ofi, channel);
    arrival_deliver_if_whole(&channel->arrival, host, channel->owner);
}

void receive_resume(struct ofi *ofi, struct channel *channel) {
    while (channel->state < CHANNEL_BROKEN) {
        if (channel->offer) {
            if (read_body(ofi, channel)) continue;
            break;
        }
        struct held_packet **slot = &channel->held[channel->consumed % WINDOW], *held = *slot;
        if (!held) break;
        *slot = NULL;
        consume(ofi, channel, held->bytes, held->size);
        ofi->host->release(held);
    }
    if (channel->peer_closed && channel->state < CHANNEL_BROKEN &&
        (channel->offer || channel->consumed == channel->peer_total))
        channel_break(ofi, channel, "the peer closed the channel");
}

static void receive_numbered(struct ofi *ofi, struct channel *channel, uint16_t number,
                             const unsigned char *packet, size_t size) {
    unsigned ahead = distance(channel->consumed, number);
    struct held_packet **slot = &channel->held[number % WINDOW];
    if (ahead >= WINDOW || *slot || (ahead == 0 && channel->offer))
        channel_break(ofi, channel, "the peer sent a packet out of turn");
    else if (ahead == 0)
        consume(ofi, channel, packet, size);
    else
        *slot = keep(ofi, channel, packet, size);
    if (ahead == 0) receive_resume(ofi, channel);
}

void receive_packet(struct ofi *ofi, const unsigned char *packet, size_t size) {
    if (size < HEADER_SIZE) return;
    struct header header = header_load(packet);
    struct channel *channel;
    HASH_FIND(hh, ofi->channels, &header.channel, sizeof header.channel, channel);
    if (!channel) {
        if (header.kind == PACKET_CONNECT && !ofi->closing)
            channel_accept(ofi, header.channel, packet + HEADER_SIZE, size - HEADER_SIZE);
        return;
    }
    if (header.kind == PACKET_CLOSE) {
        channel->peer_closed = true;
        channel->peer_is_done = header.body_size == 0;
        channel->peer_total = header.number;
        channel_wake(ofi, channel);
    }
    if (channel->state >= CHANNEL_BROKEN) return;
    send_acknowledged(ofi, channel, header.consumed);
    if (header.kind == PACKET_PROBE) channel_owe(ofi, channel, PACKET_CREDIT);
    if (header.kind < PACKET_CONNECT) receive_numbered(ofi, channel, header.number, packet, size);
}

void receive_free(struct ofi *ofi, struct channel *channel) {
    for (size_t i = 0; i < WINDOW; i++) {
        ofi->host->release(channel->held[i]);
        channel->held[i] = NULL;
    }
    ofi->host->release(channel->offer);
    channel->offer = NULL;
    arrival_drop(&channel->arrival, ofi->host);
}
