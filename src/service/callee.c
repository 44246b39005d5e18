/* The side of a call that is asked. However often that happens, its handler runs once: a visit is
 * remembered, with its reply, until its caller states that the call has ended. */
#include "service/call.h"

struct call_id {
    uint64_t rank, incarnation;
    uint64_t serial; /* the two above name a caller */
};

struct caller {
    struct call_id id;
    uint32_t restarts;
    uint64_t statement, floor, excepted[CALLS_EXCEPTED];
    struct visit *visits; /* in the order of their coming */
    UT_hash_handle hh;
};

struct visit {
    struct call_id id;
    convene_context *context;
    struct caller *caller;
    convene_request *request; /* until it is settled */
    enum outcome outcome;
    convene_slice reply;           /* a tally's key */
    struct multicast **multicasts; /* that wait for the answer */
    size_t multicast_count;
    struct deferred last_word;
    struct visit *prev, *next;
    UT_hash_handle hh;
};

struct asking {
    const unsigned char *head;
    const char *topic;
    convene_slice data;
    uint32_t restarts; /* of this member, as the caller knew it */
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
    for (size_t i = 0; i < visit->multicast_count; i++) {
        answer(visit->multicasts[i], outcome, &visit->reply);
        multicast_unref(visit->multicasts[i]);
    }
    pool_free(visit->multicasts);
    visit->multicasts = NULL;
    visit->multicast_count = 0;
    context_undefer(visit->context, &visit->last_word);
}

