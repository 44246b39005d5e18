/* What the operations of a send and of a receive have in common: each waits for one peer. */
#ifndef SERVICE_TRANSFER_H
#define SERVICE_TRANSFER_H

#include "service/mailbox.h"

struct transfer {
    convene_op op;
    struct mailbox *mailbox; /* NULL unless it is pending */
    uint32_t tag;
    int peer; /* of the world, or CONVENE_ANY_RANK */
    uint32_t restarts;
    bool knows_restarts;
};

/* `rank` is the group's, and in range. NULL without memory; it may also have ended at once. */
void *transfer_new(convene_group *group, int rank, uint32_t tag, const struct op_class *class,
                   size_t size);
/* It could not end at once, so its peer is watched from now on. */
void transfer_watch(struct transfer *transfer);
/* Such as "send to rank 3 with tag 7", where `verb` is "send to". */
void transfer_describe(const convene_op *op, const char *verb, struct text *text);
/* `if_late` is the note for a peer that answers at the deadline. */
void transfer_on_timer(convene_op *op, const char *if_late);
void transfer_stop(struct transfer *transfer);

/* For an op_class. */
void transfer_on_change(convene_op *op);
const char *transfer_inspect(const convene_op *op, struct rankset *awaited);
void transfer_blocker(const convene_op *op, struct blocker *blocker);

#endif
