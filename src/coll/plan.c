/* All tuning is here. `make models` compares it with the forced algorithms in the simulator, and
 * convene-algorithms(7) states the outcome. */
#include "coll/plan.h"

#include "coll/algorithms/algorithms.h"
#include "wire/block_body.h"

enum {
    WIDE = 16,      /* is the wire-up tree's width, whose connections exist anyway */
    TEAM_WIDTH = 4, /* is the width of the trees below leaders that exchange */
    RADIX = 4,      /* between hosts, this halves the steps for half as many more messages */
    FEW = 63,       /* without a layout, up to so many members are taken to share a host */
    /* Also serves a scatter; small blocks want a narrower tree, and large ones a wider. */
    GATHER_WIDTH = 13,
    RING_PER_HOST = 8,     /* with fewer members a host, stripes beat the ring at any size */
    BARRIER_LEADERS = 256, /* more members than this form teams, which spares connections */
    SEGMENTS = 16,         /* a value is cut into so many, within the limits below */
};

/* Blocks of up to this size travel in the first pass. */
#define SMALL_ON_ONE_HOST (256 * KIB)
#define SMALL_AMONG_FEW (16 * KIB) /* these few may still be on different hosts */
#define SMALL_BCAST (16 * KIB)
#define SMALL_ALLTOALL (2 * KIB)
#define SMALL_ALLTOALL_AMONG_MANY 256
/* A leader repeats at most this much to its host, all blocks together. */
#define LEADER_LOAD (32 * KIB)
/* The root of an all-to-all's tree passes on at most this much, all blocks together. */
#define ROOT_LOAD (512 * KIB)

/* The ring is faster from this mean size of a block on. */
#define RING_BLOCK_ON_ONE_HOST (512 * KIB)
#define RING_BLOCK_ON_EVEN_HOSTS (16 * KIB)
#define RING_BLOCK_ON_UNEVEN_HOSTS (4 * KIB)
#define RING_PART (32 * KIB)

/* An allreduce sends a value of up to this size whole. */
#define WHOLE_BY_RADIX (4 * KIB)
#define WHOLE_BETWEEN_HOSTS (8 * KIB)
#define WHOLE_ON_ONE_HOST (128 * KIB)

#define BCAST_SEGMENT_LEAST (64 * KIB)
#define BCAST_SEGMENT_MOST (512 * KIB)
#define ALLREDUCE_SEGMENT_LEAST (512 * KIB)
#define ALLREDUCE_SEGMENT_MOST (4 * MIB)
/* A value above ALLREDUCE_SEGMENT_LEAST has at most this share of itself in operands at a member,
 * unless the segments would then be shorter than ALLREDUCE_SEGMENT_SHORTEST. */
enum { OPERANDS_SHARE = 8 };
#define ALLREDUCE_SEGMENT_SHORTEST (8 * KIB)
/* A smaller value is faster whole, and is cut only if its operands would exceed this. */
#define SMALL_OPERANDS_MOST (2 * MIB)

static size_t fastest_segment(const struct coll_call *call, int members, size_t size) {
    size_t segment = size / SEGMENTS;
    if (call->kind != COLL_ALLREDUCE && members == 2)
        segment = 4 * MIB; /* nobody forwards it */
    else if (call->kind != COLL_ALLREDUCE)
        segment = MIN(MAX(segment, BCAST_SEGMENT_LEAST), BCAST_SEGMENT_MOST);
    else if (call->reduction != COLL_OWN_FUNCTION)
        segment = MIN(MAX(segment, ALLREDUCE_SEGMENT_LEAST), ALLREDUCE_SEGMENT_MOST);
    else
        segment = size;
    return segment;
}

static bool is_pair(const struct situation *s) { return s->members == 2; }

static bool on_one_host(const struct situation *s) {
    return s->layout ? layout_hosts(s->layout) == 1 : s->members <= FEW;
}

static bool has_own_function(const struct situation *s) {
    return s->call->reduction == COLL_OWN_FUNCTION;
}

bool plan_follows_hosts(const struct situation *s) {
    if (!s->layout || s->call->algorithm != COLL_AUTO) return false;
    /* A function that need not commute needs the ranks in order. */
    return layout_has_teams(s->layout) && (!has_own_function(s) || layout_is_in_order(s->layout));
}

