/* The caller's side of a group call. It sweeps those that have not answered until all have, or are
 * gone; past the deadline, one short sweep more finds out how the others are. Members remember
 * their replies, so asking again is harmless.
 *
 *   setting out -> sweeping <-> in a gap     until none remains, or
 *                  sweeping or gap -> last   at the deadline; that sweep gives the rest a fate */
#include "service/call.h"

#include <stdlib.h>

/* Between sweeps, for members that could not be asked or had no handler. */
#define SWEEP_GAP (20 * MILLISECOND)

/* Consecutive ranks with one reply. */
struct place {
    struct range ranks;
    const struct tally_entry *reply;
};

struct call {
    convene_op op;
    uint64_t serial; /* 0 unless it is in the context's list */
    struct writer payload;
    struct errand setting_out; /* not at once, as the host may still change the deadline */
    struct sweep *sweep;
    bool has_swept, is_last;
    struct rankset remaining;
    struct rankset fates[FATES];
    struct rankset excuses[OUTCOMES];
    struct rankset unlocated; /* not asked, since rank 0 gave no address; it is blamed instead */
    struct tally replies;     /* and the names of hosts */
    struct place *places;     /* sorted; NULL if there was no memory for them */
    size_t place_count;
    struct call *prev, *next;
    char topic[];
};

static struct call *call_of(const convene_op *op) { return (struct call *)op; }

/* Moves those of `ranks` that remain to a fate, and to `excuse` too unless that is NULL. */
static void condemn(struct call *call, const struct rankset *ranks, convene_fate fate,
                    struct rankset *excuse) {
    struct rankset some = {.pool = call->remaining.pool};
    rankset_add_all(&some, ranks);
    rankset_keep_only(&some, &call->remaining);
    rankset_add_all(&call->fates[fate], &some);
    if (excuse) rankset_add_all(excuse, &some);
    rankset_remove_all(&call->remaining, &some);
    call->remaining.failed |= some.failed || call->fates[fate].failed;
    rankset_clear(&some);
}

/* With `only`, just those that are in it. */
static void condemn_absent(struct call *call, enum absence absence, const struct rankset *only,
                           convene_fate fate) {
    struct rankset ranks = {.pool = call->remaining.pool};
    sweep_absent(&call->sweep->tally, absence, &ranks);
    if (only) rankset_keep_only(&ranks, only);
    condemn(call, &ranks, fate, NULL);
    rankset_clear(&ranks);
}

static void condemn_outcome(struct call *call, enum outcome outcome, convene_fate fate) {
    const unsigned char key[ANSWER_DATA] = {KEY_OUTCOME, (unsigned char)outcome};
    condemn(call, tally_get(&call->sweep->tally, key, sizeof key), fate, &call->excuses[outcome]);
}

static void excuse_the_unlocated(struct call *call) {
    const char *cause;
    convene_fate fate = fate_of_directory(call->op.context, &cause);
    if (fate == CONVENE_PRESENT) return;
    sweep_absent(&call->sweep->tally, ABSENT_UNASKED, &call->unlocated);
    rankset_keep_only(&call->unlocated, &call->remaining);
    rankset_remove(&call->unlocated, 0);
    if (rankset_is_empty(&call->unlocated)) return;
    rankset_remove_all(&call->remaining, &call->unlocated);
    rankset_remove(&call->remaining, 0);
    for (int other = 0; other < FATES; other++) rankset_remove(&call->fates[other], 0);
    rankset_add(&call->fates[fate], 0);
    call->remaining.failed |= call->fates[fate].failed;
}

