/* Keeps a call's replies, finds a rank's, and hands each to the host as it arrives. */
#include <stdlib.h>

#include "service/call.h"

/* A place is a range of consecutive ranks with one reply. */
struct place {
    struct range ranks;
    const struct tally_entry *reply;
};

/* The host may free or cancel the operation, or change its callback, in any of these calls. */
static void report(struct deferred *deferred) {
    struct call *call = CONTAINER_OF(deferred, struct call, reporting);
    convene_op *op = &call->op;
    op_hold(op);
    for (struct tally_entry *first; (first = call->unreported.entries) && call->each &&
                                    !op->is_detached && !op->context->callbacks.close_wanted;) {
        int rank = rankset_next(&first->ranks, -1);
        memcpy(&call->reported, first->key, sizeof(void *));
        tally_take(&call->unreported, first, RANKSET_OF(rank));
        void (*each)(convene_op *, int, void *) = call->each;
        void *arg = call->each_arg;
        int depth = lock_suspend(op->context->lock);
        each(op, group_from_world(op->group, rank), arg);
        lock_resume(op->context->lock, depth);
    }
    op_unref(op);
}

static void report_soon(struct call *call, const struct tally_entry *reply,
                        const struct rankset *ranks) {
    tally_add_all(&call->unreported, &reply, sizeof(void *), ranks);
    call->reporting.run = report;
    context_defer(call->op.context, &call->reporting);
}

void replies_add(struct call *call, const struct tally_entry *reply, const struct rankset *ranks) {
    tally_add_all(&call->replies, reply->key, reply->size, ranks);
    if (rankset_is_empty(ranks) || call->replies.failed) return;
    call->reply_size_most = MAX(call->reply_size_most, reply->size);
    if (call->each)
        report_soon(call,
                    CONTAINER_OF(tally_get(&call->replies, reply->key, reply->size),
                                 struct tally_entry, ranks),
                    ranks);
}

int replies_watch(struct call *call, void (*each)(convene_op *op, int rank, void *arg), void *arg) {
    convene_op *op = &call->op;
    if (each && !call->each) {
        tally_clear(&call->unreported);
        TALLY_EACH (entry, &call->replies)
            if (entry_is_reply(entry)) report_soon(call, entry, &entry->ranks);
        if (call->unreported.failed) {
            tally_clear(&call->unreported);
            return context_no_memory(op->context);
        }
        /* The callback of convene_then comes after the replies. */
        if (op->deferred.prev) convene_then(op, op->done, op->arg);
    }
    call->each = each;
    call->each_arg = arg;
    return CONVENE_OK;
}

static int by_first(const void *one, const void *other) {
    return ((const struct place *)one)->ranks.first - ((const struct place *)other)->ranks.first;
}

void replies_index(struct call *call) {
    size_t count = 0;
    TALLY_EACH (entry, &call->replies) count += (size_t)entry->ranks.length;
    call->places = pool_alloc(call->replies.pool, count * sizeof *call->places);
    if (!call->places) return;
    TALLY_EACH (entry, &call->replies)
        for (int i = 0; entry_is_reply(entry) && i < entry->ranks.length; i++)
            call->places[call->place_count++] = (struct place){entry->ranks.ranges[i], entry};
    qsort(call->places, call->place_count, sizeof *call->places, by_first);
}

static int rank_in_place(const void *rank, const void *place) {
    const struct range *ranks = &((const struct place *)place)->ranks;
    return (*(const int *)rank > ranks->last) - (*(const int *)rank < ranks->first);
}

const void *replies_find(const struct call *call, int rank, size_t *size) {
    int world = group_to_world(call->op.group, rank);
    const struct tally_entry *reply = call->replies.entries;
    if (call->places) {
        const struct place *place =
            bsearch(&world, call->places, call->place_count, sizeof *place, rank_in_place);
        reply = place ? place->reply : NULL;
    } else if (call->reported && rankset_has(&call->reported->ranks, world)) {
        reply = call->reported;
    }
    while (reply && !(entry_is_reply(reply) && rankset_has(&reply->ranks, world)))
        reply = reply->hh.next;
    *size = reply ? reply->size - ANSWER_DATA : 0;
    return reply ? reply->key + ANSWER_DATA : NULL;
}

void replies_free(struct call *call) {
    context_undefer(call->op.context, &call->reporting);
    tally_clear(&call->unreported);
    tally_clear(&call->replies);
    pool_free(call->places);
}
