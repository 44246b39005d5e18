/* The algorithms, one to a file. The table in plan.c says when each is used. */
#ifndef COLL_ALGORITHMS_H
#define COLL_ALGORITHMS_H

#include "base/util.h"
#include "coll/schedule.h"

extern const struct algorithm tree_algorithm, doubling_algorithm, ring_algorithm,
    butterfly_algorithm, halving_algorithm, ring_allreduce_algorithm, bruck_algorithm,
    pairwise_algorithm;

/* tree.c: a whole pass, with trees of that width in the teams and `among` among their leaders. */
void write_pass(struct schedule *schedule, int width, const struct algorithm *among,
                int among_width);

/* fold.c: runs an allreduce that works among `core` leaders, who are more than half of all. */
void write_folded(struct schedule *schedule, int core, int width,
                  void (*write)(struct schedule *schedule, int core, int width));

/* halving.c: whether it needs no fold among so many leaders. */
bool halving_suits(int count);

#endif
