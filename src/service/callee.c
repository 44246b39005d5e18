/* The side of a call that is asked. However often that happens, its handler runs once: a visit is
 * remembered, with its reply, until its caller states that the call has ended. */
#include "service/call.h"

struct call_id {
    uint64_t rank, incarnation;
    uint64_t serial; /* the two above name a caller */
};

struct caller {
    struct call_id id;
    uint32_t life;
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
    convene_slice reply;   /* a tally's key */
    struct sweep **sweeps; /* that wait for the answer */
    size_t sweep_count;
    struct errand last_word;
    struct visit *prev, *next;
    UT_hash_handle hh;
};

struct asking {
    const unsigned char *head;
    const char *topic;
    convene_slice data;
    uint32_t life; /* of this member, as the caller knew it */
};

static void answer(struct sweep *sweep, enum outcome outcome, const convene_slice *reply) {
    if (sweep->is_over) return;
    const unsigned char bare[ANSWER_DATA] = {KEY_OUTCOME, (unsigned char)outcome};
    bool has_data = reply && reply->buffer;
    tally_add(&sweep->tally, has_data ? reply->data : bare, has_data ? reply->size : sizeof bare,
              sweep->context->settings.rank);
    sweep_answer(sweep);
}

static void answer_all(struct visit *visit, enum outcome outcome) {
    for (size_t i = 0; i < visit->sweep_count; i++) {
        answer(visit->sweeps[i], outcome, &visit->reply);
        sweep_unref(visit->sweeps[i]);
    }
    pool_free(visit->sweeps);
    visit->sweeps = NULL;
    visit->sweep_count = 0;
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

/* Runs after the errand that would have handed the request over. */
static void say_last_word(struct errand *errand) {
    struct visit *visit = CONTAINER_OF(errand, struct visit, last_word);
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

static struct caller *caller_of(convene_context *context, const struct call_id *id, uint32_t life) {
    struct pool *pool = context_pool(context);
    struct services *services = context_services(context);
    if (!services) return NULL;
    struct caller *caller;
    HASH_FIND(hh, services->callers, id, offsetof(struct call_id, serial), caller);
    if (caller || !(caller = pool_alloc(pool, sizeof *caller))) return caller;
    *caller = (struct caller){.id = *id, .life = life};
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

static bool keep_sweep(struct visit *visit, struct sweep *sweep) {
    struct sweep **sweeps = pool_grow(context_pool(visit->context), visit->sweeps,
                                      (visit->sweep_count + 1) * sizeof(struct sweep *));
    if (!sweeps) return false;
    visit->sweeps = sweeps;
    sweeps[visit->sweep_count++] = sweep;
    sweep_hold(sweep);
    return true;
}

static int read_asking(const struct sweep *sweep, struct asking *asking) {
    const convene_slice *payload = &sweep->request.payload;
    const convene_context *context = sweep->context;
    struct reader reader = reader_of(payload->data, payload->size);
    struct tally lives = {.pool = context_pool(context)};
    asking->head = read_raw(&reader, ASKING_SIZE);
    asking->topic = read_name(&reader);
    asking->data = read_padded(&reader, payload, read_u64(&reader));
    int status = read_tally(&reader, &lives, context->settings.size);
    TALLY_EACH (entry, &lives)
        if (entry->size == 4 && rankset_has(&entry->ranks, context->settings.rank))
            asking->life = MAX(asking->life, load32(entry->key));
    tally_clear(&lives);
    return status;
}

/* NULL if it is not to be served, for the reason in `outcome`. */
static struct visit *visit_for(struct sweep *sweep, const struct asking *asking,
                               enum outcome *outcome) {
    convene_context *context = sweep->context;
    struct call_id id = {(uint64_t)sweep->origin, load64(asking->head + ASKING_INCARNATION),
                         load64(asking->head + ASKING_SERIAL)};
    uint32_t callers_life = load32(asking->head + ASKING_LIFE);
    *outcome = OUTCOME_DEAD;
    if (id.incarnation != context->wireup.links.incarnation &&
        asking->life < MAX(sweep->life, wireup_life(&context->wireup, context->settings.rank)))
        return NULL;
    *outcome = OUTCOME_STALE;
    if (is_predecessor(context, sweep->origin, callers_life, id.incarnation)) return NULL;
    struct caller *caller = caller_of(context, &id, callers_life);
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

void callee_on_sweep(struct sweep *sweep) {
    struct asking asking = {0};
    int status = read_asking(sweep, &asking);
    enum outcome outcome = status == CONVENE_ENOMEM ? OUTCOME_NO_MEMORY : OUTCOME_STALE;
    struct visit *visit = status == CONVENE_OK ? visit_for(sweep, &asking, &outcome) : NULL;
    if (!visit)
        answer(sweep, outcome, NULL);
    else if (!visit->request)
        answer(sweep, visit->outcome, &visit->reply);
    else if (!keep_sweep(visit, sweep))
        answer(sweep, OUTCOME_BUSY, NULL); /* so it is asked again */
    else if (asking.head[ASKING_IS_LAST])
        context_defer(sweep->context, &visit->last_word);
}

static void caller_free(struct services *services, struct caller *caller) {
    while (caller->visits) visit_free(caller->visits);
    HASH_DEL(services->callers, caller);
    pool_free(caller);
}

void callees_forget_predecessors(convene_context *context) {
    for (struct caller *caller = context->services->callers, *next; caller; caller = next) {
        next = caller->hh.next;
        if (is_predecessor(context, (int)caller->id.rank, caller->life, caller->id.incarnation))
            caller_free(context->services, caller);
    }
}

void callees_close(convene_context *context) {
    while (context->services->callers) caller_free(context->services, context->services->callers);
}
