/* Runs one member's part in a multicast, from the request to its last answer. */
#include "overlay/multicast.h"

#include <assert.h>

static int64_t now_of(const struct multicast *multicast) { return multicast->overlay->loop->now; }
static int self_of(const struct multicast *multicast) {
    return multicast->overlay->links->options.rank;
}

void multicast_unref(struct multicast *multicast) {
    if (--multicast->references > 0) return;
    tally_clear(&multicast->tally);
    rankset_clear(&multicast->pending);
    slice_drop(&multicast->request.payload);
    pool_free(multicast);
}

static void retire(struct multicast *multicast) {
    multicast->is_over = true;
    timer_stop(&multicast->timer);
    timer_stop(&multicast->flush);
    HASH_DEL(multicast->overlay->multicasts, multicast);
    if (multicast->by_asker.tbl) HASH_DELETE(by_asker, multicast->overlay->revocable, multicast);
    bulk_detach(multicast);
    subtrees_free(multicast);
}

/* Passes up what has come, and returns false without memory. */
static bool post_answer(struct multicast *multicast, int64_t next_within) {
    struct link *link = link_find(multicast->overlay->links, multicast->asker);
    const unsigned char head[8] = {MESSAGE_ANSWER};
    struct writer body = {.pool = multicast->tally.pool};
    if (multicast->condense) multicast->condense(&multicast->tally);
    wire_encode(&body, wire_answer,
                &(struct answer){multicast->askers_id, next_within, &multicast->tally});
    struct message *message =
        body.failed ? NULL : message_new(body.pool, head, sizeof head, &body.bytes, 1, NULL);
    bool is_service = multicast->request.kind >= MULTICAST_CALL;
    if (message && is_service && multicast->tally.entries && multicast->request.wait > 0)
        message->needed_until = multicast->started_at + multicast->request.wait;
    if (message)
        link_post(link, is_service && message->size > 16 * KIB ? LANE_DATA : LANE_CONTROL, message);
    slice_drop(&body.bytes);
    tally_clear(&multicast->tally);
    return message;
}

/* A member whose answer is lost for lack of memory would be blamed. So in a call it reports itself
 * absent, and is asked again. In a diagnosis it fails rather than stay silent. */
static void send_answer(struct multicast *multicast, int64_t next_within) {
    if (post_answer(multicast, next_within)) return;
    membership_check_memory(multicast->overlay->membership,
                            multicast->request.kind <= MULTICAST_ACCEPT);
    if (multicast->request.kind != MULTICAST_CALL) return;
    tally_add(&multicast->tally, (unsigned char[]){KEY_ABSENT, ABSENT_CANNOT_TELL}, 2,
              self_of(multicast));
    post_answer(multicast, next_within);
}

static void conclude(struct multicast *multicast) {
    assert(rankset_is_empty(&multicast->pending) || multicast->tally.failed);
    retire(multicast);
    if (multicast->asker >= 0) send_answer(multicast, 0);
    if (multicast->done) multicast->done(multicast->arg, multicast);
    multicast_unref(multicast);
}

static bool is_complete(struct multicast *multicast) {
    multicast->tally.failed |= multicast->pending.failed;
    return rankset_is_empty(&multicast->pending) || multicast->tally.failed;
}

static void flush(struct timer *timer) {
    struct multicast *multicast = CONTAINER_OF(timer, struct multicast, flush);
    if (!multicast->tally.entries || is_complete(multicast)) return;
    if (multicast->asker >= 0)
        send_answer(multicast, MAX(multicast->timer.due - now_of(multicast), 1));
    else if (multicast->done)
        multicast->done(multicast->arg, multicast);
}

static void flush_soon(struct multicast *multicast) {
    const struct multicast_request *request = &multicast->request;
    if (multicast->tally.entries &&
        (multicast->asker < 0 ? request->is_revocable : request->is_eager))
        loop_within(multicast->overlay->loop, &multicast->flush, 0);
}

static void conclude_if_complete(struct multicast *multicast) {
    if (!is_complete(multicast))
        flush_soon(multicast);
    else if (multicast->done)
        loop_within(multicast->overlay->loop, &multicast->timer, 0);
    else
        conclude(multicast);
}

/* The longer a multicast has run, the less often it checks. But the last probes must be recent. */
static int64_t tick_interval(const struct multicast *multicast) {
    int64_t age = now_of(multicast) - multicast->started_at;
    int64_t interval = MIN(age / 4, (multicast->request.wait - age) / 2);
    return MAX(interval, multicast->patience / 2);
}

