/* This is the caller's side of a group call. One multicast asks all targets, and further ones ask
 * those that could not take the request. Past the deadline, a last one gets the status of those
 * that have not replied. When the call ends, its running multicasts are withdrawn. */
#include "service/call.h"

/* Members that could not be asked or had no room are asked again after this long at the
 * earliest. */
#define MULTICAST_GAP (20 * MILLISECOND)
/* A request carries this much data, the first time and when it is repeated. The target pulls any
 * more. */
#define INLINE_FIRST (16 * KIB)
#define INLINE_AGAIN 256

static struct call *call_of(const convene_op *op) { return (struct call *)op; }

/* Returns false if the call has ended. */
static bool goes_on(struct call *call) {
    if (call->remaining.failed || call->unsent.failed || call->replies.failed ||
        call->unreported.failed)
        op_fail_without_memory(&call->op);
    else if (rankset_is_empty(&call->remaining))
        answers_conclude(call);
    else
        return true;
    return false;
}

static void on_answers(void *arg, struct multicast *multicast) {
    struct call *call = arg;
    const struct loop *loop = multicast->overlay->loop;
    answers_absorb(call, multicast);
    multicast_list_prune(&call->multicasts);
    if (!goes_on(call) || rankset_is_empty(&call->unsent)) return;
    int64_t gap = MIN((loop->now - call->op.started_at) / 4, loop->timing.patience);
    /* Of calls that are due together, the earlier goes first. */
    uint64_t place = call->serial - call->op.context->services->calls->serial;
    call_ask_within(call, MAX(gap, MULTICAST_GAP) + (int64_t)MIN(place, 1000000));
}

/* Adds those of `ranks` that have been restarted, by their restart count. */
static void find_restarted(const convene_context *context, const struct rankset *ranks,
                           struct tally *restarted) {
    TALLY_EACH (entry, &context->membership.table.records) {
        struct member_record record;
        if (!rankset_overlaps(ranks, &entry->ranks)) continue;
        record_decode(wire_bytes(entry->key, entry->size), &record);
        if (record.restarts <= membership_first_count(&context->membership)) continue;
        struct rankset common = {.pool = restarted->pool};
        unsigned char count[4];
        store32(count, record.restarts);
        rankset_add_common(&common, ranks, &entry->ranks);
        tally_add_all(restarted, count, sizeof count, &common);
        rankset_clear(&common);
    }
}

static void write_request(struct call *call, bool is_inline, bool is_last, struct writer *payload) {
    struct tally after = {.pool = payload->pool};
    order_find_earlier(call, &call->unsent, &after);
    wire_encode(payload, wire_call_request,
                &(struct call_request){.group = call->op.group->id,
                                       .incarnation = call->op.context->links.incarnation,
                                       .serial = call->serial,
                                       .restarts = call->restarts,
                                       .wants_reply = call->wants_reply,
                                       .is_last = is_last,
                                       .topic = call->topic,
                                       .data = is_inline ? call->data : (convene_slice){0},
                                       .restarted = &call->restarted,
                                       .after = &after});
    payload->failed |= after.failed || call->restarted.failed;
    tally_clear(&after);
}

static struct multicast *multicast_to_unsent(struct call *call, int64_t left) {
    convene_context *context = call->op.context;
    struct writer payload = {.pool = context_pool(context)};
    bool is_inline = call->data.size <= (call->has_set_out ? INLINE_AGAIN : INLINE_FIRST);
    if (!call->has_set_out) {
        call->restarts = membership_restarts(&context->membership, context->settings.rank);
        find_restarted(context, &call->targets, &call->restarted);
        call->has_set_out = true;
    }
    write_request(call, is_inline, left == 0, &payload);
    struct multicast_request request = {
        .kind = MULTICAST_CALL,
        .wait = left ? left + context->loop.timing.grace : 0,
        .payload = payload.bytes,
        .is_revocable = true,
        .is_eager = call->each,
        .fanout =
            is_inline || !left ? 0 : bulk_fanout(call->data.size, rankset_count(&call->unsent)),
        .bulk_id = hash_mix(context->links.incarnation, call->serial),
        .bulk = is_inline ? (convene_slice){0} : call->data};
    struct multicast *multicast =
        payload.failed || !multicast_list_reserve(&call->multicasts, payload.pool)
            ? NULL
            : multicast_reduce(&context->overlay, &request, &call->unsent, on_answers, call);
    if (multicast) call->multicasts.items[call->multicasts.count++] = multicast;
    slice_drop(&payload.bytes);
    return multicast;
}

