/* Takes lent memory out of every message, frame and channel that points into it. */
#include "link/inner.h"

/* The frame shares its message's copy, if that has its bytes. Returns false if memory ran out. */
static bool recall_frame(struct outgoing *outgoing) {
    const struct message *message = outgoing->message;
    uint64_t offset = load64(outgoing->head + DATA_OFFSET);
    if (message->is_lent || offset < message->skipped) return loan_copy_body(outgoing);
    loan_replace_body(outgoing, slice_hold(slice_part(message->slices[0], offset - message->skipped,
                                                      outgoing->frame.body_size)));
    return true;
}

/* Returns a channel that would go on touching the loan, or NULL once there is none. */
static convene_channel *recall_frames(struct links *links, const convene_buffer *loan) {
    struct outgoing *outgoing, *next;
    LL_FOREACH_SAFE (links->lent, outgoing, next) {
        if (outgoing->slices[0].buffer != loan || outgoing->channel->state == CHANNEL_GONE)
            continue;
        if (!recall_frame(outgoing)) return outgoing->channel;
        loan_on_sent(outgoing);
    }
    convene_channel *channel;
    DL_SEARCH_SCALAR(links->open, channel, landing, loan);
    return channel;
}

/* Returns how many of the message's first bytes will never be sent again. */
static uint64_t done_with(const struct link *link, const struct message *message) {
    const struct stream *stream = &link->streams[LANE_DATA];
    if (message != stream->first || !message->start) return 0;
    uint64_t acknowledged = MIN(stream->acknowledged - message->start, message->size);
    return stream->cursor == message ? MIN(acknowledged, stream->cursor_offset) : acknowledged;
}

void link_recall(struct link *link, struct message *first, const convene_buffer *loan) {
    struct links *links = link->links;
    for (struct message *at = first; at; at = at->next) {
        if (message_loan(at) != loan ||
            message_copy_body(at, links->loop->pool, done_with(link, at)))
            continue;
        links->owner->on_failure(links->arg, CONVENE_ENOMEM, "out of memory for a message");
        /* This may run within a send on that link, so the link only ends from its timer. */
        message_set_body(at, (convene_slice){0});
        link->is_halted = true;
        loop_within(links->loop, &link->review, 0);
    }
}

void links_recall(struct links *links, const convene_buffer *loan) {
    LINKS_EACH (link, links) {
        assembly_recall(link, loan);
        link_recall(link, link->streams[LANE_DATA].first, loan);
    }
    /* What a broken channel loses is sent again. */
    for (convene_channel *channel; (channel = recall_frames(links, loan));)
        channel_break(channel, CONVENE_PEER_CANNOT_TELL, "the buffer of a message was taken back");
}
