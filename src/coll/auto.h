/* Runs a call's plan on the other machines. In one pass each team fans in to its leader, the
 * leaders exchange, and each team fans out. If that pass announced large blocks, a second one
 * carries them, by a plan of its own. A forced algorithm is a plan with one team, or teams of one.
 *
 *          start             tree is at the top
 *   IDLE ---------> IN_TREE -------------------> AMONG_LEADERS
 *                    ^  | ^                           |
 *         large      |  | +---------------------------+
 *         blocks     |  | tree is done      they are done: releases the tree
 *                    |  v
 *                   PASSED ---------> DONE
 *
 * Invariant: between events it is never in PASSED, and nothing is parked outside the first pass. */
#ifndef COLL_AUTO_H
#define COLL_AUTO_H

#include "coll/doubling.h"
#include "coll/plan.h"
#include "coll/ring.h"
#include "coll/tree.h"

enum auto_state { AUTO_IDLE, AUTO_IN_TREE, AUTO_AMONG_LEADERS, AUTO_PASSED, AUTO_DONE };

struct coll {
    enum auto_state state;
    int rank;
    enum top top; /* TOP_TREE also where this member leads nobody's exchange */
    struct tree tree;
    struct doubling doubling;
    struct ring ring;
    struct parked *parked; /* messages of the second pass that came during the first */
    struct pass pass;
};

void auto_drop_parked(struct coll *coll);

#endif
