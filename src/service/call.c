/* The caller's side of a group call. It asks those that have not replied until all have, or are
 * down. Past the deadline, one short multicast more finds out how the others are. Members remember
 * their replies, so asking again is harmless. */
#include "service/call.h"

#include <stdlib.h>

#include "diagnose/fate.h"

/* Between multicasts, for members that could not be asked or had no handler. */
#define MULTICAST_GAP (20 * MILLISECOND)

/* Consecutive ranks with one reply. */
struct place {
    struct range ranks;
    const struct tally_entry *reply;
};

struct call {
    convene_op op;
    uint64_t serial; /* 0 unless it is in the context's list */
    struct writer payload;
    struct deferred setting_out; /* not at once, as the host may still change the deadline */
    struct multicast *multicast;
    bool has_set_out, is_last;
    bool lacks_member; /* one is down, whatever its fate */
    struct rankset remaining;
    struct rankset fates[FATES];
    struct rankset excuses[OUTCOMES];
    struct rankset unasked; /* for want of an address or a descriptor, which is not their fault */
    struct tally replies;   /* and hosts and notes */
    struct place *places;   /* sorted; NULL if there was no memory for them */
    size_t place_count;
    struct call *prev, *next;
    char topic[];
};

static struct call *call_of(const convene_op *op) { return (struct call *)op; }

/* Moves those of `ranks` that remain to `to`. */
static void take_out(struct call *call, const struct rankset *ranks, struct rankset *to) {
    rankset_add_common(to, ranks, &call->remaining);
    call->remaining.failed |= to->failed;
    rankset_remove_all(&call->remaining, ranks);
}

static void blame_outcome(struct call *call, enum outcome outcome, convene_fate fate) {
    const unsigned char key[ANSWER_DATA] = {KEY_OUTCOME, (unsigned char)outcome};
    const struct rankset *ranks = tally_get(&call->multicast->tally, key, sizeof key);
    rankset_add_common(&call->excuses[outcome], ranks, &call->remaining);
    take_out(call, ranks, &call->fates[fate]);
}

/* Until the last multicast, only those who are down get a fate. */
static void blame_absent(struct call *call) {
    struct tally *tally = &call->multicast->tally;
    struct absentees absent;
    absence_complete(&call->op.context->overlay, &call->remaining, tally);
    absentees_find(&absent, tally, &call->remaining);
    const struct rankset *vanished = tally_get(tally, (uint8_t[]){KEY_DOWN, CONVENE_UNKNOWN}, 2);
    rankset_keep_only(&absent.refusing, vanished);
    call->lacks_member |= !rankset_is_empty(&absent.refusing);
    take_out(call, &absent.refusing, &call->fates[CONVENE_UNKNOWN]);
    for (convene_fate fate = 1; fate <= CONVENE_UNKNOWN; fate++) {
        if (call->is_last || fate == CONVENE_DEAD || fate == CONVENE_LEFT)
            take_out(call, &absent.fates[fate], &call->fates[fate]);
        if (call->is_last) rankset_add_all(&call->fates[fate], &absent.hinderers[fate]);
    }
    if (call->is_last) take_out(call, &absent.unasked, &call->unasked);
    call->remaining.failed |= !absentees_clear(&absent);
}

/* Takes what the multicast has brought so far, and lets it go. */
static void absorb(struct call *call) {
    if (!call->multicast) return;
    const struct tally *tally = &call->multicast->tally;
    TALLY_EACH (entry, tally)
        if (entry_is_reply(entry)) rankset_remove_all(&call->remaining, &entry->ranks);
    if (!rankset_is_empty(&call->remaining) && op_is_pending(&call->op)) {
        blame_outcome(call, OUTCOME_DEAD, CONVENE_DEAD);
        blame_outcome(call, OUTCOME_NO_GROUP, CONVENE_LEFT);
        blame_outcome(call, OUTCOME_LEFT, CONVENE_LEFT);
        blame_absent(call);
    }
    if (call->is_last && op_is_pending(&call->op)) {
        blame_outcome(call, OUTCOME_NO_HANDLER, CONVENE_LATE);
        blame_outcome(call, OUTCOME_NO_MEMORY, CONVENE_LATE);
        blame_outcome(call, OUTCOME_BUSY, CONVENE_LATE);
        rankset_add_all(&call->fates[CONVENE_UNKNOWN], &call->remaining);
        call->remaining.failed |= tally->failed;
        rankset_remove_range(&call->remaining, 0, CONVENE_MEMBERS_MAX);
    }
    TALLY_EACH (entry, tally) {
        uint8_t kind = entry->key[0];
        if (entry_is_reply(entry) || kind == KEY_HOST ||
            (call->is_last && (kind == KEY_NOTE || kind == KEY_ANSWERED)))
            tally_add_all(&call->replies, entry->key, entry->size, &entry->ranks);
    }
    multicast_release(call->multicast);
    call->multicast = NULL;
}