static void ask(struct call *call) {
    convene_op *op = &call->op;
    convene_context *context = op->context;
    context_undefer(context, &call->setting_out);
    if (call->last || !goes_on(call)) return;
    int64_t left = MAX(op->deadline - context->loop.now, 0);
    if (!knows_restarts(context) && left > 0) {
        op_wake_at(op, context->loop.now + RETRY_FIRST);
        return;
    }
    if (left > 0)
        op_wake_at(op, op->deadline);
    else
        rankset_add_all(&call->unsent, &call->remaining);
    rankset_keep_only(&call->unsent, &call->remaining);
    if (!goes_on(call) || rankset_is_empty(&call->unsent)) return;
    struct multicast *multicast = multicast_to_unsent(call, left);
    rankset_clear(&call->unsent);
    if (left == 0) call->last = multicast;
    if (!multicast || multicast->tally.failed) op_fail_without_memory(op);
}

static void set_out(struct deferred *deferred) {
    ask(CONTAINER_OF(deferred, struct call, setting_out));
}

static void on_timer(convene_op *op) { ask(call_of(op)); }

/* Tells the members of a new deadline, or that replies are wanted at once. */
static void restate(convene_op *op) {
    struct call *call = call_of(op);
    if (!call->has_set_out) return;
    rankset_add_all(&call->unsent, &call->remaining);
    call_ask_within(call, 0);
}

/* A request may have been lost with a process that was never seen to be down. So its successor is
 * asked, and answers that the request was not meant for it. */
static void on_change(convene_op *op) {
    struct call *call = call_of(op);
    if (!call->has_set_out || !op->context->settings.rejoin) return;
    struct tally restarted = {.pool = call->restarted.pool};
    find_restarted(op->context, &call->remaining, &restarted);
    TALLY_EACH (entry, &restarted) {
        rankset_remove_all(&entry->ranks, tally_get(&call->restarted, entry->key, entry->size));
        rankset_add_all(&call->unsent, &entry->ranks);
    }
    tally_clear(&restarted);
    if (!rankset_is_empty(&call->unsent)) call_ask_within(call, MULTICAST_GAP);
}

static void describe(const convene_op *op, struct text *text) {
    describe_named(text, "call", call_of(op)->topic);
}

static void stop(convene_op *op) {
    struct call *call = call_of(op);
    for (size_t i = 0; i < call->multicasts.count; i++) {
        struct multicast *multicast = call->multicasts.items[i];
        answers_absorb(call, multicast);
        /* A close does not withdraw a call that the host has freed. */
        if (op->status != CONVENE_ECLOSED || !op->is_detached) multicast_withdraw(multicast);
        multicast_release(multicast);
    }
    pool_free(call->multicasts.items);
    replies_index(call);
    context_undefer(op->context, &call->setting_out);
    if (call->serial) order_remove(call);
    slice_drop(&call->data);
    tally_clear(&call->restarted);
    rankset_clear(&call->targets);
    rankset_clear(&call->remaining);
    rankset_clear(&call->unsent);
    rankset_clear(&call->unasked);
    for (int fate = 0; fate < FATES; fate++) rankset_clear(&call->fates[fate]);
    for (int outcome = 0; outcome < OUTCOMES; outcome++) rankset_clear(&call->excuses[outcome]);
}

static void destroy(convene_op *op) { replies_free(call_of(op)); }

static const void *result(const convene_op *op, int rank, size_t *size) {
    return replies_find(call_of(op), rank, size);
}

static const char *inspect(const convene_op *op, struct rankset *awaited) {
    const struct call *call = call_of(op);
    rankset_add_all(awaited, &call->remaining);
    return call->last ? "finding out who is absent" : "collecting replies";
}

static void blocker(const convene_op *op, struct blocker *blocker) {
    inspect(op, blocker->members);
    blocker_of_service(blocker, SERIES_CALL);
}

static bool delivers(const convene_op *op) { return !call_of(op)->wants_reply; }

static const struct op_class call_class = {.describe = describe,
                                           .on_timer = on_timer,
                                           .on_change = on_change,
                                           .on_deadline = restate,
                                           .stop = stop,
                                           .destroy = destroy,
                                           .result = result,
                                           .inspect = inspect,
                                           .blocker = blocker,
                                           .delivers = delivers,
                                           .has_early_results = true};

const struct tally *call_replies(const convene_op *op) {
    return op->class == &call_class ? &call_of(op)->replies : NULL;
}