uint64_t plan_small_limit(const struct situation *s) {
    size_t members = (size_t)s->members;
    if (members == 1) return NEVER_ANNOUNCE;
    if (s->pattern == PATTERN_BCAST) return members > WIDE ? SMALL_BCAST : SMALL_ON_ONE_HOST;
    if (s->pattern == PATTERN_ALLTOALL)
        return MIN(MAX(ROOT_LOAD / (members * members), SMALL_ALLTOALL_AMONG_MANY), SMALL_ALLTOALL);
    if (s->pattern != PATTERN_ALLGATHER || s->call->algorithm != COLL_AUTO || is_pair(s))
        return NEVER_ANNOUNCE;
    if (on_one_host(s)) return s->layout ? SMALL_ON_ONE_HOST : SMALL_AMONG_FEW;
    return plan_follows_hosts(s) ? MAX(LEADER_LOAD / members, RECORD_HEAD) : NEVER_ANNOUNCE;
}

static int leaders_of(const struct situation *s) {
    return plan_follows_hosts(s) ? layout_hosts(s->layout) : s->members;
}

/* Each step of the ring takes as long as the largest block, so the blocks must have similar
 * sizes. */
static bool blocks_suit_ring(const struct situation *s) {
    uint64_t mean = s->total / (uint64_t)s->members, least = RING_BLOCK_ON_ONE_HOST;
    if (plan_follows_hosts(s)) {
        int each = layout_per_host(s->layout);
        if (each && each < RING_PER_HOST) return false;
        least = each ? RING_BLOCK_ON_EVEN_HOSTS : RING_BLOCK_ON_UNEVEN_HOSTS;
    }
    return mean >= least && s->largest <= mean + mean / 8;
}

static bool blocks_suit_stripes(const struct situation *s) {
    return plan_follows_hosts(s) && layout_per_host(s->layout) && s->total >= LEADER_LOAD / 2;
}

static bool parts_are_large(const struct situation *s) {
    size_t size = (size_t)s->call->size;
    return MIN(size, fastest_segment(s->call, s->members, size)) / (size_t)leaders_of(s) >=
           RING_PART;
}

/* Where halving needs a fold, it moves the whole value twice more. */
static bool value_suits_ring(const struct situation *s) {
    return !halving_suits(leaders_of(s)) && parts_are_large(s);
}

static bool value_is_large(const struct situation *s) {
    bool is_near = on_one_host(s) || leaders_of(s) == 2;
    return s->call->size > (is_near ? WHOLE_ON_ONE_HOST : WHOLE_BETWEEN_HOSTS);
}

/* Every member can then reduce a share of the value with the other hosts. */
static bool value_suits_all(const struct situation *s) {
    return s->call->size > WHOLE_BETWEEN_HOSTS && plan_follows_hosts(s) &&
           layout_per_host(s->layout) && halving_suits(s->members);
}

static bool value_is_large_between_hosts(const struct situation *s) {
    return value_is_large(s) && !on_one_host(s);
}

static bool is_small_between_two(const struct situation *s) {
    return is_pair(s) && s->call->size <= WHOLE_ON_ONE_HOST;
}

static bool is_small_on_one_host(const struct situation *s) {
    return s->call->size <= WHOLE_ON_ONE_HOST && on_one_host(s);
}

static bool value_is_tiny(const struct situation *s) { return s->call->size <= WHOLE_BY_RADIX; }

static bool is_few_on_one_host(const struct situation *s) {
    return s->members <= FEW && on_one_host(s);
}

/* The bits must be those that shared memory gives, since a group may move there at any time. */
static bool must_keep_order(const struct situation *s) {
    return s->keeps_order && s->layout && on_one_host(s) && !s->call->fanout &&
           coll_is_floating(s->call);
}

/* This says which members take part in the algorithm. */
enum leaders {
    EVERY_MEMBER,
    EACH_HOST,  /* one for each host, or every member if the hosts are not followed */
    SOME,       /* one for each host, or else at most BARRIER_LEADERS */
    IN_STRIPES, /* every member takes part */
};

/* In place of a number, this asks for the width that tree_width gives. */
enum { TREE_WIDTH = 0 };

/* These say which passes a rule is for. */
enum {
    BARRIER = 1 << PATTERN_BARRIER,
    ALLGATHER = 1 << PATTERN_ALLGATHER,
    ALLTOALL = 1 << PATTERN_ALLTOALL,
    BCAST = 1 << PATTERN_BCAST,
    ALLREDUCE = 1 << PATTERN_ALLREDUCE,
    LARGE_SHIFT = 8,
    LARGE_ALLGATHER = ALLGATHER << LARGE_SHIFT,
    LARGE_ALLTOALL = ALLTOALL << LARGE_SHIFT,
    LARGE_BCAST = BCAST << LARGE_SHIFT,
    ANY_PASS = 0xffff
};