static void condemn_the_silent(struct call *call) {
    struct rankset joined = {.pool = call->remaining.pool};
    struct rankset unseen = {.pool = joined.pool};
    condemn_outcome(call, OUTCOME_NO_HANDLER, CONVENE_LATE);
    condemn_outcome(call, OUTCOME_NO_MEMORY, CONVENE_LATE);
    condemn_outcome(call, OUTCOME_BUSY, CONVENE_LATE);
    condemn_absent(call, ABSENT_MISFIT, NULL, CONVENE_MISMATCHED);
    excuse_the_unlocated(call);
    wireup_joined(&call->op.context->wireup, &joined, &unseen);
    condemn(call, &unseen, CONVENE_UNSEEN, NULL);
    rankset_add_all(&unseen, &call->remaining);
    rankset_remove_all(&unseen, &joined);
    condemn_absent(call, ABSENT_REFUSED, &unseen, CONVENE_UNSEEN);
    condemn_absent(call, ABSENT_UNLISTED, &unseen, CONVENE_UNSEEN);
    condemn_absent(call, ABSENT_UNASKED, &unseen, CONVENE_UNSEEN);
    condemn_absent(call, ABSENT_REFUSED, NULL, CONVENE_DEAD);
    condemn_absent(call, ABSENT_SILENT, NULL, CONVENE_LATE);
    condemn_absent(call, ABSENT_NO_ANSWER, NULL, CONVENE_UNREACHABLE);
    condemn(call, &call->remaining, CONVENE_UNKNOWN, NULL);
    rankset_clear(&joined);
    rankset_clear(&unseen);
}

/* Takes what the sweep has brought so far, and lets it go. */
static void absorb(struct call *call) {
    if (!call->sweep) return;
    TALLY_EACH (entry, &call->sweep->tally) {
        if (entry_is_reply(entry) || entry->key[0] == KEY_HOST)
            tally_add_all(&call->replies, entry->key, entry->size, &entry->ranks);
        if (entry_is_reply(entry)) rankset_remove_all(&call->remaining, &entry->ranks);
    }
    if (!rankset_is_empty(&call->remaining) && op_is_pending(&call->op)) {
        condemn_outcome(call, OUTCOME_DEAD, CONVENE_DEAD);
        condemn_outcome(call, OUTCOME_NO_GROUP, CONVENE_LEFT);
        condemn_absent(call, ABSENT_LEFT, NULL, CONVENE_LEFT);
        condemn_absent(call, ABSENT_VANISHED, &call->op.context->wireup.roster.left, CONVENE_LEFT);
        condemn_absent(call, ABSENT_DEAD, NULL, CONVENE_DEAD);
        condemn_absent(call, ABSENT_VANISHED, NULL, CONVENE_DEAD);
        if (call->is_last) condemn_the_silent(call);
    }
    sweep_release(call->sweep);
    call->sweep = NULL;
}

static void write_excuses(const struct call *call, struct text *note) {
    static const char *const texts[OUTCOMES] = {[OUTCOME_NO_HANDLER] = "no handler on",
                                                [OUTCOME_NO_GROUP] = "the group is freed on",
                                                [OUTCOME_NO_MEMORY] = "out of memory on",
                                                [OUTCOME_BUSY] = "no reply yet from the handler on",
                                                [OUTCOME_DEAD] = "a successor runs as"};
    for (int outcome = 0; outcome < OUTCOMES; outcome++) {
        if (rankset_is_empty(&call->excuses[outcome])) continue;
        text_add(note, "%s%s ", note->length ? "; " : "", texts[outcome]);
        describe_ranks(&call->excuses[outcome], note);
    }
    if (rankset_is_empty(&call->unlocated)) return;
    text_add(note, "%srank 0 gave no address for ", note->length ? "; " : "");
    describe_ranks(&call->unlocated, note);
}