static void write_excuses(const struct call *call, struct text *note) {
    static const char *const texts[OUTCOMES] = {[OUTCOME_NO_HANDLER] = "no handler on",
                                                [OUTCOME_NO_GROUP] = "the group is freed on",
                                                [OUTCOME_NO_MEMORY] = "out of memory on",
                                                [OUTCOME_BUSY] = "no reply yet from the handler on",
                                                [OUTCOME_DEAD] = "a successor runs as",
                                                [OUTCOME_LEFT] = "a shutdown had begun on"};
    for (int outcome = 0; outcome < OUTCOMES; outcome++) {
        if (rankset_is_empty(&call->excuses[outcome])) continue;
        text_add(note, "%s%s ", note->length ? "; " : "", texts[outcome]);
        describe_ranks(&call->excuses[outcome], note);
    }
    describe_notes(&call->replies, call->fates, note);
    if (rankset_is_empty(&call->unasked)) return;
    text_next(note);
    text_add(note, "there was no address or no descriptor for ");
    describe_ranks(&call->unasked, note);
}

static void conclude(struct call *call) {
    convene_op *op = &call->op;
    int status = rankset_is_empty(&call->unasked) ? CONVENE_OK : CONVENE_ETIMEDOUT;
    for (int fate = 1; fate < FATES; fate++) {
        if (rankset_is_empty(&call->fates[fate])) continue;
        call->lacks_member |= fate == CONVENE_DEAD || fate == CONVENE_LEFT;
        status = call->lacks_member ? CONVENE_EPEER : CONVENE_ETIMEDOUT;
    }
    if (status == CONVENE_OK) {
        op_succeed(op);
        return;
    }
    char note[REPORT_TEXT_MAX];
    struct text text = text_in(note, sizeof note);
    write_excuses(call, &text);
    const struct tally *tally = &call->replies;
    struct host_names hosts = context_hosts(op->context, &tally);
    struct report *report =
        report_blaming(tally->pool, &(struct op_id){op->group->id, SERIES_REPLY, 0}, status,
                       call->fates, &hosts, note);
    if (report)
        op_fail_by(op, report, "");
    else
        op_fail_without_memory(op);
    report_unref(report);
}

/* False if it has ended. */
static bool goes_on(struct call *call) {
    absorb(call);
    if (call->remaining.failed || call->replies.failed)
        op_fail_without_memory(&call->op);
    else if (rankset_is_empty(&call->remaining))
        conclude(call);
    else
        return true;
    return false;
}

static void on_answered(void *arg, struct multicast *multicast) {
    struct call *call = arg;
    if (goes_on(call)) op_wake_at(&call->op, multicast->overlay->loop->now + MULTICAST_GAP);
}

static void write_statement(struct services *services, unsigned char *head) {
    const struct call *call = services->calls;
    for (size_t i = 0; i < CALLS_EXCEPTED; i++) {
        store64(head + ASKING_EXCEPTED + 8 * i, call ? call->serial : 0);
        if (call) call = call->next;
    }
    store64(head + ASKING_FLOOR, call ? call->serial : services->serials + 1);
    store64(head + ASKING_STATEMENT, ++services->statements);
}

