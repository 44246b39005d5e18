/* Queues events for the host, which wait in order for the end of a turn. */
#include "engine/lock.h"

struct notice {
    struct notice *prev, *next;
    convene_event event;
    struct rankset ranks;
};

static void drop_first(convene_context *context) {
    struct notice *notice = context->events.notices;
    DL_DELETE(context->events.notices, notice);
    rankset_clear(&notice->ranks);
    pool_free(notice);
}

static void tell_next(struct deferred *deferred) {
    convene_context *context = CONTAINER_OF(deferred, convene_context, events.deferred);
    struct notice *notice = context->events.notices;
    convene_event event = notice->event;
    int rank = rankset_next(&notice->ranks, -1);
    rankset_remove(&notice->ranks, rank);
    if (rankset_is_empty(&notice->ranks)) drop_first(context);
    if (context->events.notices) context_defer(context, deferred);
    struct events events = context->events;
    int depth = lock_suspend(context->lock);
    events.notify(event, rank, events.arg);
    lock_resume(context->lock, depth);
}

void context_notify(convene_context *context, convene_event event, const struct rankset *ranks) {
    if (!context->events.notify) return;
    struct notice *notice = pool_alloc(context_pool(context), sizeof *notice);
    if (notice) {
        *notice = (struct notice){.event = event, .ranks.pool = context_pool(context)};
        if (ranks) rankset_add_all(&notice->ranks, ranks);
    }
    if (!notice || notice->ranks.failed) {
        if (notice) rankset_clear(&notice->ranks);
        pool_free(notice);
        context_fail(context, CONVENE_ENOMEM, "out of memory for an event");
        return;
    }
    DL_APPEND(context->events.notices, notice);
    context_defer(context, &context->events.deferred);
}

void notices_free(convene_context *context) {
    while (context->events.notices) drop_first(context);
    context_undefer(context, &context->events.deferred);
}

int convene_on_event(convene_context *context,
                     void (*notify)(convene_event event, int rank, void *arg), void *arg) {
    LOCK(context);
    if (!context) return CONVENE_EINVAL;
    context->events.notify = notify;
    context->events.arg = arg;
    context->events.deferred.run = tell_next;
    if (!notify) notices_free(context);
    return CONVENE_OK;
}
