/* The side of a call that is asked. A visit is what it has of one call.
 *
 *   HELD      it waits for the call before it, or for its data
 *   SERVING   its request waits for a handler, or a handler has it
 *   ANSWERED  the answer is kept, in case the caller asks again
 *
 * Invariant: a visit leaves HELD only if its serial is above all that have left it before. So a
 * caller's requests are made in order and at most once, whatever has been forgotten of them. */
#include "service/call.h"

enum visit_state { VISIT_HELD, VISIT_SERVING, VISIT_ANSWERED };

struct call_id {
    uint64_t rank, incarnation;
    uint64_t serial; /* numbers the calls of the caller that the two fields above name */
};

struct caller {
    struct call_id id; /* has the serial of the latest call that was taken */
    uint32_t restarts;
    struct visit *visits; /* by ascending serial */
    UT_hash_handle hh;
};

struct visit {
    struct call_id id;
    convene_context *context;
    struct caller *caller;
    enum visit_state state;
    uint64_t after; /* the serial of the call before it */
    struct group_id group;
    bool wants_reply, is_last;
    convene_slice data; /* is kept while it is held, unless the data is pulled separately */
    size_t weight;      /* is what it counts against the memory limit while it is held */
    int64_t start_by;
    convene_request *request;
    enum outcome outcome;
    convene_slice reply;              /* has the form of a tally's key */
    struct multicast_list multicasts; /* are waiting for the answer */
    struct timer expiry;
    struct deferred last_word;
    struct visit *prev, *next;
    UT_hash_handle hh;
    char topic[];
};

struct asking {
    struct call_request request;
    uint32_t restarts; /* is this member's restart count, as the caller knew it */
    uint64_t after;
};

static void answer(struct multicast *multicast, enum outcome outcome, const convene_slice *reply) {
    if (multicast->is_over) return;
    const unsigned char bare[ANSWER_DATA] = {KEY_OUTCOME, (unsigned char)outcome};
    bool has_data = reply && reply->buffer;
    tally_add(&multicast->tally, has_data ? reply->data : bare,
              has_data ? reply->size : sizeof bare, multicast->overlay->links->options.rank);
    multicast_answer(multicast);
}

static void answer_all(struct visit *visit, enum outcome outcome) {
    for (size_t i = 0; i < visit->multicasts.count; i++) {
        answer(visit->multicasts.items[i], outcome, &visit->reply);
        multicast_unref(visit->multicasts.items[i]);
    }
    pool_free(visit->multicasts.items);
    visit->multicasts = (struct multicast_list){0};
    context_undefer(visit->context, &visit->last_word);
}

static void set_weight(struct visit *visit, size_t weight) {
    visit->context->services->held_size += weight - visit->weight;
    visit->weight = weight;
}

static void stop_holding(struct visit *visit) {
    set_weight(visit, 0);
    slice_drop(&visit->data);
}

/* Multicasts that still wait for the visit's answer get `outcome`. */
static void visit_free(struct visit *visit, enum outcome outcome) {
    request_abandon(visit->request);
    answer_all(visit, outcome);
    stop_holding(visit);
    timer_stop(&visit->expiry);
    HASH_DEL(visit->context->services->visits, visit);
    DL_DELETE(visit->caller->visits, visit);
    slice_drop(&visit->reply);
    pool_free(visit);
}

static void expire(struct timer *timer) {
    visit_free(CONTAINER_OF(timer, struct visit, expiry), OUTCOME_INCOMPLETE);
}

static int64_t time_left(const struct visit *visit) {
    return MAX(visit->start_by - (int64_t)loop_stamp(&visit->context->loop), 0);
}

/* An answer is kept for longer than the caller's last multicast can take. */
static void set_expiry(struct visit *visit) {
    struct loop *loop = &visit->context->loop;
    if (visit->state != VISIT_SERVING)
        loop_after(loop, &visit->expiry,
                   time_left(visit) + (visit->state == VISIT_HELD ? 0 : 4 * loop->timing.grace));
    else
        timer_stop(&visit->expiry);
}

static void settle(struct visit *visit, enum outcome outcome) {
    visit->state = VISIT_ANSWERED;
    visit->request = NULL;
    visit->outcome = outcome;
    answer_all(visit, outcome);
    set_expiry(visit);
}

static int on_settled(void *owner, const struct reply *reply) {
    struct visit *visit = owner;
    struct pool *pool = context_pool(visit->context);
    int status = CONVENE_OK;
    if (reply->code || reply->size)
        status = slice_new(pool, ANSWER_DATA + reply->size, &visit->reply);
    if (visit->reply.buffer) {
        store32(visit->reply.data, KEY_OUTCOME | OUTCOME_REPLIED << 8 * ANSWER_OUTCOME);
        store32(visit->reply.data + ANSWER_CODE, (uint32_t)reply->code);
        if (reply->size) pool_copy(pool, visit->reply.data + ANSWER_DATA, reply->data, reply->size);
    }
    settle(visit, status == CONVENE_OK ? reply->outcome : OUTCOME_NO_MEMORY);
    return status;
}

