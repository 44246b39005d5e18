/* Tagged messages between two members of a group. Ranks are the world's.
 *
 *   mailbox.c  the queues, and what arrives for them
 *   send.c     a message leaves if the receiver has credit for it, and otherwise waits here
 *   receive.c  matching, and asking for what waits at its sender
 *
 * A sender that holds messages with a tag makes one offer for the first of them. The receiver asks
 * for it once a receive needs it. Any message or offer with that tag ends the earlier offer.
 *
 * Invariants: no message passes an earlier one with the same sender and tag. What a receiver keeps
 * has credit, or was asked for by a receive. */
#ifndef SERVICE_MAILBOX_H
#define SERVICE_MAILBOX_H

#include "service/services.h"
#include "wire/tagged.h"

struct queue_key {
    uint32_t tag;
    int rank; /* is the peer, or CONVENE_ANY_RANK */
};

enum offer_state { OFFER_NONE, OFFER_OPEN, OFFER_ASKED, OFFER_ASKED_FOR_ANY };

/* A queue holds all that waits with one tag for one peer. The queue of CONVENE_ANY_RANK also lists
 * every peer's messages and open offers, and exists for as long as there are any. */
struct queue {
    struct queue_key key;
    UT_hash_handle hh;
    struct mailbox *mailbox;

    struct held *held; /* are the sends that wait for credit */
    uint32_t offered;  /* is the serial of the offer for the first held send, or 0 */
    bool owes_offer;   /* an offer is yet to be made or withdrawn */

    struct receive *receives;
    int receive_count;
    struct kept *kept; /* are the messages that no receive has taken */
    enum offer_state offer;
    uint32_t offer_serial;
    struct queue *open_offers, *prev, *next;
    int offer_count, asked_for_any; /* in the queue of any rank, these count over all peers */
};

struct mailbox {
    struct group_services *home;
    struct queue *queues;
    uint32_t serials;
    int held;
    unsigned tidy_at;
    struct timer review;
};

/* These are in mailbox.c. The first two make what is missing, and return NULL without memory.
 * mailbox_of accepts NULL. */
struct mailbox *mailbox_of(struct group_services *home);
struct queue *queue_of(struct mailbox *mailbox, uint32_t tag, int rank);
struct queue *queue_find(const struct mailbox *mailbox, uint32_t tag, int rank);
/* Frees the idle queues whenever the queues have doubled in number. */
void mailbox_tidy(struct mailbox *mailbox);
/* Schedules a retry of what could not be done, as when memory ran out. */
void mailbox_review_within(struct mailbox *mailbox, int64_t delay);
/* Sends a message that has no body. Returns false if memory runs out, which a NULL link also
 * means. */
bool mailbox_signal(struct link *link, const struct group_id *group, uint8_t type,
                    const struct tagged *tagged);

/* send.c */
void sends_on_answer(struct queue *queue, uint8_t type);
void sends_on_ended(struct queue *queue);
void sends_review(struct queue *queue);

struct envelope {
    bool has_credit;
    bool is_notice; /* its send has failed, and its body is the failure report, if there is one */
};

/* These are in receive.c. `link` is NULL for a message from this member itself. */
int receives_on_message(struct mailbox *mailbox, struct link *link, uint32_t tag,
                        struct envelope envelope, const convene_slice *body, bool *is_kept);
int receives_on_offer(struct mailbox *mailbox, struct link *link, const struct tagged *offer);
void receives_on_ended(struct queue *queue);
void receives_review(struct queue *queue);
/* Drops the queue's messages and offers, since no receive will take them. */
void receives_close(struct queue *queue);

#endif