static void tick(struct timer *timer) {
    struct multicast *multicast = CONTAINER_OF(timer, struct multicast, timer);
    struct loop *loop = multicast->overlay->loop;
    int self = self_of(multicast);
    int64_t due = subtrees_tend(multicast);
    bulk_tend(multicast);
    if (rankset_has(&multicast->pending, self) &&
        loop->now - multicast->started_at >= MAX(multicast->request.wait, multicast->grace))
        absence_mark(multicast, ABSENT_SILENT, RANKSET_OF(self));
    if (is_complete(multicast)) {
        conclude(multicast);
        return;
    }
    int64_t interval = tick_interval(multicast);
    timer_set(&loop->timers, timer, MIN(loop->now + interval, due));
    if (multicast->asker >= 0 && multicast->subtrees) send_answer(multicast, interval);
    flush_soon(multicast);
}

void multicast_withdraw(struct multicast *multicast) {
    if (multicast->is_over) return;
    struct overlay *overlay = multicast->overlay;
    for (const struct subtree *subtree = multicast->subtrees; subtree; subtree = subtree->next)
        if (subtree->is_sent && !subtree->is_finished)
            post_numbers(link_find(overlay->links, subtree->head), MESSAGE_WITHDRAW, multicast->id,
                         0, 0, NULL);
    multicast->is_withdrawn = true;
    retire(multicast);
    if (rankset_has(&multicast->pending, self_of(multicast)))
        overlay->owner->on_multicast(overlay->arg, multicast);
    multicast_unref(multicast);
}

static struct multicast *multicast_new(struct overlay *overlay,
                                       const struct multicast_request *request, int origin,
                                       const struct rankset *targets) {
    struct pool *pool = overlay->loop->pool;
    struct multicast *multicast = pool_alloc(pool, sizeof *multicast);
    if (!multicast) return NULL;
    const struct timing *timing = &overlay->loop->timing;
    int64_t most = request->kind == MULTICAST_INSPECT ? INSPECT_GRACE : CONVENE_NEVER;
    *multicast = (struct multicast){.overlay = overlay,
                                    .grace = MIN(timing->grace, most),
                                    .patience = MIN(timing->patience, most / 5),
                                    .request = *request,
                                    .origin = origin,
                                    .tally.pool = pool,
                                    .references = 1,
                                    .pending.pool = pool,
                                    .asker = -1,
                                    .id = overlay->links->incarnation + ++overlay->multicast_count,
                                    .started_at = overlay->loop->now,
                                    .timer.fire = tick,
                                    .flush.fire = flush};
    rankset_add_all(&multicast->pending, targets);
    if (!multicast->pending.failed)
        HASH_ADD(hh, overlay->multicasts, id, sizeof multicast->id, multicast);
    if (TABLE_ADD_FAILED(multicast)) {
        rankset_clear(&multicast->pending);
        pool_free(multicast);
        return NULL;
    }
    buffer_hold(request->payload.buffer);
    if (request->bulk.size && !bulk_attach(multicast)) {
        retire(multicast);
        multicast_unref(multicast);
        return NULL;
    }
    loop_after(overlay->loop, &multicast->timer, tick_interval(multicast));
    return multicast;
}

/* The caller holds a reference to the multicast. */
static void set_out(struct multicast *multicast) {
    struct overlay *overlay = multicast->overlay;
    struct rankset others = {.pool = multicast->pending.pool};
    rankset_add_all(&others, &multicast->pending);
    rankset_remove(&others, self_of(multicast));
    subtrees_fan_out(multicast, &others);
    if (rankset_has(&multicast->pending, self_of(multicast)))
        overlay->owner->on_multicast(overlay->arg, multicast);
    else
        conclude_if_complete(multicast);
}

struct multicast *multicast_reduce(struct overlay *overlay, const struct multicast_request *request,
                                   const struct rankset *targets,
                                   void (*done)(void *arg, struct multicast *multicast),
                                   void *arg) {
    struct multicast *multicast =
        multicast_new(overlay, request, overlay->links->options.rank, targets);
    if (!multicast) return NULL;
    multicast->done = done;
    multicast->arg = arg;
    multicast_hold(multicast);
    set_out(multicast);
    return multicast;
}

struct multicast *multicast_message(struct overlay *overlay, uint8_t kind, wire_layout *layout,
                                    const void *message, const struct rankset *targets,
                                    void (*done)(void *arg, struct multicast *multicast),
                                    void *arg) {
    struct writer payload = {.pool = overlay->loop->pool};
    wire_encode(&payload, layout, message);
    struct multicast_request request = {.kind = kind, .payload = payload.bytes};
    struct multicast *multicast =
        payload.failed ? NULL : multicast_reduce(overlay, &request, targets, done, arg);
    slice_drop(&payload.bytes);
    return multicast;
}

void multicast_release(struct multicast *multicast) {
    if (!multicast) return;
    multicast->done = NULL;
    multicast_unref(multicast);
}