/* Runs after the deferred callback that would have handed the request over. */
static void say_last_word(struct deferred *deferred) {
    struct visit *visit = CONTAINER_OF(deferred, struct visit, last_word);
    if (request_is_waiting(visit->request))
        request_refuse(visit->request, OUTCOME_NO_HANDLER);
    else
        answer_all(visit, OUTCOME_BUSY);
}

/* Returns the multicast that brings the data. There is none if the data came with the request, or
 * if all are over. */
static struct multicast *bringer_of(const struct visit *visit) {
    for (size_t i = visit->multicasts.count; i-- > 0 && !visit->data.data;)
        if (visit->multicasts.items[i]->bulk) return visit->multicasts.items[i];
    return NULL;
}

/* Returns OUTCOME_REPLIED once the request is made, and OUTCOME_INCOMPLETE while its data is on the
 * way. */
static enum outcome make_request(struct visit *visit) {
    struct group_services *home;
    if (services_expect(visit->context, &visit->group, &home) != CONVENE_OK)
        return OUTCOME_NO_MEMORY;
    if (!home || home->group->is_freed) return OUTCOME_NO_GROUP;
    if (visit->context->state != CONTEXT_RUNNING) return OUTCOME_LEFT;
    struct multicast *bringer = bringer_of(visit);
    if (!bringer && !visit->data.data) return OUTCOME_INCOMPLETE;
    struct request_spec spec = {.sender = (int)visit->id.rank,
                                .id = {visit->id.incarnation, visit->id.serial},
                                .topic = visit->topic,
                                .data = bringer ? bringer->request.bulk : visit->data,
                                .patience = time_left(visit),
                                .is_revocable = true,
                                .settle = visit->wants_reply ? on_settled : NULL,
                                .owner = visit};
    if (!request_may_wait(home, &spec)) return OUTCOME_FULL;
    int status = bringer ? bulk_fetch(bringer, &spec.data) : CONVENE_OK;
    if (status == CONVENE_EPENDING) return OUTCOME_INCOMPLETE;
    convene_request *request = status == CONVENE_OK ? request_new(home, &spec) : NULL;
    if (visit->wants_reply) visit->request = request;
    return request ? OUTCOME_REPLIED : OUTCOME_NO_MEMORY;
}

/* Takes the call if its turn has come, and then those that follow it. */
static void advance(struct visit *visit) {
    struct caller *caller = visit->caller;
    for (; visit && visit->after <= caller->id.serial; visit = visit->next) {
        enum outcome outcome = make_request(visit);
        if (outcome == OUTCOME_INCOMPLETE) return;
        if (outcome == OUTCOME_FULL || outcome == OUTCOME_NO_MEMORY) {
            visit_free(visit, outcome);
            return;
        }
        caller->id.serial = visit->id.serial;
        stop_holding(visit);
        visit->state = VISIT_SERVING;
        set_expiry(visit);
        if (!visit->request)
            settle(visit, outcome);
        else if (visit->is_last)
            context_defer(visit->context, &visit->last_word);
    }
}

static unsigned hash_of(const struct call_id *id, uint64_t serial) {
    return (unsigned)hash_mix(id->incarnation, serial);
}

static struct caller *caller_find(const convene_context *context, const struct call_id *id) {
    struct caller *caller = NULL;
    if (context->services)
        HASH_FIND_BYHASHVALUE(hh, context->services->callers, id, offsetof(struct call_id, serial),
                              hash_of(id, 0), caller);
    return caller;
}

static struct caller *caller_of(convene_context *context, const struct call_id *id,
                                uint32_t restarts) {
    struct pool *pool = context_pool(context);
    struct caller *caller = caller_find(context, id);
    if (caller || !context_services(context) || !(caller = pool_alloc(pool, sizeof *caller)))
        return caller;
    *caller = (struct caller){.id = {id->rank, id->incarnation, 0}, .restarts = restarts};
    HASH_ADD_BYHASHVALUE(hh, context->services->callers, id, offsetof(struct call_id, serial),
                         hash_of(id, 0), caller);
    if (!TABLE_ADD_FAILED(caller)) return caller;
    pool_free(caller);
    return NULL;
}

/* Returns the first visit with a higher serial, or NULL. */
static struct visit *visit_above(const struct caller *caller, uint64_t serial) {
    struct visit *above = NULL;
    while (above != caller->visits && (above ? above : caller->visits)->prev->id.serial > serial)
        above = (above ? above : caller->visits)->prev;
    return above;
}

