/* Encodes messages, and tracks those that the host holds. */
#include "base/codec.h"
#include "transport/carried/carried.h"

enum {
    MARK = 0xc1, /* the first byte: this protocol and its version */
    LENT_MAX = 4 * WINDOW
};

static void header_store(unsigned char *at, const struct header *header) {
    at[0] = MARK;
    at[1] = (unsigned char)header->kind;
    at[2] = header->has_gap;
    at[3] = (unsigned char)header->head_size;
    store32(at + 4, (uint32_t)header->body_size);
    store64(at + 8, header->from);
    store64(at + 16, header->to);
    store32(at + 24, header->number);
    store32(at + 28, header->consumed);
}

bool carried_header_load(struct header *header, const unsigned char *bytes, size_t size) {
    if (size < HEADER_SIZE || size > CONVENE_CARRIER_LIMIT_MAX || bytes[0] != MARK) return false;
    *header = (struct header){.kind = (enum message_kind)bytes[1],
                              .has_gap = bytes[2],
                              .head_size = bytes[3],
                              .body_size = load32(bytes + 4),
                              .from = load64(bytes + 8),
                              .to = load64(bytes + 16),
                              .number = load32(bytes + 24),
                              .consumed = load32(bytes + 28)};
    size -= HEADER_SIZE;
    if (header->kind < MESSAGE_START || header->kind > MESSAGE_RESET || !header->from) return false;
    if (header->kind == MESSAGE_FRAME)
        return frame_sizes_are_valid(header->head_size, header->body_size) &&
               size >= header->head_size && size - header->head_size <= header->body_size;
    return header->head_size == 0 && (header->kind == MESSAGE_MORE || size == 0);
}

convene_parcel *carried_segment_new(const convene_carrier *carrier, size_t payload) {
    const convene_transport_host *host = carrier->host;
    convene_parcel *segment = host->allocate(host, sizeof *segment + HEADER_SIZE + payload);
    if (segment)
        *segment = (convene_parcel){.release = host->release, .size = HEADER_SIZE + payload};
    return segment;
}

bool carried_lend(convene_carrier *carrier, struct peer *peer, convene_parcel *segment) {
    if (peer->lent_count == LENT_MAX) return false;
    struct channel *channel = segment->channel;
    if (channel) {
        segment->header.from = channel->id;
        segment->header.to = channel->peer_id;
        segment->header.consumed = channel->told = channel->consumed;
        segment->header.has_gap = channel->waiting && !channel->inbox[channel->consumed % WINDOW];
        channel->ack_at = CONVENE_NEVER;
    }
    header_store(segment->bytes, &segment->header);
    segment->state = SEGMENT_LENT;
    segment->peer = peer;
    DL_APPEND(peer->lent, segment);
    peer->lent_count++;
    if (carrier->is_freed)
        convene_carrier_done(segment, CONVENE_ECLOSED);
    else
        carrier->send(peer->rank, segment->bytes, segment->size, segment, carrier->arg);
    return true;
}

bool carried_signal(convene_carrier *carrier, struct peer *peer, struct channel *channel,
                    struct header header) {
    convene_parcel *segment = carried_segment_new(carrier, 0);
    if (!segment) return false;
    segment->header = header;
    segment->channel = channel;
    if (carried_lend(carrier, peer, segment)) return true;
    segment->release(segment);
    return false;
}

void carried_segment_drop(convene_parcel *segment) {
    segment->is_kept = false;
    if (segment->state != SEGMENT_LENT) segment->release(segment);
}

void convene_carrier_done(convene_parcel *parcel, int status) {
    if (!parcel) return;
    if (parcel->peer) {
        DL_DELETE(parcel->peer->lent, parcel);
        parcel->peer->lent_count--;
    }
    struct channel *channel = parcel->channel;
    if (channel && status == CONVENE_OK) {
        channel->failures = 0;
    } else if (channel) {
        channel->send_failed = true;
        channel->was_refused |= status == CONVENE_EREFUSED;
        channel->ack_at = 0; /* every message carries an acknowledgement, which is now lost */
    }
    if (channel && (!channel->flushing || channel->was_refused)) carried_wake(channel);
    parcel->state = status == CONVENE_OK ? SEGMENT_GONE : SEGMENT_DUE;
    parcel->has_left |= status == CONVENE_OK;
    if (channel) channel->flush_again = true;
    if (!parcel->is_kept) parcel->release(parcel);
}
