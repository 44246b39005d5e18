/* Fans in and out over a tree of any width, for any pattern. The nodes are the members of a team,
 * or the leaders of the teams. A subtree is a run of nodes. The first is its root, and the rest is
 * cut into near-equal parts, the first ones larger. */
#include <assert.h>

#include "coll/algorithms/algorithms.h"

/* This cuts a count into near-equal parts. The first `larger` parts have one more than `size`. */
struct parts {
    int size, larger;
};

static struct parts parts_of(int count, int parts) {
    return count == parts ? (struct parts){1, 0} : (struct parts){count / parts, count % parts};
}

static int part_start(struct parts parts, int index) {
    return index * parts.size + MIN(index, parts.larger);
}

static int part_at(struct parts parts, int at) {
    assert(parts.size > 0);
    if (at < part_start(parts, parts.larger)) return at / (parts.size + 1);
    return (at - parts.larger) / parts.size;
}

struct node {
    bool is_of_leaders;
    int back;  /* how many nodes before it its parent is; 0 for the root */
    int index; /* which of the parent's children it is */
    int span;  /* counts the nodes of its subtree */
    int children;
    struct parts below;
};

/* Describes the node `at` in a tree of `count` nodes. */
static struct node find_node(int count, int width, int at, bool is_of_leaders) {
    struct node node = {is_of_leaders, .span = count};
    if (width == 1) node = (struct node){is_of_leaders, .back = at > 0, .span = count - at};
    for (int head = 0; width > 1 && head != at;) {
        struct parts parts = parts_of(node.span - 1, MIN(width, node.span - 1));
        node.back = at - head;
        node.index = part_at(parts, at - head - 1);
        node.span = parts.size + (node.index < parts.larger);
        head += 1 + part_start(parts, node.index);
    }
    node.children = MIN(width, node.span - 1);
    node.below = parts_of(node.span - 1, node.children);
    return node;
}

static inline struct run members_of(const struct places *places, const struct node *node, int ahead,
                                    int end) {
    return node->is_of_leaders ? places_teams(places, ahead, end)
                               : (struct run){ahead, end - ahead};
}

static inline struct run subtree_of(const struct places *places, const struct node *node,
                                    int child) {
    return members_of(places, node, 1 + part_start(node->below, child),
                      1 + part_start(node->below, child + 1));
}

static int parent_of(const struct places *places, const struct node *node) {
    return node->is_of_leaders ? places_leader(places, -node->back)
                               : places_rank(places, places->self - node->back);
}

static struct run all_but(const struct places *places, struct run run) {
    return (struct run){wrap(run.first + run.count, places->members), places->members - run.count};
}

static bool goes_in(enum pattern pattern) {
    return pattern != PATTERN_BCAST && pattern != PATTERN_SCATTER;
}

/* Returns the data that moves between a subtree and its parent. */
static inline struct run data_of(const struct schedule *schedule, struct run subtree,
                                 bool is_inward) {
    switch (schedule->pattern) {
    case PATTERN_ALLGATHER:
    case PATTERN_GATHER: return is_inward ? subtree : all_but(schedule->places, subtree);
    case PATTERN_SCATTER:
    case PATTERN_ALLTOALL: return is_inward ? all_but(schedule->places, subtree) : subtree;
    default: return WHOLE_VALUE;
    }
}

static void fan_in(struct schedule *schedule, const struct node *node) {
    const struct places *places = schedule->places;
    if (!goes_in(schedule->pattern)) return;
    for (int i = 0; i < node->children; i++) {
        struct run subtree = subtree_of(places, node, i);
        schedule_receive(schedule, (struct receive){places_rank_at_offset(places, subtree.first),
                                                    data_of(schedule, subtree, true), subtree,
                                                    .use = USE_AS_RIGHT,
                                                    .reads_input = schedule_is_fresh(schedule)});
    }
    if (!node->back) return;
    struct run own = members_of(places, node, 0, node->span);
    schedule_send(schedule,
                  (struct send){parent_of(places, node), node->index, data_of(schedule, own, true),
                                .reads_input = schedule_is_fresh(schedule)});
}

static void fan_out(struct schedule *schedule, const struct node *node) {
    const struct places *places = schedule->places;
    bool is_answer = goes_in(schedule->pattern);
    if (schedule->pattern == PATTERN_GATHER) return;
    if (node->back) {
        struct run own = members_of(places, node, 0, node->span);
        struct run root = {places_offset(places, 0), 1};
        schedule_receive(schedule,
                         (struct receive){parent_of(places, node), data_of(schedule, own, false),
                                          .proves = is_answer ? all_but(places, own) : root});
    }
    for (int i = 0; i < node->children; i++) {
        struct run subtree = subtree_of(places, node, i);
        schedule_send(schedule,
                      (struct send){places_rank_at_offset(places, subtree.first), 0,
                                    data_of(schedule, subtree, false), .is_expected = is_answer});
    }
}

static void write_tree(struct schedule *schedule, int width) {
    struct node node = find_node(schedule->places->teams, width, schedule->places->team, true);
    schedule_enter(schedule, STAGE_LEADERS_IN);
    fan_in(schedule, &node);
    schedule_enter(schedule, STAGE_LEADERS_OUT);
    fan_out(schedule, &node);
}

const struct algorithm tree_algorithm = {.write = write_tree};

void write_pass(struct schedule *schedule, int width, const struct algorithm *among,
                int among_width) {
    const struct places *places = schedule->places;
    if (places->team_size == 1 && places->teams > 1) {
        among->write(schedule, among_width);
    } else {
        int leader = places_team_start(places, places->team);
        int size = places_team_start(places, places->team + 1) - leader;
        struct node node = find_node(size, width, places->self - leader, false);
        fan_in(schedule, &node);
        if (!node.back && places->teams > 1) among->write(schedule, among_width);
        schedule_enter(schedule, STAGE_TEAM_OUT);
        fan_out(schedule, &node);
    }
    schedule_enter(schedule, STAGES);
}