int convene_op_on_reply(convene_op *op, void (*each)(convene_op *op, int rank, void *arg),
                        void *arg) {
    LOCK_OF(op);
    if (!op) return CONVENE_EINVAL;
    if (op->context->state == CONTEXT_CLOSED) return CONVENE_ECLOSED;
    if (op->class != &call_class)
        return context_refuse(op->context, CONVENE_EINVAL, "on_reply: the operation is no call");
    if (each && !call_of(op)->each && op_is_pending(op)) restate(op);
    return replies_watch(call_of(op), each, arg);
}

static struct call *call_new(convene_group *group, const char *topic) {
    struct pool *pool = context_pool(group->context);
    size_t size = strlen(topic) + 1;
    struct call *call =
        context_services(group->context) ? op_new(group, &call_class, sizeof *call + size) : NULL;
    if (!call) return NULL;
    memcpy(call->topic, topic, size);
    call->setting_out = (struct deferred){set_out, .is_own = true};
    call->targets.pool = call->remaining.pool = call->unsent.pool = call->unasked.pool = pool;
    call->restarted.pool = call->replies.pool = call->unreported.pool = pool;
    for (int fate = 0; fate < FATES; fate++) call->fates[fate].pool = pool;
    for (int outcome = 0; outcome < OUTCOMES; outcome++) call->excuses[outcome].pool = pool;
    return call;
}

static int begin(struct call *call, const struct rankset *ranks, const void *data, size_t size) {
    convene_op *op = &call->op;
    struct services *services = op->context->services;
    call->serial = ++services->serials;
    DL_APPEND(services->calls, call);
    group_set_to_world(op->group, ranks, &call->targets);
    rankset_add_all(&call->remaining, &call->targets);
    rankset_add_all(&call->unsent, &call->targets);
    if (call->remaining.failed || call->unsent.failed ||
        (size && slice_copy(call->targets.pool, data, size, &call->data) != CONVENE_OK))
        return CONVENE_ENOMEM;
    /* A close runs no more callbacks, so a timer sends it then. */
    op_wake_at(op, op->started_at + MULTICAST_GAP);
    if (call->wants_reply || (call != services->calls && call->prev->setting_out.prev))
        context_defer(op->context, &call->setting_out);
    else
        ask(call);
    return op_is_pending(op) ? CONVENE_OK : op->status;
}

static int check(convene_group *group, const char *topic, const void *data, size_t size,
                 convene_op **op) {
    convene_op *unwanted;
    int status = op_check(group, op ? op : &unwanted, "call");
    if (status == CONVENE_OK) status = check_name(group->context, "call", "topic", topic);
    return status == CONVENE_OK ? check_value(group->context, "call", data, size) : status;
}

/* Clears `ranks`. */
static int start(convene_group *group, struct rankset *ranks, const char *topic, const void *data,
                 size_t size, convene_op **op) {
    int status = CONVENE_OK;
    struct call *call = ranks->failed ? NULL : call_new(group, topic);
    if (call) call->wants_reply = op;
    if (call && !op_is_stillborn(&call->op)) status = begin(call, ranks, data, size);
    rankset_clear(ranks);
    return call ? op_hand_out(&call->op, status, op) : context_no_memory(group->context);
}

int convene_call(convene_group *group, const char *ranks, const char *topic, const void *data,
                 size_t size, convene_op **op) {
    LOCK_OF(group);
    int status = check(group, topic, data, size, op);
    if (status != CONVENE_OK) return status;
    struct rankset targets = {.pool = context_pool(group->context)};
    convene_error error;
    if (ranks)
        status = rankset_parse(&targets, ranks, group->size, &error);
    else
        rankset_add_range(&targets, 0, group->size - 1);
    if (status == CONVENE_OK) return start(group, &targets, topic, data, size, op);
    rankset_clear(&targets);
    return context_refuse(group->context, status, "call: %s", error.text);
}

int convene_call_of(convene_group *group, const int *ranks, int count, const char *topic,
                    const void *data, size_t size, convene_op **op) {
    LOCK_OF(group);
    int status = check(group, topic, data, size, op);
    if (status != CONVENE_OK) return status;
    if (count < 0 || (count && !ranks))
        return context_refuse(group->context, CONVENE_EINVAL, "call: %s",
                              count < 0 ? "the count is negative" : "`ranks` is NULL");
    for (int i = 0; i < count && status == CONVENE_OK; i++)
        status = check_rank(group, "call", ranks[i], 0);
    if (status != CONVENE_OK) return status;
    struct rankset targets = {.pool = context_pool(group->context)};
    for (int i = 0; i < count; i++) rankset_add(&targets, ranks[i]);
    return start(group, &targets, topic, data, size, op);
}
