/* The carried transport makes ordered channels out of the host's messages, which may fail, vanish,
 * repeat and overtake each other.
 *
 * A channel begins with OPEN, ACCEPT and START, so that a stale OPEN opens nothing. From START on,
 * messages are numbered and kept until the peer has consumed them.
 *
 * The host may call deliver and done at any time, so those only take notes and wake the channel.
 * The channel's timer does the rest, inside progress, and nothing else frees a channel. */
#ifndef CARRIED_CARRIED_H
#define CARRIED_CARRIED_H

#include <convene/carrier.h>

#include "base/timer.h"
#include "transport/frames.h"
#include "transport/host_table.h"

enum message_kind {
    /* These messages carry a sequence number. */
    MESSAGE_START = 1,
    MESSAGE_FRAME, /* the head, and the start of the body */
    MESSAGE_MORE,  /* more of that body */
    MESSAGE_CLOSE,
    /* These have no sequence number. */
    MESSAGE_OPEN,
    MESSAGE_ACCEPT,
    MESSAGE_ACK,
    MESSAGE_RESET /* the sender has no such channel */
};

enum {
    HEADER_SIZE = 32,
    WINDOW = 32 /* so many numbered messages may be unconsumed */
};

struct header {
    enum message_kind kind;
    bool has_gap;      /* the sender holds messages that wait for an earlier one */
    uint64_t from, to; /* each side's id for the channel; an OPEN has no `to` */
    uint32_t number, consumed;
    size_t head_size, body_size;
};

struct convene_parcel {
    struct convene_parcel *prev, *next; /* these link it into its peer's `lent` */
    struct peer *peer;                  /* is NULL once the context has closed */
    struct channel *channel;            /* is NULL once the channel is gone */
    void (*release)(void *memory);
    enum { SEGMENT_DUE, SEGMENT_LENT, SEGMENT_GONE } state; /* LENT: the host has it */
    bool is_kept;                                           /* it is in its channel's window */
    bool has_left;                                          /* it has been sent at least once */
    struct header header;
    size_t size;
    unsigned char bytes[];
};

struct message {
    struct header header;
    size_t size;
    unsigned char payload[];
};

struct peer {
    UT_hash_handle hh;
    int rank;
    struct channel *channels;
    convene_parcel *lent;
    int lent_count;
    convene_carrier *carrier;
    struct header reset; /* the answer to a message for a channel that is gone */
    struct timer reset_timer;
};

/* OPENING or ACCEPTING -> OPEN -> CLOSING -> ENDED. Any but CLOSING may go to BROKEN first. */
enum channel_state {
    CHANNEL_OPENING,   /* waits for ACCEPT */
    CHANNEL_ACCEPTING, /* waits for START; the library does not know of it */
    CHANNEL_OPEN,
    CHANNEL_BROKEN,  /* waits for the library's disconnect */
    CHANNEL_CLOSING, /* the library has disconnected, and the peer has yet to consume the CLOSE */
    CHANNEL_ENDED
};

struct channel {
    struct channel *prev, *next;
    struct timer timer;
    convene_carrier *carrier;
    struct peer *peer;
    convene_channel *owner;
    enum channel_state state;
    uint64_t id, peer_id;
    int64_t expires; /* applies while ACCEPTING or CLOSING */

    /* Deliver and done leave their notes in these fields. */
    uint32_t peer_consumed;
    bool peer_has_gap, was_reset, was_refused, send_failed;

    /* These are for sending. acked <= left <= numbered, and the window holds the segments from
     * `acked` on. */
    struct frame_queue queued, posted;
    size_t offset; /* is a place in the body of the first frame of `queued` */
    convene_parcel *window[WINDOW];
    uint32_t acked, left, numbered;
    int failures, timeouts; /* count those in a row */
    int64_t paused_until;   /* is set after a failure */
    int64_t resend_at, ack_at;
    bool is_recovering; /* it is resending after a timeout */
    bool flushing, flush_again;

    /* These are for receiving. */
    struct message *inbox[WINDOW];
    int waiting; /* counts the messages in the inbox */
    uint32_t consumed, told;
    struct arrival arrival;
};

struct convene_carrier {
    convene_carry_fn send;
    void *arg;
    size_t limit;
    bool is_freed;                      /* the host has freed it while a context still has it */
    const convene_transport_host *host; /* is NULL unless a context has it */
    struct peer *peers;
    struct timers timers;
    uint64_t last_id;
};

/* This transport's `open` takes a carrier as its argument. */

/* segment.c */
/* Returns false if the bytes are not a message of this protocol. */
bool carried_header_load(struct header *header, const unsigned char *bytes, size_t size);
convene_parcel *carried_segment_new(const convene_carrier *carrier, size_t payload);
/* Passes a segment to the host. Returns false if the host holds too many for that peer already. */
bool carried_lend(convene_carrier *carrier, struct peer *peer, convene_parcel *segment);
/* Sends a header alone, once. `channel` may be NULL. */
bool carried_signal(convene_carrier *carrier, struct peer *peer, struct channel *channel,
                    struct header header);
/* Takes the segment out of its window. */
void carried_segment_drop(convene_parcel *segment);

/* channel.c */
struct peer *carried_peer(convene_carrier *carrier, int rank);
struct channel *carried_channel_new(convene_carrier *carrier, struct peer *peer,
                                    enum channel_state state);
void carried_channel_free(struct channel *channel);
void carried_disconnect(void *self, void *connection);
void carried_break(struct channel *channel, convene_peer_condition condition, const char *cause);

/* send.c */
void carried_send(void *self, void *connection, convene_frame *frame);
/* Numbers a message without payload. */
bool carried_append(struct channel *channel, enum message_kind kind);
/* Sends what is due, reports the frames that have left, and sets the timer. */
void carried_flush(struct channel *channel);
void carried_abandon(struct channel *channel);

/* receive.c */
void carried_consume(struct channel *channel);

static inline int64_t carried_now(const struct channel *channel) {
    return channel->carrier->host->now(channel->carrier->host);
}

static inline void carried_wake(struct channel *channel) {
    timer_set_by(&channel->carrier->timers, &channel->timer, 0);
}

#endif
