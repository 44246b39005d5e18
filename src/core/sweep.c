#include "core/sweep.h"

/* An ASK's head. Its body is the payload, and then the targets below its receiver. */
enum {
    ASK_KIND = 1,
    ASK_ORIGIN = 4,
    ASK_ID = 8,
    ASK_BUDGET = 16,
    ASK_LEAST_WAIT = 24,
    ASK_PAYLOAD = 32,
    ASK_LIFE = 40,
    ASK_SIZE = 48
};

/* A forwarder ends this much before its asker, so that its last word arrives in time. */
#define MARGIN (40 * MILLISECOND)
#define CONTROL_MOST (16 * KIB)
/* The nanoseconds that a byte may take to reach each of a forwarder's branches. */
enum { BYTE_TIME = 10 * SPAN_FANOUT };
/* A member that is cut off from all must not dial them all. */
enum { BRANCHES_MOST = 512, HOSTS_MOST = 256 };

/* One member that was asked, and the others that it is to answer for. */
struct branch {
    struct branch *next;
    int head;
    struct rankset rest;
    int64_t expect_by; /* its next word */
};

static void tick(struct timer *timer);

/* A service's large message must not hold up a roll call. */
static enum lane lane_for(const struct sweep *sweep, size_t size) {
    return sweep->request.kind >= SWEEP_SERVICE && size > CONTROL_MOST ? LANE_DATA : LANE_CONTROL;
}

static int64_t now_of(const struct sweep *sweep) { return sweep->context->loop.now; }

static void add_absent(struct sweep *sweep, enum absence absence, const struct rankset *ranks) {
    tally_add_all(&sweep->tally, (unsigned char[]){KEY_ABSENT, (unsigned char)absence}, 2, ranks);
    rankset_remove_all(&sweep->pending, ranks);
}

void sweep_add_host(convene_context *context, struct tally *tally, int rank) {
    char key[1 + LINK_HOST_MAX] = {KEY_HOST};
    if (HASH_COUNT(tally->entries) < HOSTS_MOST && wireup_host(&context->wireup, rank, key + 1))
        tally_add(tally, key, 1 + strlen(key + 1), rank);
}

static void mark_absent(struct sweep *sweep, enum absence absence, int rank) {
    struct range one = {rank, rank};
    add_absent(sweep, absence, &(struct rankset){.ranges = &one, .length = 1});
    if (absence != ABSENT_UNASKED) sweep_add_host(sweep->context, &sweep->tally, rank);
}

static enum absence absence_of_gone(const struct sweep *sweep, int rank) {
    convene_fate fate = wireup_fate(&sweep->context->wireup, rank);
    return fate == CONVENE_LEFT   ? ABSENT_LEFT
           : fate == CONVENE_DEAD ? ABSENT_DEAD
                                  : ABSENT_VANISHED;
}

static enum absence absence_of_silent(const struct sweep *sweep, int rank) {
    const struct link *link = link_find(&sweep->context->wireup.links, rank);
    if (!link) return ABSENT_UNASKED;
    if (link->refusal >= REFUSAL_VERSION && !link_is_open(link))
        return link->refusal < REFUSAL_DUPLICATE ? ABSENT_MISFIT : ABSENT_UNASKED;
    if (link_silence(link) < sweep->request.least_wait) return ABSENT_UNASKED;
    if (link_is_open(link) && link_silence(link) < MARGIN) return ABSENT_SILENT; /* only slow */
    if (!link_is_open(link) && !link->paths[ROUTE_BASE].address &&
        sweep->context->settings.source != WIREUP_BY_RANK)
        return !sweep->was_cut_off && wireup_would_know(&sweep->context->wireup) ? ABSENT_UNLISTED
                                                                                 : ABSENT_UNASKED;
    switch (link_condition(link)) {
    case CONVENE_PEER_REFUSED: return ABSENT_REFUSED;
    case CONVENE_PEER_SILENT: return ABSENT_SILENT;
    case CONVENE_PEER_NO_ANSWER: return ABSENT_NO_ANSWER;
    default: return ABSENT_CANNOT_TELL;
    }
}

void sweep_absent(const struct tally *tally, enum absence absence, struct rankset *ranks) {
    struct rankset absent = {.pool = ranks->pool};
    rankset_add_all(&absent,
                    tally_get(tally, (unsigned char[]){KEY_ABSENT, (unsigned char)absence}, 2));
    rankset_remove_all(&absent, tally_get(tally, (unsigned char[]){KEY_ANSWERED}, 1));
    rankset_add_all(ranks, &absent);
    rankset_clear(&absent);
}