/* The restart counts are fixed once, so that no later multicast serves a successor. */
static bool prepare_payload(struct call *call) {
    convene_context *context = call->op.context;
    struct writer *payload = &call->payload;
    if (call->has_set_out) {
        convene_slice earlier = payload->bytes; /* which earlier multicasts may still share */
        *payload = (struct writer){.pool = payload->pool};
        write_raw(payload, earlier.data, earlier.size);
        slice_drop(&earlier);
        return !payload->failed;
    }
    struct tally restarted = {.pool = payload->pool};
    TALLY_EACH (entry, &context->membership.table.records) {
        struct member_record record;
        unsigned char count[4];
        record_decode(wire_bytes(entry->key, entry->size), &record);
        store32(count, record.restarts);
        if (record.restarts) tally_add_all(&restarted, count, sizeof count, &entry->ranks);
    }
    wire_encode(payload, wire_whole_tally, &restarted);
    tally_clear(&restarted);
    call->has_set_out = true;
    if (payload->failed) return false;
    store32(payload->bytes.data + ASKING_RESTARTS,
            membership_restarts(&context->membership, context->settings.rank));
    return true;
}

static void ask_remaining(struct call *call) {
    convene_op *op = &call->op;
    convene_context *context = op->context;
    int64_t left = MAX(op->deadline - context->loop.now, 0);
    if (!knows_restarts(context) && left > 0) {
        op_wake_at(op, context->loop.now + RETRY_FIRST);
        return;
    }
    if (!prepare_payload(call)) {
        op_fail_without_memory(op);
        return;
    }
    unsigned char *head = call->payload.bytes.data;
    head[ASKING_IS_LAST] = call->is_last = left == 0;
    store64(head + ASKING_PATIENCE, (uint64_t)left);
    write_statement(context->services, head);
    int64_t wait = call->is_last ? 0 : left + context->loop.timing.grace;
    struct multicast_request request = {MULTICAST_CALL, wait, call->payload.bytes};
    call->multicast =
        multicast_reduce(&context->overlay, &request, &call->remaining, on_answered, call);
    if (!call->multicast || call->multicast->tally.failed)
        op_fail_without_memory(op);
    else if (left > 0)
        op_wake_at(op, op->deadline);
}

static void set_out(struct deferred *deferred) {
    ask_remaining(CONTAINER_OF(deferred, struct call, setting_out));
}

static void on_timer(convene_op *op) {
    struct call *call = call_of(op);
    context_undefer(op->context, &call->setting_out);
    if (call->is_last) return; /* that multicast ends it */
    if (call->multicast && op->context->loop.now < op->deadline)
        op_wake_at(op, op->deadline);
    else if (goes_on(call))
        ask_remaining(call);
}

static void describe(const convene_op *op, struct text *text) {
    describe_named(text, "call", call_of(op)->topic);
}

static int by_first(const void *one, const void *other) {
    return ((const struct place *)one)->ranks.first - ((const struct place *)other)->ranks.first;
}

static void index_replies(struct call *call) {
    size_t count = 0;
    TALLY_EACH (entry, &call->replies) count += (size_t)entry->ranks.length;
    call->places = pool_alloc(call->replies.pool, count * sizeof *call->places);
    if (!call->places) return;
    TALLY_EACH (entry, &call->replies)
        for (int i = 0; entry_is_reply(entry) && i < entry->ranks.length; i++)
            call->places[call->place_count++] = (struct place){entry->ranks.ranges[i], entry};
    qsort(call->places, call->place_count, sizeof *call->places, by_first);
}

static void stop(convene_op *op) {
    struct call *call = call_of(op);
    absorb(call);
    index_replies(call);
    context_undefer(op->context, &call->setting_out);
    if (call->serial) DL_DELETE(op->context->services->calls, call);
    slice_drop(&call->payload.bytes);
    rankset_clear(&call->remaining);
    rankset_clear(&call->unasked);
    for (int fate = 0; fate < FATES; fate++) rankset_clear(&call->fates[fate]);
    for (int outcome = 0; outcome < OUTCOMES; outcome++) rankset_clear(&call->excuses[outcome]);
}

static void destroy(convene_op *op) {
    tally_clear(&call_of(op)->replies);
    pool_free(call_of(op)->places);
}

static int rank_in_place(const void *rank, const void *place) {
    const struct range *ranks = &((const struct place *)place)->ranks;
    return (*(const int *)rank > ranks->last) - (*(const int *)rank < ranks->first);
}

static const void *result(const convene_op *op, int rank, size_t *size) {
    const struct call *call = call_of(op);
    int world = group_to_world(op->group, rank);
    const struct tally_entry *reply = call->replies.entries;
    if (call->places) {
        const struct place *place =
            bsearch(&world, call->places, call->place_count, sizeof *place, rank_in_place);
        reply = place ? place->reply : NULL;
    }
    while (reply && !(entry_is_reply(reply) && rankset_has(&reply->ranks, world)))
        reply = reply->hh.next;
    *size = reply ? reply->size - ANSWER_DATA : 0;
    return reply ? reply->key + ANSWER_DATA : NULL;
}

