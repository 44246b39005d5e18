/* Controls the flow of blocks, which bounds the unexpected queue.
 *
 * A block that the receiver may not expect yet needs credit. Without credit it waits at the sender,
 * which sends an OFFER. The receiver says GO once it has started that operation. Credit comes back
 * when a block has been taken or dropped, on other blocks where it can. */
#ifndef ENGINE_FLOW_H
#define ENGINE_FLOW_H

#include "engine/group.h"

/* Returns what a block counts against credit and memory_limit, which includes its bookkeeping. */
static inline size_t flow_cost(size_t size) { return size + 384; }

/* Takes ownership of the message. */
int flow_send(convene_context *context, struct link *link, struct message *message);
/* These are for a sender that holds messages back itself. The first tells whether there is credit
 * for that size. The second posts a message that has credit or is expected. Its head must begin
 * like a block's. */
bool flow_has_credit(struct link *link, size_t size);
void flow_post(struct link *link, struct message *message, bool is_expected);
/* Gives a peer that lacks credit more, if memory_limit allows. Returns false without memory. */
bool flow_widen(convene_context *context, struct link *link);
/* Tells whether the peer has credit for a block of that size. */
bool flow_has_room(const struct link *link, size_t size);
/* The first checks that a block may come, and the second notes that it has. A block that is kept
 * must be released later. */
int flow_check(struct link *link, const unsigned char *head, size_t size);
void flow_on_block(convene_context *context, struct link *link, const unsigned char *head,
                   size_t size, bool is_kept);
void flow_release(convene_context *context, struct link *link, size_t size);
int flow_on_signal(convene_context *context, struct link *link, const unsigned char *head);
/* Call this when the group has started another operation, or is going away. */
void flow_answer_offers(convene_group *group);
/* Adds the ranks for which messages of that record wait. */
void flow_blocked_on(convene_context *context, const struct send_record *record,
                     struct rankset *ranks);
/* Works like links_recall, for the blocks that wait for credit. */
void flow_recall(convene_context *context, const convene_buffer *loan);
/* Drops the waiting messages of abandoned records. */
void flow_prune(convene_context *context);
void flow_on_ended(convene_context *context, struct link *link);
void flow_retry(struct timer *timer);

/* unexpected.c keeps what has come for an operation that this member has not begun. */
struct unexpected_block {
    struct unexpected_block *prev, *next;
    struct link *link;
    uint64_t incarnation, sessions; /* are the link's values when the block came */
    convene_slice body;
    unsigned char head[];
};

struct unexpected {
    uint64_t number;
    UT_hash_handle hh;
    struct unexpected_block *blocks;
};

struct unexpected *unexpected_find(const convene_group *group, uint64_t number);
/* Takes that operation's queue out of the group, if it has one. */
struct unexpected *unexpected_take(convene_group *group, uint64_t number);
/* `body` is NULL if there was no memory for it. */
int unexpected_keep(convene_group *group, struct link *link, const unsigned char *head,
                    const convene_slice *body);
/* Frees a queue that was taken out of its group. It accepts NULL. */
void unexpected_free(convene_context *context, struct unexpected *queue);
/* Keeps only the queues of collectives that have started and wait for all to join. */
void unexpected_drop_unclaimed(convene_group *group);

#endif
