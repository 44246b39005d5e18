/* A transfer is what a send and a receive have in common. Each waits for one peer. */
#ifndef SERVICE_TRANSFER_H
#define SERVICE_TRANSFER_H

#include "service/mailbox.h"

struct transfer {
    convene_op op;
    struct mailbox *mailbox; /* is NULL unless it is pending */
    uint32_t tag;
    int peer; /* is a world rank, or CONVENE_ANY_RANK */
    uint32_t restarts;
    bool knows_restarts;
};

/* `rank` is a valid rank of the group. Returns NULL without memory. The operation may have ended
 * already. */
void *transfer_new(convene_group *group, int rank, uint32_t tag, const struct op_class *class,
                   size_t size);
/* Starts to watch the peer of a transfer that could not end at once. */
void transfer_watch(struct transfer *transfer);
/* Writes a text such as "send to rank 3 with tag 7", where `verb` is "send to". */
void transfer_describe(const convene_op *op, const char *verb, struct text *text);
/* `if_late` is the note for a peer that answers at the deadline. */
void transfer_on_timer(convene_op *op, const char *if_late);
void transfer_stop(struct transfer *transfer);

/* These fit the fields of an op_class. */
void transfer_on_change(convene_op *op);
const char *transfer_inspect(const convene_op *op, struct rankset *awaited);
void transfer_blocker(const convene_op *op, struct blocker *blocker);

#endif