void multicast_answer(struct multicast *multicast) {
    if (multicast->is_over) return;
    int self = self_of(multicast);
    if (!multicast->overlay->membership->is_complete || multicast->request.kind == MULTICAST_QUERY)
        absence_add_knowledge(multicast->overlay, &multicast->tally);
    tally_say(&multicast->tally, KEY_ANSWERED, RANKSET_OF(self));
    rankset_remove(&multicast->pending, self);
    conclude_if_complete(multicast);
}

int multicast_on_request(struct overlay *overlay, struct link *link,
                         const struct arrival *arrival) {
    int members = overlay->links->options.members;
    struct multicast_head head;
    if (!arrival->body) return CONVENE_ENOMEM;
    if (!load_multicast_head(arrival->head, arrival->head_size, members, &head) ||
        head.payload_size > arrival->size)
        return CONVENE_EPROTOCOL;
    int64_t age = head.is_revocable ? revoke_age(link, &head) : 0;
    if (age < 0)
        return post_numbers(link, MESSAGE_OUTDATED, head.id, loop_stamp(overlay->loop), 0, NULL);
    size_t size = head.payload_size;
    struct multicast_request request = {.kind = head.kind,
                                        .wait = MAX(head.wait - age, 0),
                                        .payload = slice_part(*arrival->body, 0, size),
                                        .is_revocable = head.is_revocable,
                                        .is_eager = head.is_eager,
                                        .fanout = MIN(head.fanout, SPAN_FANOUT),
                                        .bulk_id = head.bulk_id,
                                        .bulk.size = head.bulk_size};
    struct pool *pool = overlay->loop->pool;
    struct rankset targets = {.pool = pool};
    int status =
        wire_decode(targets.pool, members, slice_part(*arrival->body, size, arrival->size - size),
                    wire_targets, &targets);
    struct multicast *multicast =
        status == CONVENE_OK ? multicast_new(overlay, &request, head.origin, &targets) : NULL;
    rankset_clear(&targets);
    if (!multicast) return status == CONVENE_OK ? CONVENE_ENOMEM : status;
    multicast->asker = link->rank;
    multicast->askers_id = head.id;
    multicast->restarts = head.restarts;
    if (head.is_revocable)
        HASH_ADD(by_asker, overlay->revocable, askers_id, sizeof head.id, multicast);
    if (head.is_revocable && !multicast->by_asker.tbl) {
        retire(multicast);
        multicast_unref(multicast);
        return CONVENE_ENOMEM;
    }
    multicast_hold(multicast);
    set_out(multicast);
    multicast_unref(multicast);
    return CONVENE_OK;
}

int multicast_on_answer(struct overlay *overlay, struct link *link, const struct arrival *arrival) {
    struct tally answers = {.pool = overlay->loop->pool};
    struct answer answer = {.tally = &answers};
    struct multicast *multicast = NULL;
    int status = link_decode(link, arrival, wire_answer, &answer);
    if (status == CONVENE_OK)
        HASH_FIND(hh, overlay->multicasts, &answer.id, sizeof answer.id, multicast);
    if (multicast) {
        tally_merge(&multicast->tally, &answers);
        TALLY_EACH (entry, &answers)
            if (entry->key[0] <= KEY_ABSENT) rankset_remove_all(&multicast->pending, &entry->ranks);
        subtrees_on_answer(multicast, link->rank, answer.next_within);
        conclude_if_complete(multicast);
    }
    tally_clear(&answers);
    return status;
}

#define MULTICASTS_EACH(multicast, overlay)                                \
    for (struct multicast *multicast = (overlay)->multicasts; (multicast); \
         (multicast) = (multicast)->hh.next)

void multicasts_review(struct overlay *overlay) {
    MULTICASTS_EACH (multicast, overlay) loop_within(overlay->loop, &multicast->timer, 0);
}

bool multicasts_include_own(const struct overlay *overlay, uint8_t kind) {
    MULTICASTS_EACH (multicast, overlay)
        if (multicast->asker < 0 && multicast->request.kind == kind) return true;
    return false;
}

bool multicasts_are_forwarding(const struct overlay *overlay, uint8_t kind) {
    MULTICASTS_EACH (multicast, overlay)
        if (multicast->asker >= 0 && multicast->request.kind == kind &&
            !rankset_includes(RANKSET_OF(self_of(multicast)), &multicast->pending))
            return true;
    return false;
}

void multicasts_hand_up(struct overlay *overlay) {
    MULTICASTS_EACH (multicast, overlay)
        if (multicast->asker >= 0 && multicast->tally.entries) send_answer(multicast, 0);
}

void multicasts_close(struct overlay *overlay) {
    while (overlay->multicasts) {
        struct multicast *multicast = overlay->multicasts;
        retire(multicast);
        multicast_unref(multicast);
    }
}
