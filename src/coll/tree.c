#include "coll/tree.h"

#include <assert.h>

#include "base/util.h"

/* `count` consecutive things in near-equal parts: the first `larger` parts have one more. */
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
    int parent, index, span;
};

/* The node `at` in a tree of `count` nodes. */
static struct node find_node(int count, int width, int at) {
    if (width == 1) return (struct node){at - 1, 0, count - at};
    struct node node = {-1, 0, count};
    for (int head = 0; head != at;) {
        struct parts parts = parts_of(node.span - 1, MIN(width, node.span - 1));
        int index = part_at(parts, at - head - 1);
        node = (struct node){head, index, parts.size + (index < parts.larger)};
        head += 1 + part_start(parts, index);
    }
    return node;
}

static int team_size(const struct places *places, int team) {
    return places_team_start(places, team + 1) - places_team_start(places, team);
}

static void join_leaders(struct tree *tree, const struct places *places, int width, int top_width) {
    struct node node = find_node(places->teams, top_width, places->team);
    tree->teams_below = node.span - 1;
    tree->led_children = MIN(top_width, tree->teams_below);
    tree->span = places_team_start(places, places->team + node.span) - places->self;
    if (node.parent < 0) return;
    tree->parent = places_rank(places, places_team_start(places, node.parent));
    tree->index = MIN(width, team_size(places, node.parent) - 1) + node.index;
}

static int children_of(const struct tree *tree) { return tree->team_children + tree->led_children; }

int tree_init(struct tree *tree, const struct places *places, int width, int top_width) {
    int leader = places_team_start(places, places->team);
    struct node node = find_node(team_size(places, places->team), width, places->self - leader);
    *tree = (struct tree){
        .parent = node.parent < 0 ? -1 : places_rank(places, leader + node.parent),
        .index = node.index,
        .span = node.span,
        .team_span = node.span,
        .team_children = MIN(width, node.span - 1),
    };
    if (node.parent < 0 && top_width) join_leaders(tree, places, width, top_width);
    tree->missing = children_of(tree);
    return children_of(tree) + (tree->parent >= 0);
}

static bool goes_up(const struct pass *pass) {
    return pass->call.kind != COLL_BCAST && pass->call.kind != COLL_SCATTER;
}

static bool goes_down(const struct pass *pass) { return pass->call.kind != COLL_GATHER; }

static void expect_child(struct pass *pass, int first, int end) {
    pass_expect(pass, LANE_UP, places_rank_at_offset(&pass->places, first), first, end);
}

/* Where nothing comes up, the children's slots still say who they are, and count as filled. */
static void expect_children(const struct tree *tree, struct pass *pass) {
    struct parts parts = parts_of(tree->team_span - 1, tree->team_children);
    for (int i = 0; i < tree->team_children; i++)
        expect_child(pass, 1 + part_start(parts, i), 1 + part_start(parts, i + 1));
    parts = parts_of(tree->teams_below, tree->led_children);
    for (int i = 0; i < tree->led_children; i++)
        expect_child(pass, places_team_offset(&pass->places, 1 + part_start(parts, i)),
                     places_team_offset(&pass->places, 1 + part_start(parts, i + 1)));
    if (goes_up(pass)) return;
    for (int i = 1; i <= children_of(tree); i++) pass->slots[i].filled = true;
    pass->lanes[LANE_UP].count = 0;
}

void tree_expect(const struct tree *tree, struct pass *pass) {
    expect_children(tree, pass);
    if (tree->parent < 0 || !goes_down(pass)) return;
    if (goes_up(pass))
        pass_expect(pass, LANE_DOWN, tree->parent, tree->span, pass->places.members);
    else
        pass_expect(pass, LANE_DOWN, tree->parent, 0,
                    pass->call.kind == COLL_SCATTER ? tree->span : 1);
}

/* Strictly in order, so that an allreduce's bits do not depend on who came first. */
static void take_children(struct tree *tree, struct pass *pass) {
    for (; tree->next < children_of(tree) && pass->slots[1 + tree->next].filled; tree->next++)
        if (pass->call.kind == COLL_ALLREDUCE) pass_combine(pass, 1 + tree->next);
}

static void tell_parent(const struct tree *tree, struct pass *pass) {
    if (pass->call.kind == COLL_ALLREDUCE)
        pass_load_slot(pass, 0);
    else
        pass_load_below(pass, tree->span);
    pass_send(pass, tree->parent, LANE_UP, tree->index, pass->blocks.second);
}

/* What lies outside the child's subtree, from the end of that subtree around to its head. */
static void load_all_but(struct pass *pass, int child) {
    for (int i = child + 1; i < pass->slot_count; i++) pass_load_slot(pass, i);
    for (int i = 0; i < child; i++) pass_load_slot(pass, i);
}

static void tell_child(const struct tree *tree, struct pass *pass, int child) {
    const struct slot *slot = &pass->slots[child];
    int source = tree->parent < 0 ? 0 : pass->lanes[LANE_DOWN].first;
    if (pass->call.kind == COLL_ALLGATHER)
        load_all_but(pass, child);
    else if (pass->call.kind == COLL_SCATTER)
        pass_load_part(pass, source, slot->first, slot->first + slot->count);
    else
        pass_load_slot(pass, source);
    pass_send(pass, slot->from, LANE_DOWN, 0, goes_up(pass));
}

/* Other teams first: they have the longest way to go. */
static enum tree_state fan_out(const struct tree *tree, struct pass *pass) {
    for (int i = 1; i <= tree->led_children; i++) tell_child(tree, pass, tree->team_children + i);
    for (int i = 1; i <= tree->team_children; i++) tell_child(tree, pass, i);
    return TREE_DONE;
}

static enum tree_state fan_in(struct tree *tree, struct pass *pass) {
    if (goes_up(pass)) {
        take_children(tree, pass);
        if (tree->missing > 0) return TREE_GATHERING;
        if (tree->parent >= 0) tell_parent(tree, pass);
    }
    if (!goes_down(pass)) return TREE_DONE;
    return tree->parent < 0 ? TREE_AT_TOP : TREE_AWAITING_PARENT;
}

int tree_step(struct tree *tree, struct pass *pass, enum tree_event event) {
    switch (tree->state) {
    case TREE_IDLE:
        assert(event == TREE_START);
        tree->state = fan_in(tree, pass);
        break;
    case TREE_GATHERING:
        /* The parent answers what it was not told. */
        if (event != TREE_CHILD_ARRIVED) return CONVENE_EPROTOCOL;
        tree->missing--;
        tree->state = fan_in(tree, pass);
        break;
    case TREE_AWAITING_PARENT:
        assert(event == TREE_PARENT_ARRIVED);
        tree->state = fan_out(tree, pass);
        break;
    case TREE_AT_TOP:
        assert(event == TREE_RELEASE);
        tree->state = fan_out(tree, pass);
        break;
    case TREE_DONE: break; /* every slot is filled, so only repeats can come */
    }
    return CONVENE_OK;
}

int tree_next_sender(const struct tree *tree, const struct pass *pass) {
    if (tree->state == TREE_AWAITING_PARENT) return tree->parent;
    if (tree->state == TREE_GATHERING && tree->missing == 1)
        return pass->slots[1 + tree->next].from;
    return -1;
}
