/* The files of this folder share this. */
#ifndef LINK_INNER_H
#define LINK_INNER_H

#include <assert.h>

#include "base/util.h"
#include "link/link.h"
#include "link/proof.h"

/*   dialed:   CONNECTING -> SENT_HELLO -> SENT_READY -.
 *                                                      +-> OPEN -> PARKING
 *   accepted: ACCEPTED -> SENT_CHALLENGE -------------'
 *   observer: ACCEPTED -> SENT_CHALLENGE -> QUESTIONED -> ANSWERED
 *   lifeline: CONNECTING or ACCEPTED -> LIFELINE
 * and from each to GONE. */
enum channel_state {
    CHANNEL_CONNECTING,
    CHANNEL_SENT_HELLO,
    CHANNEL_SENT_READY,
    CHANNEL_ACCEPTED,
    CHANNEL_SENT_CHALLENGE,
    CHANNEL_REFUSING,
    CHANNEL_OPEN,
    CHANNEL_PARKING,
    CHANNEL_LIFELINE,
    CHANNEL_QUESTIONED,
    CHANNEL_ANSWERED,
    CHANNEL_GONE
};

struct convene_channel {
    struct links *links;
    struct link *link; /* is NULL until an accepted channel is authenticated */
    void *connection;
    /* This exists from the challenge on; an open channel keeps it only if it seals all frames. */
    struct seal *seal;
    struct proof *proof; /* is the dialer's state until the challenge */
    convene_channel *prev, *next;
    const convene_buffer *landing; /* the loan that the transport is reading a body into */
    int64_t since;                 /* is when it entered this state */
    uint64_t incarnation;          /* is what the greeting claimed */
    uint32_t nonce;                /* identifies its HELLO, in a job with a key */
    uint32_t mark;                 /* is 0 unless the peer is this user's, on this host */
    size_t queued;                 /* the weight of the frames that the transport has */
    int rank;                      /* is what the greeting claimed */
    int references;
    uint32_t epoch;
    enum channel_state state : 8;
    enum route route : 8;
    bool was_complete;  /* is the value for struct claim, from when this end sent its greeting */
    int64_t greeted_at; /* is in the host's clock, so stalls count */
    bool is_observer;
    bool is_end_announced; /* the peer has been sent the reason for its end */
    bool was_used;         /* it was used since the last search for idle channels */
};

/* This tracks one frame while a transport has it. */
struct outgoing {
    convene_frame frame;
    convene_channel *channel;
    struct message *message;
    convene_buffer *own;   /* a loan, or a body that no message keeps alive */
    struct outgoing *next; /* links it while it points into lent memory */
    unsigned char head[CONVENE_HEAD_MAX];
    convene_slice slices[];
};

/* A frame counts this much beside its body, so that many small ones fill the window too. */
enum { FRAME_WEIGHT = 512 };

static inline bool channel_is_established(const convene_channel *channel) {
    return channel->state == CHANNEL_OPEN || channel->state == CHANNEL_PARKING;
}

/* channel.c */
convene_channel *channel_new(struct links *links, enum route route, enum channel_state state);
/* Moves an accepted channel from the unauthenticated ones to its link. */
void channel_authenticate(convene_channel *channel, struct link *link);
void channel_unref(convene_channel *channel);
/* `message`, if any, learns when the frame has left. Returns false if memory ran out. */
bool channel_send(convene_channel *channel, const unsigned char *head, size_t head_size,
                  const convene_slice *slices, size_t count, struct message *message);
/* Disconnects the channel, and takes it out of its list and its path. It accepts NULL. Unless the
 * peer has been sent the reason, the connection is reset. So an orderly end without a reason means
 * that the process has ended. */
void channel_drop(convene_channel *channel);
/* Drops the channel, and has its link try again. */
void channel_break(convene_channel *channel, convene_peer_condition condition, const char *cause);
convene_peer_condition channel_condition(const convene_channel *channel);

static inline bool channel_borrows(const convene_channel *channel) {
    return channel->links->ports[channel->route].port.transport.flags & CONVENE_TRANSPORT_BORROWS;
}

/* These are in loan.c, for a frame whose slices point into lent memory. False means that memory ran
 * out. */
bool loan_on_send(struct outgoing *outgoing);
void loan_on_sent(struct outgoing *outgoing);
/* Copies the frame's body into one slice of the library's own. */
bool loan_copy_body(struct outgoing *outgoing);
/* Replaces the frame's body, and takes ownership of the slice. */
void loan_replace_body(struct outgoing *outgoing, convene_slice copy);

