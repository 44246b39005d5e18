/* Turns messages into frames. It cuts them, keeps to the window, takes acknowledgements and
 * resends. */
#include "link/inner.h"

/* A block of 1 MiB and its header fit in one frame. */
#define CHUNK (MIB + KIB)
/* A transport gets this much data at once, so a control message waits behind no more. */
#define WINDOW CHUNK
/* Sealed frames are smaller, so that one stays in the cache from the cipher to the send, and the
 * peer decrypts it while the next is encrypted. */
#define SEALED_CHUNK (256 * KIB + KIB)
/* A peer's kernel is assumed to hold this much for a process that does not read. */
#define HOST_HOLDS (32 * KIB)

static convene_channel *channel_for(const struct link *link, enum lane lane) {
    return link->paths[lane == LANE_DATA ? link_data_route(link) : ROUTE_BASE].open;
}

static void start_head(struct link *link, unsigned char *head, enum frame_type type,
                       enum lane lane) {
    store64(head, type | (uint64_t)lane << 8 * DATA_LANE);
    for (int i = 0; i < LANES; i++)
        store64(head + DATA_ACKS + 8 * i, stream_position(&link->streams[i]));
    timer_stop(&link->ack);
    link->owed_weight = 0;
}

void link_signal(struct link *link, convene_channel *channel, enum frame_type type) {
    unsigned char head[SIGNAL_SIZE];
    start_head(link, head, type, LANE_CONTROL);
    if (!channel_send(channel, head, sizeof head, NULL, 0, NULL)) link_owe_ack(link);
}

void link_time_round_trip(struct link *link) {
    link->round_trip = link->timed_at = 0;
    if (!link_is_open(link)) return;
    link->timed_at = loop_clock(link->links->loop);
    link_signal(link, link->paths[ROUTE_BASE].open, FRAME_PING);
}

void link_owe_ack(struct link *link) {
    link->owed_weight |= 1;
    loop_within(link->links->loop, &link->ack, ACK_DELAY);
}

void link_acknowledge(struct link *link) {
    convene_channel *channel = channel_for(link, link_is_open(link) ? LANE_CONTROL : LANE_DATA);
    if (link->owed_weight && channel) link_signal(link, channel, FRAME_ACK);
}

void link_on_ack_due(struct timer *timer) {
    link_acknowledge(CONTAINER_OF(timer, struct link, ack));
}

/* Gives the slices of the frame that begins at `offset`, and their size. Returns how many there
 * are. */
static size_t cut(const struct message *message, uint64_t offset, size_t most,
                  convene_slice *slices, size_t *size) {
    size_t count = 0;
    *size = 0;
    offset -= message->skipped;
    for (size_t i = 0; i < message->slice_count && count < CONVENE_SLICES_MAX && *size < most;
         i++) {
        convene_slice slice = message->slices[i];
        if (offset >= slice.size) {
            offset -= slice.size;
            continue;
        }
        slices[count] = slice_part(slice, offset, MIN(slice.size - offset, most - *size));
        *size += slices[count++].size;
        offset = 0;
    }
    return count;
}

static bool send_frame(struct link *link, enum lane lane, convene_channel *channel) {
    struct stream *stream = &link->streams[lane];
    struct message *message = stream->cursor;
    uint64_t offset = stream->cursor_offset;
    if (!message->start) {
        message->start = stream->next_start;
        stream->next_start += message->size + 1;
    } else if (message->start + offset < stream->furthest) {
        link->links->loop->counters[CONVENE_COUNT_FRAMES_RESENT]++;
        link->counts.resent++;
    }
    unsigned char head[CONVENE_HEAD_MAX];
    start_head(link, head, FRAME_DATA, lane);
    store64(head + DATA_START, message->start);
    store64(head + DATA_TOTAL, message->size);
    store64(head + DATA_OFFSET, offset);
    memcpy(head + DATA_SIZE, message->head, MESSAGE_HEAD_MAX);

    convene_slice slices[CONVENE_SLICES_MAX];
    size_t size;
    size_t count = cut(message, offset, channel->seal ? SEALED_CHUNK : CHUNK, slices, &size);
    message->is_cut = offset + size == message->size;
    head[DATA_WANTS_ACK] = message->is_lent && message->is_cut && !message->is_followed &&
                           message->record->lent > LENT_COPIED_MOST;
    stream->cursor = message->is_cut ? message->next : message;
    stream->cursor_offset = message->is_cut ? 0 : offset + size;
    stream->furthest = MAX(stream->furthest, message->start + offset + size + message->is_cut);
    channel->was_used = true;
    if (channel_send(channel, head, DATA_SIZE + (size_t)message->head_size, slices, count, message))
        return true;
    message->is_cut = false;
    stream->cursor = message;
    stream->cursor_offset = offset;
    link_owe_ack(link);
    return false;
}

void link_pump(struct link *link) {
    if (link->is_pumping) return; /* the transport has completed a frame inside its send */
    link->is_pumping = true;
    for (enum lane lane = 0; lane < LANES && !link->is_halted;) {
        convene_channel *channel = link->streams[lane].cursor ? channel_for(link, lane) : NULL;
        if (!channel || (lane == LANE_DATA && channel->queued >= WINDOW)) {
            lane++;
        } else if (send_frame(link, lane, channel)) {
            lane = 0; /* a sender that was told of a completion may have posted more */
        } else {
            /* Memory ran out, so it tries again. */
            loop_within(link->links->loop, &link->review, ACK_DELAY);
            break;
        }
    }
    link->is_pumping = false;
}

