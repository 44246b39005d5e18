/* The life of a sweep on one member.
 *
 *   started, or asked --> RUNNING -- nobody is pending, or its time is up --> OVER
 *
 * While it runs, each tick tends the branches and passes the answers so far up to the asker, which
 * also shows that this forwarder lives. Invariant: `pending` is exactly the targets of whom there
 * is neither an answer nor a reason for none. */
#include "engine/branch.h"

static void tick(struct timer *timer);

static void report(struct sweep *sweep, int64_t next_within) {
    struct writer body = {.pool = context_pool(sweep->context)};
    write_u64(&body, sweep->askers_id);
    write_u64(&body, (uint64_t)next_within);
    write_tally(&body, &sweep->tally);
    tally_clear(&sweep->tally);
    link_send(link_find(&sweep->context->wireup.links, sweep->asker),
              sweep_lane(sweep, body.bytes.size), MESSAGE_ANSWER, &body);
}

void sweep_unref(struct sweep *sweep) {
    if (--sweep->references > 0) return;
    tally_clear(&sweep->tally);
    slice_drop(&sweep->request.payload);
    pool_free(sweep);
}

static void retire(struct sweep *sweep) {
    sweep->is_over = true;
    timer_stop(&sweep->timer);
    HASH_DEL(sweep->context->sweeps, sweep);
    rankset_clear(&sweep->pending);
    branches_free(sweep);
}

static void conclude(struct sweep *sweep) {
    absences_close(sweep);
    retire(sweep);
    if (sweep->asker >= 0) report(sweep, 0);
    if (sweep->done) sweep->done(sweep->arg, sweep);
    sweep_unref(sweep);
}

static void conclude_if_complete(struct sweep *sweep) {
    if (!rankset_is_empty(&sweep->pending)) return;
    if (sweep->done)
        loop_within(&sweep->context->loop, &sweep->timer, 0);
    else
        conclude(sweep);
}

/* The longer it has run, the less often; but the last probe must be a recent one. */
static int64_t tick_interval(const struct sweep *sweep) {
    int64_t left = sweep->until - sweep_now(sweep);
    int64_t interval = MIN((sweep_now(sweep) - sweep->started_at) / 4, left / 2);
    return MIN(MAX(interval, sweep_patience(sweep->context) / 2), left);
}

static void tick(struct timer *timer) {
    struct sweep *sweep = CONTAINER_OF(timer, struct sweep, timer);
    convene_context *context = sweep->context;
    /* While this member was away, the others could not finish their handshakes with it. */
    int64_t away = MIN(sweep_now(sweep) - timer->due, context->settings.grace);
    if (away > sweep_patience(context)) sweep->until = MAX(sweep->until, sweep_now(sweep) + away);
    if (rankset_is_empty(&sweep->pending) || sweep_now(sweep) >= sweep->until) {
        conclude(sweep);
        return;
    }
    sweep->was_cut_off |= wireup_is_cut_off(&context->wireup);
    int64_t interval = tick_interval(sweep);
    loop_after(&context->loop, timer, interval);
    branches_tend(sweep);
    if (sweep->asker >= 0 && sweep->branches) report(sweep, interval);
}

static struct sweep *sweep_new(convene_context *context, const struct sweep_request *request,
                               int origin, const struct rankset *targets) {
    struct pool *pool = context_pool(context);
    struct sweep *sweep = pool_alloc(pool, sizeof *sweep);
    if (!sweep) return NULL;
    *sweep = (struct sweep){.context = context,
                            .request = *request,
                            .origin = origin,
                            .tally.pool = pool,
                            .references = 1,
                            .pending.pool = pool,
                            .asker = -1,
                            .id = context->wireup.links.incarnation + ++context->sweep_count,
                            .started_at = context->loop.now,
                            .until = context->loop.now + request->budget,
                            .timer.fire = tick};
    rankset_add_all(&sweep->pending, targets);
    if (!sweep->pending.failed) HASH_ADD(hh, context->sweeps, id, sizeof sweep->id, sweep);
    if (TABLE_ADD_FAILED(sweep)) {
        rankset_clear(&sweep->pending);
        pool_free(sweep);
        return NULL;
    }
    buffer_hold(request->payload.buffer);
    loop_after(&context->loop, &sweep->timer, tick_interval(sweep));
    return sweep;
}