static bool send_ask(struct sweep *sweep, struct link *link, const struct rankset *rest) {
    const struct sweep_request *request = &sweep->request;
    unsigned char head[ASK_SIZE] = {MESSAGE_ASK, request->kind};
    store32(head + ASK_ORIGIN, (uint32_t)sweep->origin);
    store64(head + ASK_ID, sweep->id);
    store64(head + ASK_BUDGET, (uint64_t)MAX(sweep->until - now_of(sweep) - MARGIN, 0));
    store64(head + ASK_LEAST_WAIT, (uint64_t)request->least_wait);
    store64(head + ASK_PAYLOAD, request->payload.size);
    store32(head + ASK_LIFE, wireup_life(&sweep->context->wireup, link->rank));
    struct writer targets = {.pool = rest->pool};
    write_rankset(&targets, rest);
    convene_slice body[] = {request->payload, targets.bytes};
    struct message *message =
        targets.failed ? NULL
                       : message_new(rest->pool, head, sizeof head, body, LENGTH_OF(body), NULL);
    slice_drop(&targets.bytes);
    if (message) link_post(link, lane_for(sweep, request->payload.size), message);
    return message;
}

/* Moves the first `count` ranks of `from` to `to`. */
static void take_first(struct rankset *from, int count, struct rankset *to) {
    int last = rankset_nth(from, count - 1);
    for (int i = 0; i < from->length && from->ranges[i].first <= last; i++)
        rankset_add_range(to, from->ranges[i].first, MIN(from->ranges[i].last, last));
    rankset_remove_range(from, 0, last);
}

static void branch_out(struct sweep *sweep, struct rankset *ranks, int count) {
    convene_context *context = sweep->context;
    struct branch *branch = pool_alloc(context_pool(context), sizeof *branch);
    sweep->tally.failed |= !branch;
    if (!branch) return;
    *branch = (struct branch){.head = rankset_next(ranks, -1), .rest.pool = ranks->pool};
    take_first(ranks, count, &branch->rest);
    rankset_remove(&branch->rest, branch->head);
    LL_PREPEND(sweep->branches, branch);
    sweep->branch_count++;
    struct link *link = wireup_link(&context->wireup, branch->head);
    sweep->tally.failed |= !link || !send_ask(sweep, link, &branch->rest);
    if (link && link->is_ended)
        mark_absent(sweep, absence_of_gone(sweep, branch->head), branch->head);
    bool is_suspect =
        !link || link->is_ended || link->is_blamed || link_silence(link) >= sweep_patience(context);
    /* To route around one that is still receiving would only send the payload more often. */
    int64_t transit =
        MIN((int64_t)sweep->request.payload.size * BYTE_TIME, sweep->request.budget / 4);
    if (lane_for(sweep, sweep->request.payload.size) == LANE_CONTROL) transit = 0;
    branch->expect_by = now_of(sweep) + (is_suspect ? 0 : sweep_patience(context) + transit);
    if (is_suspect) loop_within(&context->loop, &sweep->timer, 0);
}

/* Asks for those of `ranks` that are pending, and empties it. */
static void fan_out(struct sweep *sweep, struct rankset *ranks) {
    rankset_keep_only(ranks, &sweep->pending);
    struct span whole = {0, rankset_count(ranks)};
    for (int i = 0; span_part(whole, i).count > 0 && !ranks->failed; i++)
        branch_out(sweep, ranks, span_part(whole, i).count);
    sweep->tally.failed |= ranks->failed;
    rankset_clear(ranks);
}

static void report(struct sweep *sweep, int64_t next_within) {
    struct writer body = {.pool = context_pool(sweep->context)};
    write_u64(&body, sweep->askers_id);
    write_u64(&body, (uint64_t)next_within);
    write_tally(&body, &sweep->tally);
    tally_clear(&sweep->tally);
    link_send(link_find(&sweep->context->wireup.links, sweep->asker),
              lane_for(sweep, body.bytes.size), MESSAGE_ANSWER, &body);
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
    for (struct branch *branch; (branch = sweep->branches); pool_free(branch)) {
        sweep->branches = branch->next;
        rankset_clear(&branch->rest);
    }
}

