/* Flow control for collectives, and the unexpected queue that it bounds.
 *
 * A block that the receiver may not expect yet needs credit. Without credit it waits at the sender,
 * which OFFERs it; the receiver says GO once it has started that operation. Credit comes back, on
 * other blocks where it can, when a block has been taken or dropped. */
#ifndef ENGINE_FLOW_H
#define ENGINE_FLOW_H

#include "engine/group.h"

/* What a block takes of credit and of memory_limit: its bytes, and the record of it. */
static inline size_t flow_cost(size_t size) { return size + 384; }

/* Takes the message over. */
int flow_send(convene_context *context, struct link *link, struct message *message);
/* For a sender that holds messages back itself. Whether this member has credit for one of that
 * size; and the posting of one that has credit or is expected, whose head begins like a block's. */
bool flow_has_credit(struct link *link, size_t size);
void flow_post(struct link *link, struct message *message, bool is_expected);
/* The peer lacks credit: gives it more if memory_limit allows. False without memory. */
bool flow_widen(convene_context *context, struct link *link);
/* Whether the peer has credit for a block of that size. */
bool flow_has_room(const struct link *link, size_t size);
/* Whether a block may come, and then that it has. One that is kept is released later. */
int flow_check(struct link *link, const unsigned char *head, size_t size);
void flow_on_block(convene_context *context, struct link *link, const unsigned char *head,
                   size_t size, bool is_kept);
void flow_release(convene_context *context, struct link *link, size_t size);
int flow_on_signal(convene_context *context, struct link *link, const unsigned char *head);
/* The group has started another operation, or is going away. */
void flow_answer_offers(convene_group *group);
/* Adds the ranks for which messages of that record wait. */
void flow_blocked_on(convene_context *context, const struct send_record *record,
                     struct rankset *ranks);
/* As links_recall, for the blocks that wait for credit. */
void flow_recall(convene_context *context, const convene_buffer *loan);
/* Drops what waits for abandoned records. */
void flow_prune(convene_context *context);
void flow_on_ended(convene_context *context, struct link *link);
void flow_retry(struct timer *timer);

/* unexpected.c: what has come for an operation that this member has not begun. */
struct unexpected_block {
    struct unexpected_block *prev, *next;
    struct link *link;
    uint64_t incarnation, sessions; /* of the link when it came */
    convene_slice body;
    unsigned char head[];
};

struct unexpected {
    uint64_t number;
    UT_hash_handle hh;
    struct unexpected_block *blocks;
};

struct unexpected *unexpected_find(const convene_group *group, uint64_t number);
/* Takes it out of the group, if it is there. */
struct unexpected *unexpected_take(convene_group *group, uint64_t number);
/* `body` may be NULL, for want of memory. */
int unexpected_keep(convene_group *group, struct link *link, const unsigned char *head,
                    const convene_slice *body);
/* Of one that is out of its group. Takes NULL. */
void unexpected_free(convene_context *context, struct unexpected *queue);
/* Keeps only those of collectives that have started and wait for all to join. */
void unexpected_drop_unclaimed(convene_group *group);

#endif
