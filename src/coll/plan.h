/* Which way a pass goes. Every member must come to the same plan, so it rests only on the call, the
 * group's size, the layout and what the first pass announced. */
#ifndef COLL_PLAN_H
#define COLL_PLAN_H

#include "coll/coll.h"
#include "coll/schedule.h"

#define NEVER_ANNOUNCE UINT64_MAX

struct situation {
    const struct coll_call *call;
    enum pattern pattern;
    int members;
    const struct layout *layout; /* or NULL */
    bool keeps_order;            /* as in struct coll_input; the members of a host agree on it */
    /* Whether it is the pass for blocks above plan_small_limit, and then their sizes. */
    bool is_large;
    uint64_t total, largest;
};

struct plan {
    int team_size; /* or TEAM_IS_HOST */
    int width;     /* of the tree within a team */
    const struct algorithm *among;
    int among_width;
    bool is_striped;
    /* How much of a bcast's or an allreduce's value the first pass carries, and each further one.
     */
    size_t first_segment, segment;
};

/* Whether positions run host by host. The answer holds for all passes. */
bool plan_follows_hosts(const struct situation *situation);
/* The largest block that rides the first pass. Only an allgather's depends on the layout. */
uint64_t plan_small_limit(const struct situation *situation);
struct plan plan_pass(const struct situation *situation);

#endif
