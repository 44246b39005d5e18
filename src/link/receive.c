/* Turns frames into messages. It drops repeats, joins chunks, and notes the acknowledgements that
 * are owed. */
#include "link/inner.h"

/* An acknowledgement leaves at once when this much is owed, so that the sender's memory stays
 * small where nothing flows back. */
enum { ACK_WEIGHT = 512 * 1024, MESSAGE_WEIGHT = ACK_WEIGHT / 32 };

/* A smaller message costs less to copy than to find a place for. */
enum { PLACED_LEAST = 4096 };

#define MESSAGE_SIZE_MAX (UINT64_C(1) << 46)

struct assembly {
    uint64_t total;
    convene_slice whole; /* if it has no buffer, the bytes are skipped */
};

struct chunk {
    struct stream *stream;
    uint64_t total, offset;
};

enum chunk_kind { CHUNK_MALFORMED, CHUNK_REPEATED, CHUNK_NEW };

/* A sender resumes from what was acknowledged, so chunks may overlap but never leave a gap. */
static enum chunk_kind read_chunk(struct link *link, const unsigned char *head, size_t head_size,
                                  size_t size, struct chunk *chunk) {
    if (head[0] != FRAME_DATA || head_size <= DATA_SIZE || head[DATA_LANE] >= LANES)
        return CHUNK_MALFORMED;
    struct stream *stream = &link->streams[head[DATA_LANE]];
    *chunk = (struct chunk){stream, load64(head + DATA_TOTAL), load64(head + DATA_OFFSET)};
    uint64_t start = load64(head + DATA_START);
    if (chunk->total > MESSAGE_SIZE_MAX || chunk->offset > chunk->total ||
        size > chunk->total - chunk->offset)
        return CHUNK_MALFORMED;
    if (start < stream->receiving) return CHUNK_REPEATED;
    if (start > stream->receiving || chunk->offset > stream->received ||
        (stream->assembly && stream->assembly->total != chunk->total))
        return CHUNK_MALFORMED;
    return CHUNK_NEW;
}

void assembly_free(struct stream *stream) {
    if (stream->assembly) slice_drop(&stream->assembly->whole);
    pool_free(stream->assembly);
    stream->assembly = NULL;
}

void assembly_recall(struct link *link, const convene_buffer *loan) {
    struct stream *stream = &link->streams[LANE_DATA];
    struct pool *pool = link->links->loop->pool;
    if (!stream->assembly || stream->assembly->whole.buffer != loan) return;
    convene_slice lent = stream->assembly->whole;
    if (slice_new(pool, lent.size, &stream->assembly->whole) == CONVENE_OK)
        pool_copy(pool, stream->assembly->whole.data, lent.data, stream->received);
    buffer_drop(lent.buffer);
}

/* With `only_placed`, this also returns NULL if the message has no place of its own. */
static struct assembly *assembly_for(struct link *link, const struct chunk *chunk,
                                     const unsigned char *head, size_t head_size,
                                     bool only_placed) {
    struct links *links = link->links;
    struct stream *stream = chunk->stream;
    if (stream->assembly) return stream->assembly;
    struct arrival arrival = {head + DATA_SIZE, head_size - DATA_SIZE, chunk->total, NULL};
    convene_slice place;
    bool is_placed = head[DATA_LANE] == LANE_DATA && chunk->total >= PLACED_LEAST &&
                     links->owner->place(links->arg, link, &arrival, &place);
    if (only_placed && !is_placed) return NULL;
    stream->assembly = pool_zalloc(links->loop->pool, sizeof *stream->assembly);
    if (!stream->assembly) return NULL;
    stream->assembly->total = chunk->total;
    if (is_placed)
        stream->assembly->whole = slice_hold(place);
    else if (links->owner->wants(links->arg, link, &arrival))
        slice_new(links->loop->pool, chunk->total, &stream->assembly->whole);
    return stream->assembly;
}

bool receive_place(convene_channel *channel, const unsigned char *head, size_t head_size,
                   size_t body_size, convene_slice *body) {
    struct chunk chunk;
    if (read_chunk(channel->link, head, head_size, body_size, &chunk) != CHUNK_NEW) return false;
    struct assembly *assembly =
        assembly_for(channel->link, &chunk, head, head_size, body_size == chunk.total);
    if (!assembly || !assembly->whole.buffer) return false;
    if (buffer_is_loan(assembly->whole.buffer)) {
        if (!channel_borrows(channel)) return false;
        channel->landing = assembly->whole.buffer;
    }
    *body = slice_hold(slice_part(assembly->whole, chunk.offset, body_size));
    return true;
}

