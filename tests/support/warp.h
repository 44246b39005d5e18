/* Runs a rig on a clock of the test's own, so that seconds of backoff and timeouts cost nothing. */
#ifndef SUPPORT_WARP_H
#define SUPPORT_WARP_H

#include "support/rig.h"

/* Advances every node's clock by `step`, and serves those whose deadline has come. */
static inline void warp_turn(struct rig *rig, int64_t step) {
    if (rig->turn) rig->turn();
    for (struct node *node = rig->nodes; node < rig->nodes + RIG_NODES; node++) {
        node->loop.now += step;
        if (!node->port.is_open || node->paused || port_deadline(&node->port) > node->loop.now)
            continue;
        node->may_call_up = true;
        port_progress(&node->port);
        node->may_call_up = false;
    }
}

static inline void warp_for(struct rig *rig, int64_t duration) {
    for (; duration > 0; duration -= MILLISECOND) warp_turn(rig, MILLISECOND);
}

#define WARP_UNTIL(rig, condition)                                 \
    for (int turns = 0; !(condition); warp_turn(rig, MILLISECOND)) \
        if (++turns > 3000000) fail_msg("never came true: %s", #condition)

#endif