static void visit_free(struct visit *visit) {
    request_abandon(visit->request);
    answer_all(visit, OUTCOME_STALE);
    HASH_DEL(visit->context->services->visits, visit);
    DL_DELETE(visit->caller->visits, visit);
    slice_drop(&visit->reply);
    pool_free(visit);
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
    visit->request = NULL;
    visit->outcome = status == CONVENE_OK ? reply->outcome : OUTCOME_NO_MEMORY;
    answer_all(visit, visit->outcome);
    /* It has not run, and may yet if the caller gives it more time. */
    if (visit->outcome == OUTCOME_NO_HANDLER) visit_free(visit);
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

static bool has_ended(const struct caller *caller, uint64_t serial) {
    for (int i = 0; i < CALLS_EXCEPTED; i++)
        if (caller->excepted[i] == serial) return false;
    return serial < caller->floor;
}

static void take_statement(struct caller *caller, const unsigned char *head) {
    if (load64(head + ASKING_STATEMENT) <= caller->statement) return;
    caller->statement = load64(head + ASKING_STATEMENT);
    caller->floor = load64(head + ASKING_FLOOR);
    for (size_t i = 0; i < CALLS_EXCEPTED; i++)
        caller->excepted[i] = load64(head + ASKING_EXCEPTED + 8 * i);
    for (struct visit *visit = caller->visits, *next; visit && visit->id.serial < caller->floor;
         visit = next) {
        next = visit->next;
        if (has_ended(caller, visit->id.serial)) visit_free(visit);
    }
}

static struct caller *caller_of(convene_context *context, const struct call_id *id,
                                uint32_t restarts) {
    struct pool *pool = context_pool(context);
    struct services *services = context_services(context);
    if (!services) return NULL;
    struct caller *caller;
    HASH_FIND(hh, services->callers, id, offsetof(struct call_id, serial), caller);
    if (caller || !(caller = pool_alloc(pool, sizeof *caller))) return caller;
    *caller = (struct caller){.id = *id, .restarts = restarts};
    HASH_ADD(hh, services->callers, id, offsetof(struct call_id, serial), caller);
    if (!TABLE_ADD_FAILED(caller)) return caller;
    pool_free(caller);
    return NULL;
}

static struct visit *visit_new(convene_context *context, struct caller *caller,
                               const struct call_id *id) {
    struct pool *pool = context_pool(context);
    struct visit *visit = pool_alloc(pool, sizeof *visit);
    if (!visit) return NULL;
    *visit = (struct visit){
        .id = *id, .context = context, .caller = caller, .last_word.run = say_last_word};
    HASH_ADD(hh, context->services->visits, id, sizeof *id, visit);
    if (TABLE_ADD_FAILED(visit)) {
        pool_free(visit);
        return NULL;
    }
    DL_APPEND(caller->visits, visit);
    return visit;
}

/* False if the caller has to ask again: for want of memory, unless `outcome` says otherwise. */
static bool make_request(struct visit *visit, const struct asking *asking, enum outcome *outcome) {
    struct group_id id = load_group_id(asking->head + ASKING_GROUP);
    struct group_services *home;
    if (services_expect(visit->context, &id, &home) != CONVENE_OK) return false;
    if (!home || home->group->is_freed) {
        visit->outcome = OUTCOME_NO_GROUP;
        return true;
    }
    if (visit->context->state != CONTEXT_RUNNING) {
        visit->outcome = OUTCOME_LEFT;
        return true;
    }
    bool wants_reply = asking->head[ASKING_WANTS_REPLY];
    struct request_spec spec = {(int)visit->id.rank,
                                asking->topic,
                                asking->data,
                                load_duration(asking->head + ASKING_PATIENCE),
                                wants_reply ? on_settled : NULL,
                                visit};
    if (!request_may_wait(home, &spec)) {
        *outcome = OUTCOME_NO_HANDLER;
        return false;
    }
    convene_request *request = request_new(home, &spec);
    if (wants_reply) visit->request = request;
    return request;
}

static bool keep_multicast(struct visit *visit, struct multicast *multicast) {
    struct multicast **multicasts =
        pool_grow(context_pool(visit->context), visit->multicasts,
                  (visit->multicast_count + 1) * sizeof(struct multicast *));
    if (!multicasts) return false;
    visit->multicasts = multicasts;
    multicasts[visit->multicast_count++] = multicast;
    multicast_hold(multicast);
    return true;
}

static int read_asking(const convene_context *context, const struct multicast *multicast,
                       struct asking *asking) {
    struct tally restarted = {.pool = context_pool(context)};
    struct call_request request = {.body.head_size = ASKING_SIZE, .restarted = &restarted};
    int status = wire_decode(restarted.pool, context->settings.size, multicast->request.payload,
                             wire_call_request, &request);
    *asking = (struct asking){request.body.head, request.body.topic, request.body.data, 0};
    TALLY_EACH (entry, &restarted)
        if (entry->size >= 4 && rankset_has(&entry->ranks, context->settings.rank))
            asking->restarts = MAX(asking->restarts, load32(entry->key));
    tally_clear(&restarted);
    return status;
}

/* NULL if it is not to be served, for the reason in `outcome`. */
static struct visit *visit_for(convene_context *context, struct multicast *multicast,
                               const struct asking *asking, enum outcome *outcome) {
    struct call_id id = {(uint64_t)multicast->origin, load64(asking->head + ASKING_INCARNATION),
                         load64(asking->head + ASKING_SERIAL)};
    uint32_t callers_restarts = load32(asking->head + ASKING_RESTARTS);
    *outcome = OUTCOME_DEAD;
    if (id.incarnation != context->links.incarnation &&
        asking->restarts < MAX(multicast->restarts,
                               membership_restarts(&context->membership, context->settings.rank)))
        return NULL;
    *outcome = OUTCOME_STALE;
    if (is_predecessor(context, multicast->origin, callers_restarts, id.incarnation)) return NULL;
    struct caller *caller = caller_of(context, &id, callers_restarts);
    if (caller) take_statement(caller, asking->head);
    if (caller && has_ended(caller, id.serial)) return NULL;
    *outcome = OUTCOME_NO_MEMORY;
    if (!caller) return NULL;
    struct visit *visit;
    HASH_FIND(hh, context->services->visits, &id, sizeof id, visit);
    if (visit || !(visit = visit_new(context, caller, &id)) || make_request(visit, asking, outcome))
        return visit;
    visit_free(visit);
    return NULL;
}

static void on_multicast(convene_context *context, struct multicast *multicast) {
    struct asking asking = {0};
    int status = read_asking(context, multicast, &asking);
    enum outcome outcome = status == CONVENE_ENOMEM ? OUTCOME_NO_MEMORY : OUTCOME_STALE;
    struct visit *visit =
        status == CONVENE_OK ? visit_for(context, multicast, &asking, &outcome) : NULL;
    if (!visit)
        answer(multicast, outcome, NULL);
    else if (!visit->request)
        answer(multicast, visit->outcome, &visit->reply);
    else if (!keep_multicast(visit, multicast))
        answer(multicast, OUTCOME_BUSY, NULL); /* so it is asked again */
    else if (asking.head[ASKING_IS_LAST])
        context_defer(context, &visit->last_word);
}

static void caller_free(struct services *services, struct caller *caller) {
    while (caller->visits) visit_free(caller->visits);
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

static bool drain(convene_context *context) {
    requests_turn_away(context);
    return multicasts_are_forwarding(&context->overlay, MULTICAST_CALL);
}

static void close_callers(convene_context *context) {
    while (context->services && context->services->callers)
        caller_free(context->services, context->services->callers);
}

const struct service rpc_service = {.multicast_kind = MULTICAST_CALL,
                                    .on_multicast = on_multicast,
                                    .on_change = forget_predecessors,
                                    .drain = drain,
                                    .close = close_callers};