void link_post(struct link *link, enum lane lane, struct message *message) {
    if (link_has_ended(link)) {
        message_discard(message);
        return;
    }
    struct links *links = link->links;
    struct stream *stream = &link->streams[lane];
    links->loop->counters[CONVENE_COUNT_MESSAGES_SENT]++;
    links->loop->counters[CONVENE_COUNT_BYTES_SENT] += message->size;
    link->counts.sent += message->size;
    message->next = NULL;
    *(stream->last ? &stream->last->next : &stream->first) = message;
    stream->last = message;
    if (!stream->cursor) stream->cursor = message;
    if (!link_is_open(link)) link_demand(link);
    if (lane == LANE_DATA && !link->paths[ROUTE_SHARED].open) {
        if (links->ports[ROUTE_DIRECT].port.is_open) link_demand_direct(link);
        if (link->paths[ROUTE_SHARED].address) link_consider_sharing(link, message->size);
    }
    link_pump(link);
}

bool link_can_borrow(const struct link *link, size_t size) {
    const convene_channel *channel = channel_for(link, LANE_DATA);
    return channel && (channel->seal || channel_borrows(channel)) && !channel->queued &&
           !link->streams[LANE_DATA].cursor && size <= WINDOW;
}

int link_send(struct link *link, uint8_t type, wire_layout *layout, const void *content) {
    if (!link) return CONVENE_ENOMEM;
    const unsigned char head[8] = {type};
    struct writer body = {.pool = link->links->loop->pool};
    wire_encode(&body, layout, content);
    struct message *message =
        body.failed ? NULL : message_new(body.pool, head, sizeof head, &body.bytes, 1, NULL);
    slice_drop(&body.bytes);
    if (!message) return CONVENE_ENOMEM;
    link_post(link, LANE_CONTROL, message);
    return CONVENE_OK;
}

bool stream_on_ack(struct link *link, enum lane lane, uint64_t position) {
    struct stream *stream = &link->streams[lane];
    if (position <= stream->acknowledged) return true;
    if (position > stream->furthest) return false;
    stream->acknowledged = position;
    link->asked_at = 0;
    struct message *message;
    while ((message = stream->first) && message->start &&
           message->start + message->size < position) {
        stream->first = message->next;
        if (!stream->first) stream->last = NULL;
        if (stream->cursor == message) {
            stream->cursor = message->next;
            stream->cursor_offset = 0;
        }
        message_settle(message, true);
        message_unref(message);
    }
    if (lane == LANE_DATA && link->direct.stalled_since)
        link->direct.stalled_since = stream->first ? link->links->loop->now : 0;
    return true;
}

static void rewind_stream(struct stream *stream) {
    for (struct message *at = stream->first; at && at->start; at = at->next)
        at->is_cut = at->is_spoiled = false;
    stream->cursor = stream->first;
    bool is_begun = stream->first && stream->first->start;
    stream->cursor_offset = is_begun ? stream->acknowledged - stream->first->start : 0;
}

void link_rewind(struct link *link, enum route route) {
    if (route == ROUTE_BASE) rewind_stream(&link->streams[LANE_CONTROL]);
    if (route >= link_data_route(link)) rewind_stream(&link->streams[LANE_DATA]);
}

void stream_reset(struct stream *stream) {
    struct message *message = stream->first;
    assembly_free(stream);
    *stream = (struct stream){.next_start = 1, .furthest = 1, .acknowledged = 1, .receiving = 1};
    for (struct message *next; message; message = next) {
        next = message->next;
        message_discard(message);
    }
}

void links_prune(struct links *links) {
    LINKS_EACH (link, links) {
        struct stream *stream = &link->streams[LANE_DATA];
        stream->last = NULL;
        for (struct message **slot = &stream->first, *message; (message = *slot);) {
            if (message->start || !message->is_optional || !message_is_abandoned(message)) {
                stream->last = message;
                slot = &message->next;
                continue;
            }
            *slot = message->next;
            if (stream->cursor == message) stream->cursor = message->next;
            message_discard(message);
        }
    }
}

struct undelivered link_undelivered(const struct link *link) {
    struct undelivered found = {0};
    bool have_left = link_is_open(link) && channel_for(link, LANE_DATA) == channel_for(link, 0);
    size_t in_flight = 0;
    for (enum lane lane = 0; lane < LANES; lane++) {
        for (const struct message *at = link->streams[lane].first; at; at = at->next) {
            int64_t until = at->record ? at->record->needed_until : at->needed_until;
            in_flight += at->size + CONVENE_HEAD_MAX;
            if (!until || message_is_abandoned(at)) continue;
            found.count++;
            found.size += at->size;
            found.needed_until = MAX(found.needed_until, until);
            have_left &= at->is_cut && !at->frames_out && !at->is_spoiled;
        }
    }
    /* A channel that has only just been opened may not have carried them yet. */
    const struct loop *loop = link->links->loop;
    found.is_with_host = found.count && have_left && in_flight <= HOST_HOLDS &&
                         loop->now - link->paths[ROUTE_BASE].open->since >= loop->timing.grace &&
                         link_condition(link) == CONVENE_PEER_SILENT && !link_was_cut(link);
    return found;
}