static void conclude(struct call *call) {
    convene_op *op = &call->op;
    int status = CONVENE_OK;
    for (int fate = 1; fate < FATES; fate++) {
        if (rankset_is_empty(&call->fates[fate]) || status == CONVENE_EPEER) continue;
        status = fate == CONVENE_DEAD || fate == CONVENE_LEFT ? CONVENE_EPEER : CONVENE_ETIMEDOUT;
    }
    if (status == CONVENE_OK) {
        op_succeed(op);
        return;
    }
    char note[VERDICT_TEXT_MAX];
    struct text text = text_in(note, sizeof note);
    write_excuses(call, &text);
    struct verdict *verdict = verdict_blaming(op->context, &(struct docket){op->group->id, 0},
                                              status, call->fates, &call->replies, note);
    if (verdict)
        op_fail_by(op, verdict);
    else
        op_fail_without_memory(op);
    verdict_unref(verdict);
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

static void on_swept(void *arg, struct sweep *sweep) {
    struct call *call = arg;
    if (goes_on(call)) op_wake_at(&call->op, sweep->context->loop.now + SWEEP_GAP);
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

/* The lives are fixed once, so that no later sweep serves a successor. */
static bool prepare_payload(struct call *call) {
    convene_context *context = call->op.context;
    struct writer *payload = &call->payload;
    if (call->has_swept) {
        convene_slice earlier = payload->bytes; /* which earlier sweeps may still share */
        *payload = (struct writer){.pool = payload->pool};
        write_raw(payload, earlier.data, earlier.size);
        slice_drop(&earlier);
        return !payload->failed;
    }
    struct tally lives = {.pool = payload->pool};
    wireup_lives(&context->wireup, &lives);
    write_tally(payload, &lives);
    tally_clear(&lives);
    call->has_swept = true;
    if (payload->failed) return false;
    store32(payload->bytes.data + ASKING_LIFE,
            wireup_life(&context->wireup, context->settings.rank));
    return true;
}

static void sweep_remaining(struct call *call) {
    convene_op *op = &call->op;
    convene_context *context = op->context;
    int64_t left = MAX(op->deadline - context->loop.now, 0);
    if (!knows_lives(context) && left > 0) {
        op_wake_at(op, context->loop.now + LIVES_RETRY);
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
    struct sweep_request request = {.kind = SWEEP_CALL,
                                    .budget = left + context->settings.grace,
                                    .least_wait = sweep_patience(context) / 2,
                                    .payload = call->payload.bytes};
    call->sweep = sweep_start(context, &request, &call->remaining, on_swept, call);
    if (!call->sweep || call->sweep->tally.failed)
        op_fail_without_memory(op);
    else if (left > 0)
        op_wake_at(op, op->deadline);
}

static void set_out(struct errand *errand) {
    sweep_remaining(CONTAINER_OF(errand, struct call, setting_out));
}

static void on_timer(convene_op *op) {
    struct call *call = call_of(op);
    context_undefer(op->context, &call->setting_out);
    if (call->is_last) return; /* that sweep ends it */
    if (call->sweep && op->context->loop.now < op->deadline)
        op_wake_at(op, op->deadline);
    else if (goes_on(call))
        sweep_remaining(call);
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
    rankset_clear(&call->unlocated);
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
    rankset_add_all(awaited, call->sweep ? &call->sweep->pending : &call->remaining);
    return call->is_last ? "calling the roll" : "collecting replies";
}

static const struct op_class call_class = {.describe = describe,
                                           .on_timer = on_timer,
                                           .stop = stop,
                                           .destroy = destroy,
                                           .result = result,
                                           .inspect = inspect};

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
    call->setting_out.run = set_out;
    call->payload.pool = call->remaining.pool = call->unlocated.pool = call->replies.pool = pool;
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
    store64(head + ASKING_INCARNATION, op->context->wireup.links.incarnation);
    store64(head + ASKING_SERIAL, call->serial);
    write_raw(&call->payload, head, sizeof head);
    write_name(&call->payload, call->topic);
    write_blob(&call->payload, data, size);
    write_padding(&call->payload);
    group_set_to_world(op->group, ranks, &call->remaining);
    if (call->payload.failed || call->remaining.failed) return CONVENE_ENOMEM;
    if (wants_reply) {
        /* The timer, for a close that runs no more errands. */
        context_defer(op->context, &call->setting_out);
        op_wake_at(op, op->started_at + SWEEP_GAP);
    } else {
        sweep_remaining(call);
    }
    return op_is_pending(op) ? CONVENE_OK : op->status;
}

int convene_call(convene_group *group, const char *ranks, const char *topic, const void *data,
                 size_t size, convene_op **op) {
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
