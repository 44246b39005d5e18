/* Recursive doubling among the leaders, in Bruck's form for any count. A leader that has the blocks
 * of `reach` teams, from its own on, sends them to the leader `reach` teams back, and gets as many
 * from the one `reach` teams on. With a radix above 2 it does so also at each further multiple of
 * `reach`, and needs fewer steps for the same bytes.
 *
 * In stripes, one step ends with a reach of exactly one stripe. By then each block has come to
 * each host once, and all later partners are on the member's own host.
 *
 *          start                  the last step is complete
 *   IDLE ---------> EXCHANGING ------------------------------> DONE
 *   |  ^              |    ^
 *   +--+              +----+  a step is complete: sends the next
 *   an early message waits
 *
 * Invariant: the slots before `step_first` are filled, and this step's sends have been made. */
#ifndef COLL_DOUBLING_H
#define COLL_DOUBLING_H

#include "coll/pass.h"

enum doubling_state { DOUBLING_IDLE, DOUBLING_EXCHANGING, DOUBLING_DONE };
enum doubling_event { DOUBLING_START, DOUBLING_ARRIVED };

struct doubling {
    enum doubling_state state;
    int radix;
    int reach;                /* at the beginning of the next step */
    int step_first, step_end; /* this step's slots, within the lane */
};

/* Returns the slots that it needs. */
int doubling_init(struct doubling *doubling, const struct places *places, int radix);
void doubling_expect(const struct doubling *doubling, struct pass *pass);
void doubling_step(struct doubling *doubling, struct pass *pass, enum doubling_event event);
int doubling_next_sender(const struct doubling *doubling, const struct pass *pass);

#endif
