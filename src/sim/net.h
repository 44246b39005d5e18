/* Connections between members, with what the kernels and the wires between them would do. */
#ifndef SIM_NET_H
#define SIM_NET_H

#include "sim/world.h"

/* It shares the sender's buffers until the receiver copies them. */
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
    convene_channel *channel; /* from connect or accepted until disconnect */

    bool bound;   /* among its member's ends */
    bool closing; /* `farewell` is on its way, and nothing follows it */
    bool closed;  /* nothing arrives here any more */
    bool stalled, refused;
    struct end *prev, *next, *prev_stalled, *next_stalled;

    struct packet *flight; /* on their way here, in order */
    struct timer arrival;
    convene_frame *outbox, *outbox_last; /* not yet out of the process */
    struct timer drained;
    struct packet greeting, farewell, writable;
};

/* Lives while an end is not closed or has a channel, or a packet of it is in an inbox. */
struct connection {
    struct end ends[2]; /* the caller's, then the listener's */
    int references;
};

static inline bool end_is_caller(const struct end *end) { return end == end->connection->ends; }

/* The caller's end, or NULL. */
struct end *net_connect(struct member *from, struct member *to);
void net_send(struct end *end, const convene_frame *frame);
/* Puts `writable` into its member's inbox after a while. */
void net_drain_later(struct end *end);
void net_close(struct end *end);
void net_reset(struct end *end);
/* Closes a member's ends, and takes back what it had not sent by then. */
void net_leave(struct member *member, int64_t when);
/* Tries again whatever a cut or a power loss held up. */
void net_resume(convene_sim *sim);

void end_hold(struct end *end);
void end_drop(struct end *end);
/* For a packet that was taken out of an inbox. */
void packet_done(struct packet *packet);
/* The CPU time that one side spends on a frame. */
int64_t net_frame_cost(const struct end *end, size_t size);

#endif
