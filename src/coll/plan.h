/* Which way a call goes. Every member must come to the same plan, so it rests only on the call, the
 * group's size, the layout and what the first pass announced. */
#ifndef COLL_PLAN_H
#define COLL_PLAN_H

#include "coll/blocks.h"
#include "coll/coll.h"

/* What the leaders of the teams do among themselves. */
enum top { TOP_TREE, TOP_DOUBLING, TOP_RING };

struct plan {
    int team_size; /* or TEAM_IS_HOST */
    int width;     /* of the tree within a team */
    enum top top;
    int top_width; /* of a tree, or the radix of doubling */
    bool striped;
    uint64_t small; /* larger blocks wait for a second pass */
};

struct plan plan_first(const struct coll_call *call, int members, const struct layout *layout);
/* `layout` is the one that the first plan's teams followed, if any. */
struct plan plan_second(const struct coll_call *call, int members, const struct layout *layout,
                        const struct announced *announced);

#endif
