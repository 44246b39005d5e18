/* Cuts frames into numbered segments, and sends those until the peer has consumed them. */
#include "transport/carried/carried.h"

#define RETRY_FIRST (2 * MILLISECOND) /* after the host said that a send failed */
#define RETRY_MAX SECOND
#define RESEND_FIRST (200 * MILLISECOND) /* after a send that seemed to work */
#define RESEND_MAX (5 * SECOND)

/* This word of a frame's scratch holds the number that follows its last segment's. */
enum { END };

/* Returns from three quarters to all of the delay, differently on each channel. */
static int64_t backoff(const struct channel *channel, int64_t first, int attempt, int64_t most) {
    int64_t delay = MIN(first << MIN(attempt, 20), most);
    uint64_t jitter =
        hash_mix((uint64_t)channel->carrier->host->rank, (uint64_t)carried_now(channel));
    return delay - (int64_t)(jitter % (uint64_t)(delay / 4));
}

static void keep(struct channel *channel, convene_parcel *segment, struct header header) {
    segment->header = header;
    segment->header.number = channel->numbered;
    segment->channel = channel;
    segment->is_kept = true;
    channel->window[channel->numbered++ % WINDOW] = segment;
}

bool carried_append(struct channel *channel, enum message_kind kind) {
    convene_parcel *segment = carried_segment_new(channel->carrier, 0);
    if (segment) keep(channel, segment, (struct header){.kind = kind});
    return segment;
}

static bool cut_segment(struct channel *channel) {
    convene_frame *frame = channel->queued.first;
    struct header header = {.kind = MESSAGE_MORE};
    if (channel->offset == 0)
        header = (struct header){
            .kind = MESSAGE_FRAME, .head_size = frame->head_size, .body_size = frame->body_size};
    size_t room = channel->carrier->limit - HEADER_SIZE - header.head_size;
    size_t part = MIN(frame->body_size - channel->offset, room);
    convene_parcel *segment = carried_segment_new(channel->carrier, header.head_size + part);
    if (!segment) return false;
    memcpy(segment->bytes + HEADER_SIZE, frame->head, header.head_size);
    frame_read(frame, channel->offset, segment->bytes + HEADER_SIZE + header.head_size, part);
    keep(channel, segment, header);
    channel->offset += part;
    if (channel->offset == frame->body_size) {
        channel->offset = 0;
        frame->scratch[END] = channel->numbered;
        frames_push(&channel->posted, frames_pop(&channel->queued));
    }
    return true;
}

/* One place in the window is saved for the CLOSE. */
static void fill_window(struct channel *channel) {
    while (channel->state == CHANNEL_OPEN && channel->queued.first && !channel->send_failed &&
           channel->numbered - channel->acked < WINDOW - 1)
        channel->send_failed = !cut_segment(channel);
}

static void resend_oldest(struct channel *channel) {
    if (channel->acked == channel->numbered) return;
    convene_parcel *oldest = channel->window[channel->acked % WINDOW];
    if (oldest->state == SEGMENT_GONE) oldest->state = SEGMENT_DUE;
}

static void take_acknowledgement(struct channel *channel) {
    if (channel->acked == channel->peer_consumed) return;
    for (; channel->acked != channel->peer_consumed; channel->acked++) {
        if (channel->left == channel->acked) channel->left++;
        carried_segment_drop(channel->window[channel->acked % WINDOW]);
    }
    /* Losses come in bursts, so the next gap is resent without waiting for its own timeout. */
    channel->is_recovering = channel->is_recovering && channel->peer_has_gap;
    if (channel->is_recovering) resend_oldest(channel);
    channel->timeouts = 0;
    channel->resend_at = CONVENE_NEVER;
}

static void check_timeout(struct channel *channel, int64_t now) {
    if (now < channel->resend_at) return;
    channel->resend_at = CONVENE_NEVER;
    channel->timeouts++;
    channel->is_recovering = true;
    resend_oldest(channel);
    if (channel->state == CHANNEL_OPENING) channel->ack_at = 0;
}

/* Before a channel is open, its OPEN or ACCEPT stands in for an ACK. */
static void lend_due(struct channel *channel, int64_t now) {
    convene_carrier *carrier = channel->carrier;
    for (uint32_t number = channel->acked; number != channel->numbered; number++) {
        convene_parcel *segment = channel->window[number % WINDOW];
        if (channel->send_failed) return;
        if (segment->state == SEGMENT_DUE && !carried_lend(carrier, channel->peer, segment))
            channel->send_failed = true;
    }
    if (channel->send_failed || now < channel->ack_at) return;
    enum message_kind kind = channel->state == CHANNEL_OPENING     ? MESSAGE_OPEN
                             : channel->state == CHANNEL_ACCEPTING ? MESSAGE_ACCEPT
                                                                   : MESSAGE_ACK;
    if (!carried_signal(carrier, channel->peer, channel, (struct header){.kind = kind}))
        channel->send_failed = true;
}

/* Failures that come during a pause belong to the burst that caused it. */
static bool is_paused(struct channel *channel, int64_t now) {
    if (channel->send_failed && now >= channel->paused_until)
        channel->paused_until = now + backoff(channel, RETRY_FIRST, channel->failures++, RETRY_MAX);
    channel->send_failed = false;
    return now < channel->paused_until;
}

static bool has_left(const struct channel *channel, const convene_frame *frame) {
    return frame && (int32_t)(channel->left - (uint32_t)frame->scratch[END]) >= 0;
}

static void report(struct channel *channel) {
    while (channel->left != channel->numbered && channel->window[channel->left % WINDOW]->has_left)
        channel->left++;
    while (has_left(channel, channel->posted.first))
        channel->carrier->host->sent(frames_pop(&channel->posted), true);
}

static void set_timer(struct channel *channel, int64_t now) {
    bool awaits_peer = channel->acked != channel->numbered || channel->state == CHANNEL_OPENING;
    if (awaits_peer && channel->resend_at == CONVENE_NEVER)
        channel->resend_at = now + backoff(channel, RESEND_FIRST, channel->timeouts, RESEND_MAX);
    int64_t due =
        is_paused(channel, now) ? channel->paused_until : MIN(channel->resend_at, channel->ack_at);
    due = MIN(due, channel->expires);
    struct timer *timer = &channel->timer;
    if (timer_is_armed(timer) && timer->due == 0) return; /* it has been woken */
    if (due == CONVENE_NEVER)
        timer_stop(timer);
    else
        timer_set(&channel->carrier->timers, timer, due);
}

static bool can_send(const struct channel *channel) {
    return channel->state != CHANNEL_BROKEN && channel->state != CHANNEL_ENDED;
}

void carried_flush(struct channel *channel) {
    channel->flush_again = true;
    if (channel->flushing) return;
    channel->flushing = true;
    int64_t now = carried_now(channel);
    while (channel->flush_again && can_send(channel)) {
        channel->flush_again = false;
        take_acknowledgement(channel);
        check_timeout(channel, now);
        if (!is_paused(channel, now)) {
            fill_window(channel);
            lend_due(channel, now);
        }
        report(channel);
    }
    channel->flushing = false;
    if (can_send(channel)) set_timer(channel, now);
}

void carried_send(void *self, void *connection, convene_frame *frame) {
    (void)self;
    struct channel *channel = connection;
    frames_push(&channel->queued, frame);
    carried_flush(channel);
}

void carried_abandon(struct channel *channel) {
    report(channel);
    frames_give_up(channel->carrier->host, &channel->posted);
    frames_give_up(channel->carrier->host, &channel->queued);
}