static struct visit *visit_new(convene_context *context, struct caller *caller,
                               const struct asking *asking, struct visit *above) {
    struct pool *pool = context_pool(context);
    const struct call_request *request = &asking->request;
    size_t topic_size = strlen(request->topic) + 1;
    struct visit *visit = pool_alloc(pool, sizeof *visit + topic_size);
    if (!visit) return NULL;
    *visit = (struct visit){.id = {caller->id.rank, caller->id.incarnation, request->serial},
                            .context = context,
                            .caller = caller,
                            .after = asking->after,
                            .group = request->group,
                            .wants_reply = request->wants_reply,
                            .expiry.fire = expire,
                            .last_word.run = say_last_word};
    memcpy(visit->topic, request->topic, topic_size);
    HASH_ADD_BYHASHVALUE(hh, context->services->visits, id, sizeof visit->id,
                         hash_of(&visit->id, request->serial), visit);
    if (TABLE_ADD_FAILED(visit)) {
        pool_free(visit);
        return NULL;
    }
    DL_PREPEND_ELEM(caller->visits, above, visit);
    return visit;
}

/* Returns the key of the entry that names this member, or NULL. */
static const unsigned char *own_key(const convene_context *context, const struct tally *tally,
                                    size_t size) {
    TALLY_EACH (entry, tally)
        if (entry->size >= size && rankset_has(&entry->ranks, context->settings.rank))
            return entry->key;
    return NULL;
}

static int read_asking(const convene_context *context, const struct multicast *multicast,
                       struct asking *asking) {
    struct tally restarted = {.pool = context_pool(context)};
    struct tally after = restarted;
    struct call_request request = {.restarted = &restarted, .after = &after};
    int status = wire_decode(after.pool, context->settings.size, multicast->request.payload,
                             wire_call_request, &request);
    const unsigned char *restarts = own_key(context, &restarted, 4);
    const unsigned char *serial = own_key(context, &after, 8);
    request.restarted = request.after = NULL;
    *asking =
        (struct asking){request, restarts ? load32(restarts) : 0, serial ? load64(serial) : 0};
    tally_clear(&restarted);
    tally_clear(&after);
    return status;
}

static struct visit *visit_find(const convene_context *context, const struct call_id *id) {
    struct visit *visit = NULL;
    if (context->services)
        HASH_FIND_BYHASHVALUE(hh, context->services->visits, id, sizeof *id,
                              hash_of(id, id->serial), visit);
    return visit;
}

/* Returns NULL if the call is not to be served, and gives the reason in `outcome`. */
static struct visit *visit_for(convene_context *context, const struct multicast *multicast,
                               const struct asking *asking, const struct call_id *id,
                               enum outcome *outcome) {
    *outcome = OUTCOME_DEAD;
    /* A call to a rank that had never joined is for its first process. */
    uint32_t meant = MAX(asking->restarts, membership_first_count(&context->membership));
    if (id->incarnation != context->links.incarnation &&
        meant < MAX(multicast->restarts,
                    membership_restarts(&context->membership, context->settings.rank)))
        return NULL;
    *outcome = OUTCOME_STALE;
    if (is_predecessor(context, multicast->origin, asking->request.restarts, id->incarnation))
        return NULL;
    struct visit *visit = visit_find(context, id);
    if (visit) return visit;
    struct caller *caller = caller_of(context, id, asking->request.restarts);
    if (caller && id->serial <= caller->id.serial) return NULL;
    struct visit *above = caller ? visit_above(caller, id->serial) : NULL;
    if (above && above->after < id->serial) return NULL;
    *outcome = OUTCOME_NO_MEMORY;
    return caller ? visit_new(context, caller, asking, above) : NULL;
}

static bool keep_multicast(struct visit *visit, struct multicast *multicast) {
    struct multicast_list *list = &visit->multicasts;
    multicast_list_prune(list);
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i] == multicast) return true;
    if (!multicast_list_reserve(list, context_pool(visit->context))) return false;
    list->items[list->count++] = multicast;
    multicast_hold(multicast);
    return true;
}

/* A handler may start until half of `grace` past the deadline, since the call is still pending
 * then. */
static void take_terms(struct visit *visit, const struct multicast *multicast,
                       const struct asking *asking) {
    const struct loop *loop = &visit->context->loop;
    int64_t margin = loop->timing.grace / 2;
    int64_t start_by =
        multicast->started_at + loop->stalled + MAX(multicast->request.wait - margin, margin);
    if (!visit->is_last)
        visit->start_by = asking->request.is_last ? start_by : MAX(visit->start_by, start_by);
    visit->is_last |= asking->request.is_last;
    if (visit->request && request_is_waiting(visit->request))
        request_set_patience(visit->request, time_left(visit));
    set_expiry(visit);
    /* The calls between this one and the one that it names no longer await this member. */
    visit->after = MIN(visit->after, asking->after);
    while (visit != visit->caller->visits && visit->prev->id.serial > visit->after)
        visit_free(visit->prev, OUTCOME_STALE);
}

