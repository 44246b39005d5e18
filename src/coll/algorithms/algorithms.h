/* Each algorithm has a file of its own. The table in plan.c says when each is used. */
#ifndef COLL_ALGORITHMS_H
#define COLL_ALGORITHMS_H

#include "base/util.h"
#include "coll/schedule.h"

extern const struct algorithm tree_algorithm, doubling_algorithm, ring_algorithm,
    butterfly_algorithm, halving_algorithm, ring_allreduce_algorithm, bruck_algorithm,
    pairwise_algorithm;

/* This is in tree.c. It writes a whole pass, with a tree of that width in each team, and the
 * algorithm `among` among their leaders. */
void write_pass(struct schedule *schedule, int width, const struct algorithm *among,
                int among_width);

/* This is in fold.c. It runs an allreduce among the first `core` leaders, who must be more than
 * half of all. */
void write_folded(struct schedule *schedule, int core, int width,
                  void (*write)(struct schedule *schedule, int core, int width));

/* This is in halving.c. It tells whether halving works among that many leaders without a fold. */
bool halving_suits(int count);

#endif
