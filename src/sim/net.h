/* Simulates the connections between members, with their kernels and wires. */
#ifndef SIM_NET_H
#define SIM_NET_H

#include "sim/world.h"

/* A frame shares the sender's buffers until the receiver copies them. */
struct frame_packet {
    struct packet packet;
    uint64_t id;
    size_t head_size, body_size, slice_count;
    uint64_t head[CONVENE_HEAD_MAX / 8];
    convene_slice slices[];
};

struct end {
    struct connection *connection;
    struct end *peer;
    struct member *member;
    convene_channel *channel; /* is set from connect or accepted until disconnect */

    bool bound;   /* it is in its member's list of ends */
    bool closing; /* `last` is on its way, and nothing follows it */
    bool closed;  /* nothing arrives here any more */
    bool broken;  /* `last` is a reset, and no orderly end */
    bool stalled, refused;
    bool is_meeting; /* it carries notes, and has no channel */
    int unread;      /* counts the packets in the inbox that would turn a close into a reset */
    struct end *prev, *next, *prev_stalled, *next_stalled;

    struct packet *flight; /* are on their way here, in order */
    struct timer arrival;
    convene_frame *outbox, *outbox_last; /* are the frames that have not left the process */
    int64_t backlog; /* counts the bytes that were sent here, and have not been read */
    int64_t excess;  /* counts those of them that had no room here when the peer closed */
    struct timer drained;
    struct packet first, last, writable;
};

/* A connection exists while an end is open or has a channel, or one of its packets is in an
 * inbox. */
struct connection {
    struct end ends[2]; /* the caller's, then the listener's */
    int references;
};

static inline bool end_is_caller(const struct end *end) { return end == end->connection->ends; }

static inline bool packet_must_be_read(const struct packet *packet) {
    return packet->kind == PACKET_FRAME ||
           (packet->kind == PACKET_OPENED && !end_is_caller(packet->to));
}

/* Returns the caller's end, or NULL. */
struct end *net_connect(struct member *from, struct member *to);
void net_send(struct end *end, const convene_frame *frame);
/* Puts `writable` into its member's inbox after a while. */
void net_drain_later(struct end *end);
void net_close(struct end *end);
/* The peer sees a reset, and loses a random tail of what is in flight. */
void net_abort(struct end *end);
/* Both ends see a reset, and lose a random tail of what is in flight. */
void net_reset(struct end *end);
/* Loses all that is in flight. */
void net_reject(struct end *end);
/* Closes a member's ends, and takes back what it had not sent by then. */
void net_leave(struct member *member, int64_t when);
/* Tries again whatever a cut or a power loss held up. */
void net_resume(convene_sim *sim);

void end_hold(struct end *end);
void end_drop(struct end *end);
/* Releases a packet that was taken out of an inbox. */
void packet_done(struct packet *packet);
/* These are in meeting.c. They are a transport's meet, tell and part, and deliver their packets. */
int sim_meet(void *self, uint64_t name, convene_heard_fn heard, void *arg, void **first);
void sim_tell(void *self, void *peer, const convene_slice *note);
void sim_part(void *self, void *peer);
void meeting_deliver(const struct packet *packet);

/* Charges the receiver for a frame. */
void net_take(struct end *end, const struct frame_packet *frame);

#endif