static void hold(struct visit *visit, const struct multicast *multicast,
                 const struct asking *asking) {
    if (!visit->data.data && !multicast->request.bulk.size)
        visit->data = slice_hold(asking->request.data);
    size_t weight = request_weight(visit->data.size);
    const convene_context *context = visit->context;
    if (visit->after <= visit->caller->id.serial)
        advance(visit);
    else if (context->services->held_size - visit->weight + weight <=
             context->settings.memory_limit / 4)
        set_weight(visit, weight);
    else
        visit_free(visit, OUTCOME_FULL);
}

static void on_multicast(convene_context *context, struct multicast *multicast) {
    struct asking asking;
    int status = read_asking(context, multicast, &asking);
    enum outcome outcome = status == CONVENE_ENOMEM ? OUTCOME_NO_MEMORY : OUTCOME_STALE;
    struct call_id id = {(uint64_t)multicast->origin, asking.request.incarnation,
                         asking.request.serial};
    struct visit *visit = multicast->is_withdrawn ? visit_find(context, &id)
                          : status == CONVENE_OK
                              ? visit_for(context, multicast, &asking, &id, &outcome)
                              : NULL;
    if (!visit) {
        answer(multicast, outcome, NULL);
        return;
    }
    if (multicast->is_withdrawn) {
        visit_free(visit, OUTCOME_STALE);
        return;
    }
    take_terms(visit, multicast, &asking);
    if (visit->state == VISIT_ANSWERED)
        answer(multicast, visit->outcome, &visit->reply);
    else if (!keep_multicast(visit, multicast))
        answer(multicast, OUTCOME_NO_MEMORY, NULL); /* the caller then asks again */
    else if (visit->state == VISIT_HELD)
        hold(visit, multicast, &asking);
    else if (visit->is_last)
        context_defer(context, &visit->last_word);
}

static void on_calls_ended(convene_context *context, struct multicast *multicast) {
    struct calls_ended ended = {0};
    int status = wire_decode(NULL, 0, multicast->request.payload, wire_calls_ended, &ended);
    const struct caller *caller =
        caller_find(context, &(struct call_id){(uint64_t)multicast->origin, ended.incarnation, 0});
    struct visit *visit = caller && status == CONVENE_OK ? caller->visits : NULL;
    for (size_t at = 0; visit && at < ended.gaps.size; at += GAP_SIZE) {
        const unsigned char *gap = ended.gaps.data + at;
        for (struct visit *next; visit && visit->id.serial < load64(gap + GAP_BEFORE);
             visit = next) {
            next = visit->next;
            if (visit->id.serial > load64(gap + GAP_AFTER)) visit_free(visit, OUTCOME_STALE);
        }
    }
    multicast_answer(multicast);
}

static void caller_free(struct services *services, struct caller *caller) {
    while (caller->visits) visit_free(caller->visits, OUTCOME_STALE);
    HASH_DEL(services->callers, caller);
    pool_free(caller);
}

static void forget_predecessors(convene_context *context) {
    if (!context->services || !context->settings.rejoin) return;
    for (struct caller *caller = context->services->callers, *next; caller; caller = next) {
        next = caller->hh.next;
        if (is_predecessor(context, (int)caller->id.rank, caller->restarts, caller->id.incarnation))
            caller_free(context->services, caller);
    }
}

static bool owes_answer(const convene_context *context) {
    const struct caller *caller = context->services ? context->services->callers : NULL;
    for (; caller; caller = caller->hh.next)
        for (const struct visit *visit = caller->visits; visit; visit = visit->next)
            if (visit->state != VISIT_ANSWERED) return true;
    return false;
}

static bool drain(convene_context *context) {
    requests_turn_away(context);
    return multicasts_are_forwarding(&context->overlay, MULTICAST_CALL);
}

static void close_calls(convene_context *context) {
    if (!context->services) return;
    while (context->services->callers) caller_free(context->services, context->services->callers);
    timer_stop(&context->services->release);
    rankset_clear(&context->services->keepers);
}

const struct service rpc_service = {.multicast_kind = MULTICAST_CALL,
                                    .on_multicast = on_multicast,
                                    .on_change = forget_predecessors,
                                    .owes_answer = owes_answer,
                                    .drain = drain,
                                    .close = close_calls};
const struct service rpc_ending_service = {.multicast_kind = MULTICAST_CALLS_ENDED,
                                           .on_multicast = on_calls_ended};
