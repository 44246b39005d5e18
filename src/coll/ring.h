/* The pipelined ring among the leaders. Each sends its team's blocks to the leader before it, and
 * forwards every other team's as they arrive, but for the receiver's own.
 *
 *          start                   the last team's blocks
 *   IDLE ---------> FORWARDING ----------------------------> DONE
 *   |  ^              |    ^
 *   +--+              +----+  a team's blocks: forwards them
 *   an early message waits
 *
 * Invariant: outside IDLE, every filled slot has been forwarded, and `missing` counts the rest. */
#ifndef COLL_RING_H
#define COLL_RING_H

#include "coll/pass.h"

enum ring_state { RING_IDLE, RING_FORWARDING, RING_DONE };
enum ring_event { RING_START, RING_ARRIVED };

struct ring {
    enum ring_state state;
    int before, after; /* ranks: blocks go to the one, and come from the other */
    int missing;
};

/* Returns the slots that it needs. */
int ring_init(struct ring *ring, const struct places *places);
void ring_expect(const struct ring *ring, struct pass *pass);
/* `slot` is the one that arrived. */
void ring_step(struct ring *ring, struct pass *pass, enum ring_event event, int slot);

#endif