static int deliver(struct link *link, const struct chunk *chunk, const unsigned char *head,
                   size_t head_size, const convene_slice *body) {
    struct links *links = link->links;
    struct stream *stream = chunk->stream;
    links->loop->counters[CONVENE_COUNT_MESSAGES_RECEIVED]++;
    links->loop->counters[CONVENE_COUNT_BYTES_RECEIVED] += chunk->total;
    link->counts.received += chunk->total;
    /* The message counts as received before its delivery, so that an answer acknowledges it. */
    uint64_t start = stream->receiving;
    uint64_t frames = links->loop->counters[CONVENE_COUNT_FRAMES_SENT];
    stream->receiving += chunk->total + 1;
    struct arrival arrival = {head + DATA_SIZE, head_size - DATA_SIZE, chunk->total, body};
    int status = head[DATA_SIZE] == MESSAGE_DIRECT_ADDRESS
                     ? link_on_direct_address(link, &arrival)
                     : links->owner->on_message(links->arg, link, &arrival);
    if (status != CONVENE_ENOMEM || link_has_ended(link)) return status;
    bool may_be_acknowledged =
        frames != links->loop->counters[CONVENE_COUNT_FRAMES_SENT] || chunk->offset > 0;
    if (may_be_acknowledged)
        links->owner->on_failure(links->arg, status, "out of memory for a message");
    else
        stream->receiving = start;
    return status;
}

static int on_chunk(struct link *link, const struct chunk *chunk, const unsigned char *head,
                    size_t head_size, const convene_slice *body) {
    struct pool *pool = link->links->loop->pool;
    struct stream *stream = chunk->stream;
    if (body->size == chunk->total && !stream->assembly && (uintptr_t)body->data % 8 == 0)
        return deliver(link, chunk, head, head_size, body);

    struct assembly *assembly = assembly_for(link, chunk, head, head_size, false);
    if (!assembly) return CONVENE_ENOMEM;
    if (assembly->whole.buffer && body->data != assembly->whole.data + chunk->offset)
        pool_copy(pool, assembly->whole.data + chunk->offset, body->data, body->size);
    stream->received = MAX(stream->received, chunk->offset + body->size);
    if (stream->received < chunk->total) return CONVENE_OK;

    convene_slice whole = slice_hold(assembly->whole);
    assembly_free(stream);
    stream->received = 0;
    int status = deliver(link, chunk, head, head_size, whole.buffer ? &whole : NULL);
    slice_drop(&whole);
    return status;
}

static int on_data(convene_channel *channel, const unsigned char *head, size_t head_size,
                   const convene_slice *body) {
    struct link *link = channel->link;
    struct chunk chunk;
    enum chunk_kind kind = read_chunk(link, head, head_size, body->size, &chunk);
    if (kind == CHUNK_MALFORMED) return CONVENE_EPROTOCOL;
    channel->was_used = true;
    link->owed_weight += MESSAGE_WEIGHT + (uint32_t)body->size;
    int status = kind == CHUNK_NEW ? on_chunk(link, &chunk, head, head_size, body) : CONVENE_OK;
    if (status != CONVENE_OK || channel->state == CHANNEL_GONE) return status;
    if (link->owed_weight >= ACK_WEIGHT || (link->owed_weight && head[DATA_WANTS_ACK]))
        link_signal(link, channel, FRAME_ACK);
    else if (link->owed_weight)
        link_owe_ack(link);
    return CONVENE_OK;
}

static int on_frame(convene_channel *channel, const unsigned char *head, size_t head_size,
                    const convene_slice *body) {
    struct link *link = channel->link;
    if (head[0] < FRAME_DATA || head[0] > FRAME_PARK) return CONVENE_OK;
    if (head_size < SIGNAL_SIZE) return CONVENE_EPROTOCOL;
    /* Pings and control messages also come across a one-way cut, so they do not show that the peer
     * hears this member. Data counts, since the peer's answer may be queued behind it. */
    if (head[0] == FRAME_DATA ? head[DATA_LANE] == LANE_DATA : head[0] != FRAME_PING)
        link->asked_at = 0;
    for (enum lane lane = 0; lane < LANES; lane++)
        if (!stream_on_ack(link, lane, load64(head + DATA_ACKS + 8 * lane)))
            return CONVENE_EPROTOCOL;
    switch (head[0]) {
    case FRAME_DATA: return on_data(channel, head, head_size, body);
    case FRAME_ACK:
        if (link->timed_at && !link->round_trip)
            link->round_trip = MAX(loop_clock(link->links->loop) - link->timed_at, 1);
        return CONVENE_OK;
    case FRAME_PING: link_signal(link, channel, FRAME_ACK); return CONVENE_OK;
    case FRAME_PARK: link_on_parked(link, channel); return CONVENE_OK;
    default: return CONVENE_OK;
    }
}

int link_decode(const struct link *link, const struct arrival *arrival, wire_layout *layout,
                void *message) {
    const struct links *links = link->links;
    if (!arrival->body) return CONVENE_ENOMEM;
    return wire_decode(links->loop->pool, links->options.members, *arrival->body, layout, message);
}

void receive_break_off(convene_channel *channel, int status) {
    if (status == CONVENE_ENOMEM && channel_is_established(channel))
        channel->link->lacks_frames = true;
    channel_break(channel, CONVENE_PEER_CANNOT_TELL, convene_strerror(status));
}

void receive_frame(convene_channel *channel, const unsigned char *head, size_t head_size,
                   const convene_slice *body) {
    int status = on_frame(channel, head, head_size, body);
    if (status == CONVENE_OK) return;
    loop_log(channel->links->loop, CONVENE_LOG_WARNING, "a frame of type %d from rank %d: %s",
             head[0], channel->rank, convene_strerror(status));
    receive_break_off(channel, status);
}
