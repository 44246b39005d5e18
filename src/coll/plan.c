/* All tuning is here. `make models` holds it against the forced algorithms in the simulator, and
 * convene-algorithms(7) states the outcome. */
#include "coll/plan.h"

#include "base/util.h"
#include "coll/places.h"

enum {
    WIDE = 16,      /* the wire-up tree's width: its connections exist anyway */
    TEAM_WIDTH = 4, /* of the trees below leaders that exchange */
    RADIX = 4,      /* of doubling between hosts: half the steps, for half as many more messages */
    FEW = 63,       /* without a layout, up to so many members are taken to share a host */
    GATHER_WIDTH = 10,     /* and a scatter's: small blocks want a narrower tree, large a wider */
    RING_PER_HOST = 8,     /* with fewer members a host, stripes beat the ring at any size */
    BARRIER_LEADERS = 256, /* more members than this form teams, which spares connections */
};

/* The largest block that rides the first pass. */
#define SMALL_ON_ONE_HOST (256 * KIB)
#define SMALL_AMONG_FEW (16 * KIB) /* who may yet be on hosts of their own */
#define SMALL_BCAST (16 * KIB)
/* What a leader may repeat to its host, all blocks together. */
#define LEADER_LOAD (32 * KIB)

/* The mean block from which the ring pays. */
#define RING_BLOCK_ON_ONE_HOST (512 * KIB)
#define RING_BLOCK_ON_EVEN_HOSTS (32 * KIB)
#define RING_BLOCK_ON_UNEVEN_HOSTS (4 * KIB)

/* Of a tree between hosts that moves `size` bytes to or from each child. */
static int width_by_size(uint64_t size) { return size <= 2 * KIB ? 8 : size <= 128 * KIB ? 4 : 3; }

static int width_for(const struct coll_call *call, int otherwise) {
    return call->fanout ? call->fanout : otherwise;
}

static struct plan one_tree(int members, int width) {
    return (struct plan){members, width, TOP_TREE, .small = NEVER_ANNOUNCE};
}

static struct plan exchange(const struct coll_call *call, enum top top, int radix) {
    return (struct plan){1, width_for(call, TEAM_WIDTH), top, radix, .small = NEVER_ANNOUNCE};
}

static bool on_one_host(int members, const struct layout *layout) {
    return layout ? layout_hosts(layout) == 1 : members <= FEW;
}

static bool shares_hosts(int members, const struct layout *layout) {
    return layout && layout_hosts(layout) > 1 && layout_hosts(layout) < members;
}

static struct plan plan_forced(const struct coll_call *call, int members) {
    bool barrier = call->kind == COLL_BARRIER;
    if (call->algorithm == COLL_TREE || (!barrier && call->kind != COLL_ALLGATHER))
        return one_tree(members, width_for(call, WIDE));
    if (call->algorithm == COLL_DOUBLING) return exchange(call, TOP_DOUBLING, 2);
    /* With nothing to carry, one message goes along the ring and back. */
    return barrier ? one_tree(members, 1) : exchange(call, TOP_RING, 0);
}

static struct plan plan_rooted(const struct coll_call *call, int members) {
    int width = call->kind == COLL_BCAST ? width_by_size(0) : GATHER_WIDTH;
    struct plan plan = one_tree(members, width_for(call, members <= FEW ? WIDE : width));
    if (call->kind == COLL_BCAST && !call->fanout && members > WIDE) plan.small = SMALL_BCAST;
    return plan;
}

static struct plan plan_allreduce(const struct coll_call *call, int members,
                                  const struct layout *layout) {
    bool wide = on_one_host(members, layout) && call->size <= SMALL_AMONG_FEW;
    struct plan plan = one_tree(members, width_for(call, wide ? WIDE : width_by_size(call->size)));
    if (!shares_hosts(members, layout)) return plan;
    /* A function that need not commute needs the ranks in order. */
    if (call->reduction == COLL_OWN_FUNCTION && !layout_is_in_order(layout)) return plan;
    plan.team_size = TEAM_IS_HOST;
    plan.top_width = plan.width;
    plan.width = width_for(call, MIN(plan.width, TEAM_WIDTH));
    return plan;
}

/* A barrier or an allgather. One host rewards the fewest messages, a cluster the fewest steps. */
static struct plan plan_all_to_all(const struct coll_call *call, int members,
                                   const struct layout *layout) {
    if (members == 2) return exchange(call, TOP_DOUBLING, 2);
    struct plan plan = exchange(call, TOP_DOUBLING, RADIX);
    uint64_t small = NEVER_ANNOUNCE;
    if (on_one_host(members, layout)) {
        plan = one_tree(members, width_for(call, WIDE));
        small = layout ? SMALL_ON_ONE_HOST : SMALL_AMONG_FEW;
    } else if (shares_hosts(members, layout)) {
        plan.team_size = TEAM_IS_HOST;
        small = MAX(LEADER_LOAD / (size_t)members, 8); /* an announcement takes 8 bytes too */
    } else if (call->kind == COLL_BARRIER) {
        plan.team_size = (members + BARRIER_LEADERS - 1) / BARRIER_LEADERS;
    }
    if (call->kind == COLL_ALLGATHER) plan.small = small;
    return plan;
}

struct plan plan_first(const struct coll_call *call, int members, const struct layout *layout) {
    if (members == 1) return one_tree(1, WIDE);
    if (call->algorithm != COLL_AUTO) return plan_forced(call, members);
    if (!coll_synchronizes(call)) return plan_rooted(call, members);
    if (call->kind == COLL_ALLREDUCE) return plan_allreduce(call, members, layout);
    return plan_all_to_all(call, members, layout);
}

/* Each step of the ring takes as long as the largest block, so it needs even ones. */
static bool suits_ring(const struct announced *announced, int members, uint64_t least) {
    uint64_t mean = announced->total / (uint64_t)members;
    return mean >= least && announced->largest <= mean + mean / 8;
}

/* Each of the three ways takes a block to a host once. */
static struct plan plan_large_on_shared_hosts(const struct coll_call *call, int members,
                                              const struct layout *layout,
                                              const struct announced *announced) {
    int each = layout_per_host(layout);
    bool ring =
        each ? each >= RING_PER_HOST && suits_ring(announced, members, RING_BLOCK_ON_EVEN_HOSTS)
             : suits_ring(announced, members, RING_BLOCK_ON_UNEVEN_HOSTS);
    struct plan plan = exchange(call, TOP_DOUBLING, RADIX);
    if (ring) {
        plan.top = TOP_RING;
    } else if (each && announced->total >= LEADER_LOAD / 2) {
        plan.striped = true;
    } else {
        plan.team_size = TEAM_IS_HOST;
        plan.width = width_for(call, MIN(width_by_size(announced->total), TEAM_WIDTH));
    }
    return plan;
}

struct plan plan_second(const struct coll_call *call, int members, const struct layout *layout,
                        const struct announced *announced) {
    if (call->kind == COLL_BCAST) return one_tree(members, width_by_size(announced->total));
    if (layout) return plan_large_on_shared_hosts(call, members, layout, announced);
    bool ring = suits_ring(announced, members, RING_BLOCK_ON_ONE_HOST);
    return exchange(call, ring ? TOP_RING : TOP_DOUBLING, 2);
}