/* These say under which values of the setting `algorithm` a rule applies. */
enum {
    AUTO = 1 << COLL_AUTO,
    RING = 1 << COLL_RING,
    DOUBLING = 1 << COLL_DOUBLING,
    ANY_SETTING = 0xff
};
#define WHEN(passes, settings) ((uint32_t)(passes) << 8 | (settings))

/* The first rule that applies is taken. On one host the fewest messages win, and in a cluster the
 * fewest steps. */
static const struct rule {
    uint32_t when;
    bool (*suits)(const struct situation *situation); /* NULL means always */
    const struct algorithm *algorithm;
    enum leaders leaders;
    int width;
} rules[] = {
    {WHEN(BARRIER | ALLGATHER, AUTO), is_pair, &doubling_algorithm, EVERY_MEMBER, 2},
    {WHEN(BARRIER | ALLGATHER, AUTO), on_one_host, &tree_algorithm, EVERY_MEMBER, TREE_WIDTH},
    {WHEN(BARRIER, AUTO), NULL, &doubling_algorithm, SOME, RADIX},
    {WHEN(ALLGATHER, AUTO), NULL, &doubling_algorithm, EACH_HOST, RADIX},
    {WHEN(BARRIER | ALLGATHER, DOUBLING), NULL, &doubling_algorithm, EVERY_MEMBER, 2},
    {WHEN(ALLGATHER, RING), NULL, &ring_algorithm, EVERY_MEMBER, 1},
    {WHEN(BARRIER | LARGE_BCAST, RING), NULL, &tree_algorithm, EVERY_MEMBER, 1},

    {WHEN(ALLREDUCE, ANY_SETTING), has_own_function, &tree_algorithm, EACH_HOST, TREE_WIDTH},
    {WHEN(ALLREDUCE, AUTO), must_keep_order, &tree_algorithm, EVERY_MEMBER, CONVENE_MEMBERS_MAX},
    {WHEN(ALLREDUCE, AUTO), is_small_between_two, &butterfly_algorithm, EVERY_MEMBER, 2},
    {WHEN(ALLREDUCE, AUTO), is_small_on_one_host, &tree_algorithm, EVERY_MEMBER, TREE_WIDTH},
    {WHEN(ALLREDUCE, RING), parts_are_large, &ring_allreduce_algorithm, EVERY_MEMBER, 1},
    {WHEN(ALLREDUCE, AUTO), value_suits_all, &halving_algorithm, EVERY_MEMBER, RADIX},
    {WHEN(ALLREDUCE, AUTO), value_suits_ring, &ring_allreduce_algorithm, EACH_HOST, 1},
    {WHEN(ALLREDUCE, AUTO), value_is_large_between_hosts, &halving_algorithm, EACH_HOST, RADIX},
    {WHEN(ALLREDUCE, AUTO | DOUBLING), value_is_large, &halving_algorithm, EACH_HOST, 2},
    {WHEN(ALLREDUCE, AUTO), value_is_tiny, &butterfly_algorithm, EACH_HOST, RADIX},
    {WHEN(ALLREDUCE, AUTO | DOUBLING), NULL, &butterfly_algorithm, EACH_HOST, 2},

    {WHEN(LARGE_ALLGATHER, AUTO), blocks_suit_ring, &ring_algorithm, EVERY_MEMBER, 1},
    {WHEN(LARGE_ALLGATHER, AUTO), blocks_suit_stripes, &doubling_algorithm, IN_STRIPES, RADIX},
    {WHEN(LARGE_ALLGATHER, AUTO), plan_follows_hosts, &doubling_algorithm, EACH_HOST, RADIX},
    {WHEN(LARGE_ALLGATHER, AUTO), NULL, &doubling_algorithm, EVERY_MEMBER, 2},

    {WHEN(ALLTOALL, AUTO), is_pair, &bruck_algorithm, EVERY_MEMBER, 2},
    {WHEN(ALLTOALL, AUTO), is_few_on_one_host, &tree_algorithm, EVERY_MEMBER, TREE_WIDTH},
    {WHEN(ALLTOALL, AUTO), NULL, &bruck_algorithm, EACH_HOST, RADIX},
    {WHEN(ALLTOALL, RING | DOUBLING), NULL, &bruck_algorithm, EVERY_MEMBER, 2},
    {WHEN(LARGE_ALLTOALL, ANY_SETTING), NULL, &pairwise_algorithm, EVERY_MEMBER, 1},

    {WHEN(ANY_PASS, ANY_SETTING), NULL, &tree_algorithm, EACH_HOST, TREE_WIDTH},
};

