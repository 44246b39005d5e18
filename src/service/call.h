/* Group calls, which are revocable multicasts.
 *
 *   call.c     the operation: asking each target until it has replied or has a fate
 *   answers.c  what the answers mean
 *   order.c    what a caller says of its other calls: which comes before, and which have ended
 *   results.c  the replies that it keeps
 *   callee.c   the side that is asked
 *
 * A caller numbers its calls. Each names to each target the latest earlier call that still awaits
 * that target, and a callee takes a call only after the one that it names. So a callee takes calls
 * in order, and one number tells it which it must never take again. */
#ifndef SERVICE_CALL_H
#define SERVICE_CALL_H

#include "service/request.h"

/* The list holds a reference to each multicast. */
struct multicast_list {
    struct multicast **items; /* oldest first */
    size_t count;
};

static inline bool multicast_list_reserve(struct multicast_list *list, struct pool *pool) {
    struct multicast **items = pool_grow(pool, list->items, (list->count + 1) * sizeof(void *));
    if (items) list->items = items;
    return items;
}

/* Drops the multicasts that are over. */
static inline void multicast_list_prune(struct multicast_list *list) {
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i]->is_over)
            multicast_unref(list->items[i]);
        else
            list->items[kept++] = list->items[i];
    list->count = kept;
}

/* Invariant: each target has replied, has a fate, or remains. One that remains is unsent, or is
 * pending in one of the multicasts. */
struct call {
    convene_op op;
    uint64_t serial; /* is 0 unless the call is in the context's list */
    convene_slice data;
    bool wants_reply, has_set_out;
    bool lacks_member; /* a target is down, whatever its fate */
    /* This sends the request later, since the host may still change the deadline. */
    struct deferred setting_out;
    struct multicast_list multicasts;
    /* This runs after the deadline, and gets the status of the remaining targets. */
    struct multicast *last;
    uint32_t restarts; /* is this member's restart count when it first sent the call */
    /* This has the targets' restart counts then, so that no successor serves the call. */
    struct tally restarted;
    struct rankset targets, remaining, unsent;
    struct rankset fates[FATES];
    struct rankset excuses[OUTCOMES];
    /* These could not be asked for lack of an address or a descriptor, and are not to blame. */
    struct rankset unasked;

    struct tally replies; /* also has host names and notes */
    size_t reply_size_most;
    struct place *places; /* are sorted once the call has ended, or NULL if memory ran out */
    size_t place_count;
    void (*each)(convene_op *op, int rank, void *arg);
    void *each_arg;
    /* This has the replies that the host has yet to be told of, keyed by the address of their entry
     * in `replies`. */
    struct tally unreported;
    const struct tally_entry *reported; /* is the entry that the host was told of last */
    struct deferred reporting;

    struct call *prev, *next;
    char topic[];
};

static inline bool entry_is_reply(const struct tally_entry *entry) {
    return entry->size >= ANSWER_DATA && entry->key[0] == KEY_OUTCOME &&
           entry->key[ANSWER_OUTCOME] == OUTCOME_REPLIED;
}

/* Schedules a multicast to the unsent targets, within that delay. */
static inline void call_ask_within(struct call *call, int64_t delay) {
    loop_within(&call->op.context->loop, &call->op.timer, delay);
}

/* This is in call.c. It returns the tally with a call's replies, or NULL for any other
 * operation. */
const struct tally *call_replies(const convene_op *op);

/* These are in answers.c. The first takes what the multicast has brought so far. */
void answers_absorb(struct call *call, struct multicast *multicast);
/* Ends a call that awaits no target. */
void answers_conclude(struct call *call);

/* These are in order.c. The first adds those of `ranks` that an earlier call awaits, keyed by the
 * serial of the latest such call. */
void order_find_earlier(const struct call *call, const struct rankset *ranks, struct tally *after);
/* The call no longer awaits those ranks, and may never have reached them. */
void order_skip(const struct call *call, const struct rankset *ranks);
/* Takes a call that has ended out of the context's list. */
void order_remove(struct call *call);

/* These are in results.c. `reply` is an entry of any tally. */
void replies_add(struct call *call, const struct tally_entry *reply, const struct rankset *ranks);
int replies_watch(struct call *call, void (*each)(convene_op *op, int rank, void *arg), void *arg);
void replies_index(struct call *call);
/* The rank is the group's. */
const void *replies_find(const struct call *call, int rank, size_t *size);
void replies_free(struct call *call);

#endif
