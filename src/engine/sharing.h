/* Groups that lie on one host run their collectives on a board in shared memory.
 *
 * A group starts with messages. Its rank 0 invites the others when it starts a collective that
 * synchronizes, and holds that one back until the seating has ended, so that all are making
 * progress meanwhile. All members then know the same first number from which the board is used.
 * If the seating fails, nothing changes, and rank 0 tries again much later. */
#ifndef ENGINE_SHARING_H
#define ENGINE_SHARING_H

#include "engine/collective.h"
#include "transport/shm/board_op.h"
#include "transport/shm/seating.h"

/* A group's, from the invitation on. */
struct share {
    convene_group *group;
    struct board *board; /* NULL until this member is seated */
    struct seating seating;
    uint64_t name;                        /* of the invitation */
    struct timer patience;                /* rank 0's, for the seating */
    void (*on_rest)(struct board_op *op); /* set with the first operation */
    struct share *prev, *next;
};

/* On rank 0, before it starts a collective that synchronizes, by messages. */
void sharing_consider(convene_group *group);
int sharing_on_message(convene_context *context, struct link *link, const struct arrival *arrival);
/* No collective of the group is pending, and none will start. */
void sharing_end(convene_group *group);
static inline bool sharing_is_busy(const convene_group *group) {
    return group->share && group->share->board && group->share->board->pending;
}
/* Moves the collectives on all boards on. Returns whether any moved. */
bool sharing_progress(convene_context *context);

/* direct.c. After op_check: starts a collective, on the group's board if it can run there. */
int collective_call(convene_group *group, const struct coll_call *call, struct coll_input *input,
                    convene_op **op);

#endif
