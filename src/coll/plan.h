/* Chooses the algorithm of a pass. Every member must come to the same plan, so it depends only on
 * the call, the group's size, the layout and what the first pass announced. */
#ifndef COLL_PLAN_H
#define COLL_PLAN_H

#include "coll/coll.h"
#include "coll/schedule.h"

#define NEVER_ANNOUNCE UINT64_MAX

struct situation {
    const struct coll_call *call;
    enum pattern pattern;
    int members;
    const struct layout *layout; /* may be NULL */
    bool keeps_order;            /* as in struct coll_input; the members of a host agree on it */
    /* These say whether the pass is for blocks above plan_small_limit, and then give their
     * sizes. */
    bool is_large;
    uint64_t total, largest;
};

struct plan {
    int team_size; /* may be TEAM_IS_HOST */
    int width;     /* is the width of the tree within a team */
    const struct algorithm *among;
    int among_width;
    bool is_striped;
    /* A bcast or an allreduce carries this much in its first pass, and in each further one. */
    size_t first_segment, segment;
};

/* Tells whether positions run host by host. The answer holds for all passes. */
bool plan_follows_hosts(const struct situation *situation);
/* Returns the size of the largest block that travels in the first pass. Only an allgather's depends
 * on the layout. */
uint64_t plan_small_limit(const struct situation *situation);
struct plan plan_pass(const struct situation *situation);

#endif