static const char *inspect(const convene_op *op, struct rankset *awaited) {
    const struct call *call = call_of(op);
    rankset_add_all(awaited, call->multicast ? &call->multicast->pending : &call->remaining);
    return call->is_last ? "finding out who is absent" : "collecting replies";
}

static void blocker(const convene_op *op, struct blocker *blocker) {
    inspect(op, blocker->members);
    blocker_of_service(blocker, SERIES_REPLY);
}

static bool delivers(const convene_op *op) {
    const convene_slice *payload = &call_of(op)->payload.bytes;
    return payload->size && !payload->data[ASKING_WANTS_REPLY];
}

static const struct op_class call_class = {.describe = describe,
                                           .on_timer = on_timer,
                                           .stop = stop,
                                           .destroy = destroy,
                                           .result = result,
                                           .inspect = inspect,
                                           .blocker = blocker,
                                           .delivers = delivers};

const struct tally *call_replies(const convene_op *op) {
    return op->class == &call_class ? &call_of(op)->replies : NULL;
}

static struct call *call_new(convene_group *group, const char *topic) {
    struct pool *pool = context_pool(group->context);
    size_t size = strlen(topic) + 1;
    struct call *call =
        context_services(group->context) ? op_new(group, &call_class, sizeof *call + size) : NULL;
    if (!call) return NULL;
    memcpy(call->topic, topic, size);
    call->setting_out = (struct deferred){set_out, .is_own = true};
    call->payload.pool = call->remaining.pool = call->unasked.pool = call->replies.pool = pool;
    for (int fate = 0; fate < FATES; fate++) call->fates[fate].pool = pool;
    for (int outcome = 0; outcome < OUTCOMES; outcome++) call->excuses[outcome].pool = pool;
    return call;
}

static int begin(struct call *call, const struct rankset *ranks, const void *data, size_t size,
                 bool wants_reply) {
    convene_op *op = &call->op;
    struct services *services = op->context->services;
    call->serial = ++services->serials;
    DL_APPEND(services->calls, call);
    unsigned char head[ASKING_SIZE] = {[ASKING_WANTS_REPLY] = wants_reply};
    store_group_id(head + ASKING_GROUP, &op->group->id);
    store64(head + ASKING_INCARNATION, op->context->links.incarnation);
    store64(head + ASKING_SERIAL, call->serial);
    wire_encode(&call->payload, wire_request_body,
                &(struct request_body){sizeof head, head, call->topic, wire_bytes(data, size)});
    group_set_to_world(op->group, ranks, &call->remaining);
    if (call->payload.failed || call->remaining.failed) return CONVENE_ENOMEM;
    if (wants_reply) {
        /* The timer, for a close that runs no more callbacks. */
        context_defer(op->context, &call->setting_out);
        op_wake_at(op, op->started_at + MULTICAST_GAP);
    } else {
        ask_remaining(call);
    }
    return op_is_pending(op) ? CONVENE_OK : op->status;
}

int convene_call(convene_group *group, const char *ranks, const char *topic, const void *data,
                 size_t size, convene_op **op) {
    LOCK_OF(group);
    convene_op *unwanted;
    int status = op_check(group, op ? op : &unwanted, "call");
    if (status == CONVENE_OK) status = check_name(group->context, "call", "topic", topic);
    if (status == CONVENE_OK) status = check_value(group->context, "call", data, size);
    if (status != CONVENE_OK) return status;
    struct rankset targets = {.pool = context_pool(group->context)};
    convene_error error;
    if (ranks)
        status = rankset_parse(&targets, ranks, group->size, &error);
    else
        rankset_add_range(&targets, 0, group->size - 1);
    struct call *call = status == CONVENE_OK ? call_new(group, topic) : NULL;
    if (call && !op_is_stillborn(&call->op)) status = begin(call, &targets, data, size, op != NULL);
    rankset_clear(&targets);
    if (!call && status != CONVENE_OK)
        return context_refuse(group->context, status, "call: %s", error.text);
    return call ? op_hand_out(&call->op, status, op) : context_no_memory(group->context);
}
