/* Events for the host, which wait in order for the end of a turn. */
#include "engine/context.h"

struct notice {
    struct notice *prev, *next;
    convene_event event;
    struct rankset ranks;
};

static void drop_first(convene_context *context) {
    struct notice *notice = context->notices;
    DL_DELETE(context->notices, notice);
    rankset_clear(&notice->ranks);
    pool_free(notice);
}

static void tell_next(struct errand *errand) {
    convene_context *context = CONTAINER_OF(errand, convene_context, notice_errand);
    struct notice *notice = context->notices;
    convene_event event = notice->event;
    int rank = rankset_next(&notice->ranks, -1);
    rankset_remove(&notice->ranks, rank);
    if (rankset_is_empty(&notice->ranks)) drop_first(context);
    if (context->notices) context_defer(context, errand);
    context->notify(event, rank, context->notify_arg);
}

void context_notify(convene_context *context, convene_event event, const struct rankset *ranks) {
    if (!context->notify) return;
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
    DL_APPEND(context->notices, notice);
    context_defer(context, &context->notice_errand);
}

void notices_free(convene_context *context) {
    while (context->notices) drop_first(context);
    context_undefer(context, &context->notice_errand);
}

int convene_on_event(convene_context *context,
                     void (*notify)(convene_event event, int rank, void *arg), void *arg) {
    if (!context) return CONVENE_EINVAL;
    context->notify = notify;
    context->notify_arg = arg;
    context->notice_errand.run = tell_next;
    if (!notify) notices_free(context);
    return CONVENE_OK;
}