/* These are in greeting.c. Without memory, the first returns false and the others REFUSAL_RETRY. */
/* Sends HELLO. */
bool greeting_begin(convene_channel *channel);
/* Answers HELLO or OBSERVE with CHALLENGE, unless it gives a refusal. */
enum refusal greeting_answer(convene_channel *channel, const struct keyring *keys,
                             const unsigned char *hello, size_t head_size,
                             const convene_slice *hello_body);
enum refusal greeting_finish(convene_channel *channel, const unsigned char *challenge,
                             size_t head_size, const convene_slice *body);

/* handshake.c */
void handshake_on_connected(convene_channel *channel);
void handshake_on_frame(convene_channel *channel, const unsigned char *head, size_t head_size,
                        const convene_slice *body);

/* An open channel may be refused too, when the dialer finds the acceptor's claim stale. */
void handshake_on_refuse(convene_channel *channel, const unsigned char *head);

/* These are in send.c, which turns messages into frames. */
void link_pump(struct link *link);
void link_signal(struct link *link, convene_channel *channel, enum frame_type type);
/* An acknowledgement is sent by itself after ACK_DELAY, unless another frame carries it first. */
void link_owe_ack(struct link *link);
void link_on_ack_due(struct timer *timer);
/* Sends the acknowledgement now, if one is owed and there is a channel. */
void link_acknowledge(struct link *link);
/* Returns false if the peer acknowledged what was never sent. */
bool stream_on_ack(struct link *link, enum lane lane, uint64_t position);
/* The lanes that went or will go by this route start again from what is acknowledged. */
void link_rewind(struct link *link, enum route route);
void stream_reset(struct stream *stream);

/* These are in receive.c, which turns frames into messages. */
static inline uint64_t stream_position(const struct stream *stream) {
    return stream->receiving + stream->received;
}
/* Gives the place for the body of an open channel's frame. Returns false if any place will do. */
bool receive_place(convene_channel *channel, const unsigned char *head, size_t head_size,
                   size_t body_size, convene_slice *body);
/* Ends a channel whose frame cannot be taken. */
void receive_break_off(convene_channel *channel, int status);
void receive_frame(convene_channel *channel, const unsigned char *head, size_t head_size,
                   const convene_slice *body);
void assembly_free(struct stream *stream);
/* A message that is being received into that loan goes on in memory of the library's own. */
void assembly_recall(struct link *link, const convene_buffer *loan);

/* These are in upkeep.c, which decides when to dial, retry and give up. */
void link_review(struct timer *timer);
/* Says that there is something to send or to wait for, so the link keeps trying for the timeout. */
void link_demand(struct link *link);
void link_demand_direct(struct link *link);
/* Notes that data of that size goes to a member of this host, and not yet by shared memory. */
void link_consider_sharing(struct link *link, uint64_t size);
/* Pings the peer on the base channel, if there is one. */
void link_ask(struct link *link);
void link_on_parked(struct link *link, convene_channel *channel);
void link_on_opened(struct link *link, convene_channel *channel, const struct standing *standing);
void link_on_broken(struct link *link, const convene_channel *channel, bool was_open,
                    convene_peer_condition condition, enum refusal refusal, const char *cause);
int link_on_direct_address(struct link *link, const struct arrival *arrival);

/* observer.c depends on the other files, so they reach it only through this table. */
struct observer_role {
    enum refusal (*on_greeting)(convene_channel *channel, const unsigned char *head,
                                size_t head_size, const convene_slice *body);
    void (*on_frame)(convene_channel *channel, const unsigned char *head);
};

/* lifeline.c */
bool lifeline_is_kept(const struct link *link);
bool lifeline_is_wanted(const struct link *link);
void lifeline_on_connected(convene_channel *channel);
void lifeline_on_frame(convene_channel *channel, const unsigned char *head, size_t head_size);
void lifeline_on_broken(struct link *link);
void lifeline_drop(struct link *link);

/* These are in limit.c, which bounds the unauthenticated and the open channels. */
bool limit_admit(struct links *links);
void limit_on_hello(convene_channel *channel, uint32_t nonce);
void limit_on_starved(struct links *links, const char *cause);
void limit_tidy(struct timer *timer);

/* These are in link.c. The first drops the link's messages and open channels, as the peer has done
 * with its own. */
void link_restart(struct link *link);
/* Replaces a text. Without memory it leaves NULL. */
void replace_text(struct pool *pool, char **text, const char *with);

#endif
