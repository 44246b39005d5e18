/* A group on one host runs its collectives on a board, which is a segment of shared memory.
 *
 * A group starts with messages. Its rank 0 invites the others when it starts a collective that
 * synchronizes. It holds that collective back until all have mapped the board (the seating), so
 * that all are making progress meanwhile. All members then know the first collective that uses the
 * board. If the seating fails, nothing changes, and rank 0 tries again much later. */
#ifndef ENGINE_SHARING_H
#define ENGINE_SHARING_H

#include "engine/collective.h"
#include "transport/shm/board_op.h"
#include "transport/shm/seating.h"

/* A group has a share from the invitation on. */
struct share {
    convene_group *group;
    struct board *board; /* is NULL until this member has mapped the board */
    struct seating seating;
    uint64_t name;                        /* is the socket's name in the invitation */
    struct timer patience;                /* bounds the seating, on rank 0 */
    void (*on_rest)(struct board_op *op); /* is set with the first operation */
    struct share *prev, *next;
};

/* Rank 0 calls this before it starts a synchronizing collective that goes by messages. */
void sharing_consider(convene_group *group);
int sharing_on_message(convene_context *context, struct link *link, const struct arrival *arrival);
/* Call this once no collective of the group is pending, and none will start. */
void sharing_end(convene_group *group);
static inline bool sharing_is_busy(const convene_group *group) {
    return group->share && group->share->board && group->share->board->pending;
}
/* Advances the collectives on all boards. Returns whether any advanced. */
bool sharing_progress(convene_context *context);

/* This is in direct.c. It starts a collective, on the group's board if it can run there. Call
 * op_check first. */
int collective_call(convene_group *group, const struct coll_call *call, struct coll_input *input,
                    convene_op **op);

#endif
