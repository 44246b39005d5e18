/* What the files of this room share. */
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
    struct link *link; /* NULL until an accepted channel is authenticated */
    void *connection;
    struct seal *seal;   /* from the challenge on; once open, only if all frames are sealed */
    struct proof *proof; /* the dialer's, until the challenge */
    convene_channel *prev, *next;
    const convene_buffer *landing; /* the loan that the transport is reading a body into */
    int64_t since;                 /* it entered this state */
    uint64_t incarnation;          /* that the greeting claimed */
    uint32_t nonce;                /* of its HELLO, in a job with a key */
    uint32_t mark;                 /* 0 unless the peer is this user's, on this host */
    size_t queued;                 /* the weight of the frames that the transport has */
    int rank;                      /* that the greeting claimed */
    int references;
    uint32_t epoch;
    enum channel_state state : 8;
    enum route route : 8;
    bool was_complete;  /* as in struct claim, when this end sent its greeting */
    int64_t greeted_at; /* with stalls counted */
    bool is_observer;
    bool is_end_announced; /* the peer has been sent the reason for its end */
    bool was_used;         /* since the last search for idle channels */
};

/* One trip of a frame through a transport. */
struct outgoing {
    convene_frame frame;
    convene_channel *channel;
    struct message *message;
    convene_buffer *own;   /* a loan, or a body that no message keeps alive */
    struct outgoing *next; /* while it points into lent memory */
    unsigned char head[CONVENE_HEAD_MAX];
    convene_slice slices[];
};

/* What a frame weighs beside its body, so that many small ones fill the window too. */
enum { FRAME_WEIGHT = 512 };

static inline bool channel_is_established(const convene_channel *channel) {
    return channel->state == CHANNEL_OPEN || channel->state == CHANNEL_PARKING;
}

/* channel.c */
convene_channel *channel_new(struct links *links, enum route route, enum channel_state state);
/* Moves an accepted channel from the unauthenticated ones to its link. */
void channel_authenticate(convene_channel *channel, struct link *link);
void channel_unref(convene_channel *channel);
/* `message`, if any, learns when the frame has left. False if memory ran out. */
bool channel_send(convene_channel *channel, const unsigned char *head, size_t head_size,
                  const convene_slice *slices, size_t count, struct message *message);
/* Disconnects, and takes it out of its list and its path. Takes NULL. Unless the peer has been sent
 * the reason, the connection is reset. So an orderly end without a reason means that the process
 * has ended. */
void channel_drop(convene_channel *channel);
/* Drops it, and has its link try again. */
void channel_break(convene_channel *channel, convene_peer_condition condition, const char *cause);
convene_peer_condition channel_condition(const convene_channel *channel);

static inline bool channel_borrows(const convene_channel *channel) {
    return channel->links->ports[channel->route].port.transport.flags & CONVENE_TRANSPORT_BORROWS;
}

/* loan.c: for a frame whose slices point into lent memory. False if memory ran out. */
bool loan_on_send(struct outgoing *outgoing);
void loan_on_sent(struct outgoing *outgoing);
/* Makes its body one slice of the library's own. */
bool loan_copy_body(struct outgoing *outgoing);
/* Takes the slice over. */
void loan_replace_body(struct outgoing *outgoing, convene_slice copy);

/* greeting.c. Without memory, the first gives false and the others REFUSAL_RETRY. */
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

/* send.c: from messages to frames. */
void link_pump(struct link *link);
void link_signal(struct link *link, convene_channel *channel, enum frame_type type);
/* An acknowledgement leaves alone after ACK_DELAY, unless another frame takes it first. */
void link_owe_ack(struct link *link);
void link_on_ack_due(struct timer *timer);
/* Sends it now, if it is owed and there is a channel. */
void link_acknowledge(struct link *link);
/* False if the peer acknowledged what was never sent. */
bool stream_on_ack(struct link *link, enum lane lane, uint64_t position);
/* The lanes that went or will go by this route start again from what is acknowledged. */
void link_rewind(struct link *link, enum route route);
void stream_reset(struct stream *stream);

/* receive.c: from frames to messages. */
static inline uint64_t stream_position(const struct stream *stream) {
    return stream->receiving + stream->received;
}
/* Where the body of a frame of an open channel belongs; false if anywhere will do. */
bool receive_place(convene_channel *channel, const unsigned char *head, size_t head_size,
                   size_t body_size, convene_slice *body);
/* Ends a channel whose frame cannot be taken. */
void receive_break_off(convene_channel *channel, int status);
void receive_frame(convene_channel *channel, const unsigned char *head, size_t head_size,
                   const convene_slice *body);
void assembly_free(struct stream *stream);
/* A message that is landing in that loan goes on in memory of the library's own. */
void assembly_recall(struct link *link, const convene_buffer *loan);

/* upkeep.c: when to dial, retry and give up. */
void link_review(struct timer *timer);
/* There is something to send, or to wait for: keep trying for the timeout. */
void link_demand(struct link *link);
void link_demand_direct(struct link *link);
/* Data of that size goes to a member of this host, and not by shared memory yet. */
void link_consider_sharing(struct link *link, uint64_t size);
/* Asks for a sign of life on the base channel, if there is one. */
void link_ask(struct link *link);
void link_on_parked(struct link *link, convene_channel *channel);
void link_on_opened(struct link *link, convene_channel *channel, const struct standing *standing);
void link_on_broken(struct link *link, const convene_channel *channel, bool was_open,
                    convene_peer_condition condition, enum refusal refusal, const char *cause);
int link_on_direct_address(struct link *link, const struct arrival *arrival);

/* observer.c stands on the other files, which reach it only through this. */
struct observer_role {
    enum refusal (*on_greeting)(convene_channel *channel, const unsigned char *head,
                                size_t head_size, const convene_slice *body);
    void (*on_frame)(convene_channel *channel, const unsigned char *head);
};

/* lifeline.c */
bool lifeline_is_wanted(const struct link *link);
void lifeline_on_connected(convene_channel *channel);
void lifeline_on_frame(convene_channel *channel, const unsigned char *head, size_t head_size);
void lifeline_on_broken(struct link *link);
void lifeline_drop(struct link *link);

/* limit.c: bounds on unauthenticated and on open channels. */
bool limit_admit(struct links *links);
void limit_on_hello(convene_channel *channel, uint32_t nonce);
void limit_on_starved(struct links *links, const char *cause);
void limit_tidy(struct timer *timer);

/* link.c. Drops the link's messages and open channels, as the peer has done with its own. */
void link_restart(struct link *link);
/* Replaces a text; without memory it is left NULL. */
void replace_text(struct pool *pool, char **text, const char *with);

#endif
