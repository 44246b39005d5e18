/* All tuning is here. `make models` holds it against the forced algorithms in the simulator. */
#include "coll/plan.h"

#include "base/util.h"
#include "coll/places.h"

enum {
    WIDE = 16,  /* the wire-up tree's width: its connections exist anyway */
    NARROW = 2, /* for a tree that repeats many bytes to each child */
    RADIX = 4,  /* of doubling between hosts: half the steps for half as many more messages */
    FEW = 64,   /* without a layout, so many members are taken to share a host */
    BARRIER_LEADERS = 4096, /* beyond so many, members form teams to spare connections */
};

#define SMALL_ON_ONE_HOST (16 * KIB)
#define SMALL_BETWEEN_HOSTS (256 * KIB)
#define SMALL_TOTAL_FOR_LEADERS (64 * KIB)
#define RING_BLOCK_ON_UNEVEN_HOSTS (4 * KIB)
#define SMALL_BCAST (16 * KIB)
#define RING_BLOCK (512 * KIB) /* the mean from which even blocks go around the ring */

static struct plan one_tree(int members, int width) {
    return (struct plan){members, width, TOP_TREE, .small = NEVER_ANNOUNCE};
}

static struct plan exchange(enum top top, int radix) {
    return (struct plan){1, WIDE, top, radix, .small = NEVER_ANNOUNCE};
}

static int width_for(const struct coll_call *call, int otherwise) {
    return call->fanout ? call->fanout : otherwise;
}

static struct plan forced(const struct coll_call *call, int members) {
    bool barrier = call->kind == COLL_BARRIER;
    if (call->algorithm == COLL_TREE || (!barrier && call->kind != COLL_ALLGATHER))
        return one_tree(members, width_for(call, WIDE));
    if (call->algorithm == COLL_DOUBLING) return exchange(TOP_DOUBLING, 2);
    /* With nothing to carry, one message goes along the ring and back. */
    return barrier ? one_tree(members, 1) : exchange(TOP_RING, 0);
}

static bool on_one_host(int members, const struct layout *layout) {
    return layout ? layout_hosts(layout) == 1 : members <= FEW;
}

static bool shares_hosts(int members, const struct layout *layout) {
    return layout && layout_hosts(layout) > 1 && layout_hosts(layout) < members;
}

/* Of a tree that sends `size` bytes to or from each child. */
static int width_by_size(uint64_t size) {
    return size <= 512 ? WIDE : size <= 4 * KIB ? 8 : size <= 32 * KIB ? 4 : NARROW;
}

static struct plan plan_allreduce(const struct coll_call *call, int members,
                                  const struct layout *layout) {
    struct plan plan = one_tree(members, width_for(call, width_by_size(call->size)));
    if (!shares_hosts(members, layout)) return plan;
    /* Only a tree in rank order may use a function that need not commute. */
    if (call->reduction == COLL_OWN_FUNCTION && !layout_is_in_order(layout)) return plan;
    plan.team_size = TEAM_IS_HOST;
    plan.top_width = plan.width;
    return plan;
}

/* One host rewards the fewest messages, and a cluster the fewest steps. */
static struct plan plan_for_all(const struct coll_call *call, int members,
                                const struct layout *layout) {
    if (members == 2) return exchange(TOP_DOUBLING, 2);
    struct plan plan = exchange(TOP_DOUBLING, RADIX);
    plan.small = SMALL_BETWEEN_HOSTS;
    if (on_one_host(members, layout)) {
        plan = one_tree(members, WIDE);
        plan.small = SMALL_ON_ONE_HOST;
    } else if (shares_hosts(members, layout)) {
        plan.team_size = TEAM_IS_HOST;
        plan.small = MAX(SMALL_TOTAL_FOR_LEADERS / (size_t)members, 8);
    } else if (call->kind == COLL_BARRIER && members > BARRIER_LEADERS) {
        plan.team_size = WIDE;
    }
    plan.width = width_for(call, WIDE);
    if (call->kind == COLL_BARRIER) plan.small = NEVER_ANNOUNCE;
    return plan;
}

struct plan plan_first(const struct coll_call *call, int members, const struct layout *layout) {
    if (members == 1) return one_tree(1, WIDE);
    if (call->algorithm != COLL_AUTO) return forced(call, members);
    if (call->kind == COLL_ALLREDUCE) return plan_allreduce(call, members, layout);
    if (coll_synchronizes(call)) return plan_for_all(call, members, layout);
    struct plan plan = one_tree(members, width_for(call, WIDE));
    if (call->kind == COLL_BCAST && !call->fanout && members > WIDE) plan.small = SMALL_BCAST;
    return plan;
}

/* Each step of the ring takes as long as the largest block, so it needs even ones. */
static bool suits_ring(const struct announced *announced, int members, uint64_t least) {
    uint64_t mean = announced->total / (uint64_t)members;
    return mean >= least && announced->largest <= mean + mean / 8;
}

/* Each of these takes a block to a host once. Leaders alone would have too much to copy. */
static struct plan plan_large_on_shared_hosts(const struct coll_call *call, int members,
                                              const struct layout *layout,
                                              const struct announced *announced) {
    struct plan plan = exchange(TOP_DOUBLING, RADIX);
    if (layout_per_host(layout) && announced->total >= SMALL_TOTAL_FOR_LEADERS / 2) {
        plan.striped = true;
    } else if (suits_ring(announced, members, RING_BLOCK_ON_UNEVEN_HOSTS)) {
        plan.top = TOP_RING;
    } else {
        plan.team_size = TEAM_IS_HOST;
        plan.width = width_for(call, width_by_size(announced->total));
    }
    return plan;
}

struct plan plan_second(const struct coll_call *call, int members, const struct layout *layout,
                        const struct announced *announced) {
    if (call->kind == COLL_BCAST) return one_tree(members, width_by_size(announced->total));
    if (layout) return plan_large_on_shared_hosts(call, members, layout, announced);
    return exchange(suits_ring(announced, members, RING_BLOCK) ? TOP_RING : TOP_DOUBLING, 2);
}