static void conclude(struct sweep *sweep) {
    int self = sweep->context->settings.rank;
    if (rankset_has(&sweep->pending, self)) mark_absent(sweep, ABSENT_SILENT, self);
    for (struct branch *branch = sweep->branches; branch; branch = branch->next)
        if (rankset_has(&sweep->pending, branch->head))
            mark_absent(sweep, absence_of_silent(sweep, branch->head), branch->head);
    tally_add_all(&sweep->tally, (unsigned char[]){KEY_ABSENT, ABSENT_UNASKED}, 2, &sweep->pending);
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

static void tend(struct sweep *sweep, struct branch *branch) {
    struct wireup *wireup = &sweep->context->wireup;
    struct link *link = link_find(&wireup->links, branch->head);
    if (link && rankset_has(&sweep->pending, branch->head)) link_probe(link);
    if (now_of(sweep) >= branch->expect_by && sweep->branch_count < BRANCHES_MOST &&
        !wireup_is_cut_off(wireup))
        fan_out(sweep, &branch->rest);
}

/* The longer it has run, the less often; but the last probe must be a recent one. */
static int64_t tick_interval(const struct sweep *sweep) {
    int64_t left = sweep->until - now_of(sweep);
    int64_t interval = MIN((now_of(sweep) - sweep->started_at) / 4, left / 2);
    return MIN(MAX(interval, sweep_patience(sweep->context) / 2), left);
}

static void tick(struct timer *timer) {
    struct sweep *sweep = CONTAINER_OF(timer, struct sweep, timer);
    convene_context *context = sweep->context;
    /* While this member was away, the others could not finish their handshakes with it. */
    int64_t away = MIN(now_of(sweep) - timer->due, context->settings.grace);
    if (away > sweep_patience(context)) sweep->until = MAX(sweep->until, now_of(sweep) + away);
    if (rankset_is_empty(&sweep->pending) || now_of(sweep) >= sweep->until) {
        conclude(sweep);
        return;
    }
    sweep->was_cut_off |= wireup_is_cut_off(&context->wireup);
    int64_t interval = tick_interval(sweep);
    loop_after(&context->loop, timer, interval);
    for (struct branch *branch = sweep->branches; branch; branch = branch->next)
        tend(sweep, branch);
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

static void skip_the_gone(struct sweep *sweep) {
    const struct wireup *wireup = &sweep->context->wireup;
    const struct rankset *sets[] = {&wireup->roster.left, &wireup->roster.dead,
                                    &wireup->roster.gone};
    const enum absence absences[] = {ABSENT_LEFT, ABSENT_DEAD, ABSENT_VANISHED};
    for (size_t i = 0; i < LENGTH_OF(sets); i++) {
        struct rankset gone = {.pool = sweep->pending.pool};
        rankset_add_all(&gone, sets[i]);
        rankset_keep_only(&gone, &sweep->pending);
        add_absent(sweep, absences[i], &gone);
        rankset_clear(&gone);
    }
}

/* The caller holds it. */
static void set_out(struct sweep *sweep) {
    int self = sweep->context->settings.rank;
    struct rankset others = {.pool = sweep->pending.pool};
    skip_the_gone(sweep);
    rankset_add_all(&others, &sweep->pending);
    rankset_remove(&others, self);
    fan_out(sweep, &others);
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
        for (struct branch *branch = sweep->branches; branch; branch = branch->next)
            if (branch->head == link->rank)
                branch->expect_by = now_of(sweep) + next_within + sweep_patience(context);
        conclude_if_complete(sweep);
    }
    tally_clear(&answers);
    return status;
}

void sweeps_on_ended(convene_context *context, const struct link *link) {
    for (struct sweep *sweep = context->sweeps; sweep; sweep = sweep->hh.next) {
        for (struct branch *branch = sweep->branches; branch; branch = branch->next) {
            if (branch->head != link->rank || !branch->expect_by) continue;
            if (rankset_has(&sweep->pending, link->rank))
                mark_absent(sweep, absence_of_gone(sweep, link->rank), link->rank);
            branch->expect_by = now_of(sweep);
            loop_within(&context->loop, &sweep->timer, 0);
        }
    }
}

bool sweeps_are_forwarding(const convene_context *context) {
    for (const struct sweep *sweep = context->sweeps; sweep; sweep = sweep->hh.next) {
        for (const struct branch *branch = sweep->branches; branch; branch = branch->next)
            if (rankset_overlaps(&branch->rest, &sweep->pending)) return true;
    }
    return false;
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
