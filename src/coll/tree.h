/* Fan-in and fan-out over a tree of any width. Each team has a tree under its leader, and the
 * leaders either form a tree too or are left to another machine. A subtree is a run of positions:
 * its head is the first, and the rest is cut into near-equal parts, the first ones larger.
 *
 *                        last child                      parent
 *   IDLE --> GATHERING ---------------> AWAITING_PARENT -------> DONE
 *     |          |     (tells parent)      ^          (tells children)
 *     +----------|-------------------------+                      ^
 *     bcast,     |  last child, no parent            release      |
 *     scatter    +-------------------------> AT_TOP --------------+
 *
 * A gather is DONE once it has told its parent. Whoever has no parent in a bcast or a scatter goes
 * straight to AT_TOP.
 * Invariant: the children before `next` have been heard and, in an allreduce, combined. */
#ifndef COLL_TREE_H
#define COLL_TREE_H

#include "coll/pass.h"

enum tree_state { TREE_IDLE, TREE_GATHERING, TREE_AWAITING_PARENT, TREE_AT_TOP, TREE_DONE };
enum tree_event { TREE_START, TREE_CHILD_ARRIVED, TREE_PARENT_ARRIVED, TREE_RELEASE };

struct tree {
    enum tree_state state;
    int parent;                    /* a rank, or -1 */
    int index;                     /* which of its children this member is */
    int span;                      /* of this member's subtree */
    int team_span, team_children;  /* the part of the subtree within the team */
    int teams_below, led_children; /* the other teams in it, and the children that lead those */
    int next;                      /* the first child that has not been heard */
    int missing;
};

/* `top_width` is that of the tree of leaders, or 0 for none. Returns the slots that it needs. */
int tree_init(struct tree *tree, const struct places *places, int width, int top_width);
/* Adds its slots, right behind this member's own. */
void tree_expect(const struct tree *tree, struct pass *pass);
int tree_step(struct tree *tree, struct pass *pass, enum tree_event event);
int tree_next_sender(const struct tree *tree, const struct pass *pass);

#endif