/* Returns the width of a tree between hosts that moves `size` bytes to or from each child. */
static int width_by_size(uint64_t size) { return size <= 2 * KIB ? 8 : size <= 128 * KIB ? 4 : 3; }

static int tree_width(const struct situation *s) {
    if (s->call->fanout) return s->call->fanout;
    if (s->call->algorithm != COLL_AUTO) return WIDE;
    switch (s->pattern) {
    case PATTERN_BCAST:
        if (s->is_large) return s->total > 2 * BCAST_SEGMENT_LEAST ? 2 : width_by_size(s->total);
        return s->members <= FEW ? WIDE : width_by_size(0);
    case PATTERN_GATHER:
    case PATTERN_SCATTER: return s->members <= FEW ? WIDE : GATHER_WIDTH;
    case PATTERN_ALLREDUCE:
        return on_one_host(s) && s->call->size <= SMALL_AMONG_FEW ? WIDE
                                                                  : width_by_size(s->call->size);
    default: return WIDE;
    }
}

static int team_width(const struct situation *s) {
    if (s->call->fanout || !coll_synchronizes(s->call)) return tree_width(s);
    return MIN(width_by_size(s->is_large ? s->total : s->call->size), TEAM_WIDTH);
}

/* Returns how many segments of an allreduce a member may have to hold at once. */
static size_t operands_of(const struct situation *s, const struct plan *plan) {
    int leaders = plan->team_size == 1 ? s->members : leaders_of(s), count = 1;
    if (plan->among == &tree_algorithm) count = MIN(plan->among_width, MAX(leaders - 1, 1));
    if (plan->among == &halving_algorithm && !halving_suits(leaders)) count = 2;
    if (plan->team_size != 1) count += plan->width;
    return (size_t)count;
}

static void plan_segments(const struct situation *s, struct plan *plan) {
    size_t size = (size_t)(s->is_large ? s->total : s->call->size);
    size_t most = fastest_segment(s->call, s->members, size);
    plan->first_segment = plan->segment = size;
    bool is_reduced = s->pattern == PATTERN_ALLREDUCE;
    if (is_reduced && size > ALLREDUCE_SEGMENT_SHORTEST && !has_own_function(s)) {
        size_t room = size <= most ? SMALL_OPERANDS_MOST : MAX(size, MIB) / OPERANDS_SHARE;
        most = MIN(most, MAX(room / operands_of(s, plan), ALLREDUCE_SEGMENT_SHORTEST));
    }
    if (size <= most) return;
    /* A pass that may have to be undone needs a copy of its segment. */
    size_t first =
        is_reduced && s->layout && layout_is_part(s->layout) ? ALLREDUCE_SEGMENT_SHORTEST : 0;
    /* Equal segments can use the same buffers. */
    size_t passes = MIN((size - first - 1) / most + 1, BLOCK_PASSES_MAX - 1);
    plan->segment = round_up((size - first - 1) / passes + 1, 64);
    plan->first_segment = first ? first : plan->segment;
}

struct plan plan_pass(const struct situation *s) {
    uint32_t when =
        WHEN(1 << (s->pattern + (s->is_large ? LARGE_SHIFT : 0)), 1U << s->call->algorithm);
    const struct rule *rule = rules;
    while ((rule->when & when) != when || (rule->suits && !rule->suits(s))) rule++;
    struct plan plan = {.team_size = 1,
                        .width = 1,
                        .among = rule->algorithm,
                        .among_width = rule->width == TREE_WIDTH ? tree_width(s) : rule->width,
                        .is_striped = rule->leaders == IN_STRIPES};
    if (rule->leaders == SOME)
        plan.team_size = (s->members + BARRIER_LEADERS - 1) / BARRIER_LEADERS;
    if ((rule->leaders == SOME || rule->leaders == EACH_HOST) && plan_follows_hosts(s))
        plan.team_size = TEAM_IS_HOST;
    if (plan.team_size != 1) plan.width = team_width(s);
    if (s->pattern == PATTERN_ALLREDUCE || s->pattern == PATTERN_BCAST) plan_segments(s, &plan);
    return plan;
}