/* The caller holds it. */
static void set_out(struct sweep *sweep) {
    int self = sweep->context->settings.rank;
    struct rankset others = {.pool = sweep->pending.pool};
    absences_skip_the_gone(sweep);
    rankset_add_all(&others, &sweep->pending);
    rankset_remove(&others, self);
    branches_fan_out(sweep, &others);
    if (rankset_has(&sweep->pending, self))
        context_on_sweep(sweep);
    else
        conclude_if_complete(sweep);
}

struct sweep *sweep_start(convene_context *context, const struct sweep_request *request,
                          const struct rankset *targets,
                          void (*done)(void *arg, struct sweep *sweep), void *arg) {
    struct sweep *sweep = sweep_new(context, request, context->settings.rank, targets);
    if (!sweep) return NULL;
    sweep->done = done;
    sweep->arg = arg;
    sweep_hold(sweep);
    set_out(sweep);
    return sweep;
}

void sweep_release(struct sweep *sweep) {
    if (!sweep) return;
    sweep->done = NULL;
    sweep_unref(sweep);
}

void sweep_answer(struct sweep *sweep) {
    if (sweep->is_over) return;
    int self = sweep->context->settings.rank;
    tally_add(&sweep->tally, (unsigned char[]){KEY_ANSWERED}, 1, self);
    rankset_remove(&sweep->pending, self);
    conclude_if_complete(sweep);
}

static int64_t load_time(const unsigned char *at) {
    return (int64_t)(load64(at) & (UINT64_MAX >> 3));
}

int sweep_on_ask(convene_context *context, struct link *link, const struct arrival *arrival) {
    const unsigned char *head = arrival->head;
    if (arrival->head_size < ASK_SIZE || load64(head + ASK_PAYLOAD) > arrival->size ||
        load32(head + ASK_ORIGIN) >= (uint32_t)context->settings.size)
        return CONVENE_EPROTOCOL;
    struct sweep_request request = {.kind = head[ASK_KIND],
                                    .budget = load_time(head + ASK_BUDGET),
                                    .least_wait = load_time(head + ASK_LEAST_WAIT),
                                    .payload =
                                        slice_part(*arrival->body, 0, load64(head + ASK_PAYLOAD))};
    struct reader reader = reader_of(arrival->body->data, arrival->size);
    struct rankset targets = {.pool = context_pool(context)};
    read_raw(&reader, request.payload.size);
    read_rankset(&reader, &targets, context->settings.size);
    rankset_add(&targets, context->settings.rank);
    bool is_malformed = reader.failed && !targets.failed;
    struct sweep *sweep =
        reader.failed ? NULL
                      : sweep_new(context, &request, (int)load32(head + ASK_ORIGIN), &targets);
    rankset_clear(&targets);
    if (!sweep) return is_malformed ? CONVENE_EPROTOCOL : CONVENE_ENOMEM;
    sweep->asker = link->rank;
    sweep->askers_id = load64(head + ASK_ID);
    sweep->life = load32(head + ASK_LIFE);
    sweep_hold(sweep);
    set_out(sweep);
    sweep_unref(sweep);
    return CONVENE_OK;
}

int sweep_on_answer(convene_context *context, struct link *link, const convene_slice *body) {
    struct reader reader = reader_of(body->data, body->size);
    uint64_t id = read_u64(&reader);
    int64_t next_within = (int64_t)(read_u64(&reader) & (UINT64_MAX >> 3));
    struct sweep *sweep;
    HASH_FIND(hh, context->sweeps, &id, sizeof id, sweep);
    if (!sweep) return CONVENE_OK;
    struct tally answers = {.pool = context_pool(context)};
    int status = read_tally(&reader, &answers, context->settings.size);
    if (status == CONVENE_OK) {
        tally_merge(&sweep->tally, &answers);
        TALLY_EACH (entry, &answers)
            if (entry->key[0] <= KEY_ABSENT) rankset_remove_all(&sweep->pending, &entry->ranks);
        branches_on_answer(sweep, link->rank, next_within);
        conclude_if_complete(sweep);
    }
    tally_clear(&answers);
    return status;
}

bool sweeps_hand_up(convene_context *context, uint8_t kind) {
    bool is_awaiting = false;
    for (struct sweep *sweep = context->sweeps; sweep; sweep = sweep->hh.next) {
        if (sweep->request.kind != kind || sweep->asker < 0) continue;
        if (sweep->tally.entries) report(sweep, 0);
        is_awaiting |=
            rankset_count(&sweep->pending) > rankset_has(&sweep->pending, context->settings.rank);
    }
    return is_awaiting;
}

void sweeps_close(convene_context *context) {
    while (context->sweeps) {
        struct sweep *sweep = context->sweeps;
        retire(sweep);
        sweep_unref(sweep);
    }
}
