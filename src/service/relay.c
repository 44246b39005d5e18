/* Sends submissions up to rank 0. It batches them, and chooses the next member on the way. */
#include "service/relay.h"

/* The collectors on a path share one window. Each but the last takes this fraction of what is left,
 * since holding saves the most where the most submissions meet. */
enum { LOWER_SHARE = 8 };

static int64_t now_of(const struct relay *relay) { return relay->context->loop.now; }
static int root_of(const struct relay *relay) { return relay->root; }

void relay_place(struct relay *relay) {
    const convene_group *group = relay->home->group;
    struct lineage lineage = span_lineage(group->rank, group->size);
    relay->root = group_to_world(group, 0);
    relay->is_top = lineage.depth <= 1;
    relay->is_holding = lineage.depth > 0 && lineage.own.count > 1;
    relay->is_placed = true;
    relay->leave_by = INT64_MAX;
}

static int collector_at(const void *arg, int position) {
    const struct relay *relay = arg;
    int rank = group_to_world(relay->home->group, position);
    return now_of(relay) < relay->shunned_until && rankset_has(&relay->shunned, rank) ? -1 : rank;
}

/* A slow rank 0 is waited for, so its children do not turn to each other. */
static int choose(struct relay *relay) {
    const convene_group *group = relay->home->group;
    struct upstream tree = {.position = group->rank,
                            .count = group->size,
                            .rank_at = collector_at,
                            .arg = relay,
                            .patience = relay->context->loop.timing.patience};
    struct link *link = relay->is_top ? NULL : overlay_upstream(&relay->context->overlay, &tree);
    return link ? link->rank : root_of(relay);
}

static bool is_full(const struct relay *relay, size_t count, size_t size) {
    return count >= (size_t)relay->context->settings.batch_count ||
           size >= relay->context->settings.batch_size;
}

void relay_expect_flush(struct relay *relay, int64_t slack) {
    /* A host sleeps for whole milliseconds, and shares rounded up would fill the window. */
    int64_t share = slack / LOWER_SHARE / MILLISECOND * MILLISECOND;
    int64_t hold = !relay->is_holding ? 0 : relay->is_top ? slack : share;
    if (is_full(relay, relay->queued_count, relay->queued_size + relay->backlog_size)) hold = 0;
    relay->leave_by = MIN(relay->leave_by, now_of(relay) + slack);
    loop_within(&relay->context->loop, &relay->flush, hold);
}

int relay_take(struct relay *relay, const struct record *record, int from, int64_t slack) {
    struct pool *pool = context_pool(relay->context);
    struct relayed *item;
    HASH_FIND(hh, relay->items, &record->ticket, sizeof record->ticket, item);
    if (item) {
        item->was_bounced = false; /* this asker has yet to be told */
        return relayed_add_asker(item, from);
    }
    item = relayed_new(relay, &record->ticket);
    if (!item) return CONVENE_ENOMEM;
    if (relayed_add_asker(item, from) == CONVENE_OK &&
        slice_keep(pool, &record->whole, &item->record) == CONVENE_OK)
        HASH_ADD(hh, relay->items, ticket, sizeof item->ticket, item);
    if (TABLE_ADD_FAILED(item)) {
        slice_drop(&item->record);
        relayed_free(item);
        return CONVENE_ENOMEM;
    }
    item->watch_until = now_of(relay) + load_duration(item->record.data + RECORD_PATIENCE);
    relayed_move(item, RELAYED_QUEUED);
    relay_expect_flush(relay, MIN(slack, relay->context->settings.batch_window));
    return CONVENE_OK;
}

static uint32_t root_restarts_of(const struct relayed *item) {
    return load32(item->record.data + RECORD_ROOT_RESTARTS);
}

/* Answers the items that were meant for a rank 0 that has ended. Returns false while some are for a
 * successor of which this member has yet to hear. */
static bool sort_out_restarts(struct relay *relay) {
    if (root_of(relay) == relay->context->settings.rank) return true;
    uint32_t known = membership_restarts(&relay->context->membership, root_of(relay));
    convene_fate current = membership_fate(&relay->context->membership, root_of(relay), known);
    bool is_behind = false;
    for (struct relayed *item = relay->lists[RELAYED_QUEUED], *next; item; item = next) {
        next = item->next;
        is_behind |= root_restarts_of(item) > known;
        if (root_restarts_of(item) < known)
            relayed_answer(item, OUTCOME_DEAD);
        else if (root_restarts_of(item) == known && current != CONVENE_PRESENT)
            relayed_answer(item, current == CONVENE_DEAD   ? OUTCOME_DEAD
                                 : current == CONVENE_LEFT ? OUTCOME_LEFT
                                                           : OUTCOME_VANISHED);
    }
    return !is_behind;
}

static void mark_sent(struct relayed *item, int to) {
    item->to = to;
    item->was_sent = true;
    relayed_move(item, RELAYED_SENT);
}

static int serve_own(struct relay *relay, struct relayed *item) {
    struct record record;
    read_record(item->record, relay->context->settings.size, &record);
    int status = server_take(relay, &record, root_of(relay));
    if (status == CONVENE_OK) mark_sent(item, root_of(relay));
    return status;
}

static int send_batch(struct relay *relay, int to) {
    struct writer list = {.pool = context_pool(relay->context)};
    const struct relayed *end = relay->lists[RELAYED_QUEUED];
    for (size_t count = 0; end && (count == 0 || !is_full(relay, count, list.bytes.size));
         end = end->next, count++)
        wire_list_add(&list, wire_encoded, &end->record);
    uint8_t type = to == root_of(relay) ? MESSAGE_LAST_BATCH : MESSAGE_BATCH;
    struct batch batch = {relay->leave_by - now_of(relay), list.bytes};
    int status = list.failed ? CONVENE_ENOMEM
                             : service_send(relay->context, to, type, &relay->home->group->id,
                                            wire_batch, &batch);
    slice_drop(&list.bytes);
    while (status == CONVENE_OK && relay->lists[RELAYED_QUEUED] != end)
        mark_sent(relay->lists[RELAYED_QUEUED], to);
    return status;
}

static void watch_soon(struct relay *relay) {
    if (relay->lists[RELAYED_SENT] && root_of(relay) != relay->context->settings.rank)
        loop_within(&relay->context->loop, &relay->watch,
                    relay->context->loop.timing.patience / 2 + 1);
}

static void flush(struct timer *timer) {
    struct relay *relay = CONTAINER_OF(timer, struct relay, flush);
    convene_context *context = relay->context;
    bool can_send = knows_restarts(context);
    if (can_send) submissions_admit(relay);
    can_send = can_send && sort_out_restarts(relay);
    int to = choose(relay);
    while (can_send && relay->lists[RELAYED_QUEUED])
        can_send = (root_of(relay) == context->settings.rank
                        ? serve_own(relay, relay->lists[RELAYED_QUEUED])
                        : send_batch(relay, to)) == CONVENE_OK;
    timer_stop(timer);
    if (can_send)
        relay->leave_by = INT64_MAX;
    else
        loop_after(&context->loop, timer, RETRY_FIRST);
    watch_soon(relay);
}

/* Queues again, ahead of the newer ones, what was sent to that member. */
static void take_back(struct relay *relay, int rank) {
    struct relayed *newer = relay->lists[RELAYED_QUEUED];
    relay->lists[RELAYED_QUEUED] = NULL;
    for (struct relayed *item = relay->lists[RELAYED_SENT], *next; item; item = next) {
        next = item->next;
        if (item->to == rank) relayed_move(item, RELAYED_QUEUED);
    }
    bool has_any = relay->lists[RELAYED_QUEUED];
    DL_CONCAT(relay->lists[RELAYED_QUEUED], newer);
    if (has_any) relay_expect_flush(relay, 0);
}

int relay_send_bounce(convene_context *context, int rank, const struct group_id *id) {
    return service_send(context, rank, MESSAGE_BOUNCE, id, wire_encoded, &(convene_slice){0});
}

void relay_bounce(struct relay *relay) {
    struct rankset askers = {.pool = context_pool(relay->context)};
    for (struct relayed *item = relay->items; item; item = item->hh.next) {
        if (!item->was_bounced) rankset_add_all(&askers, &item->askers);
        item->was_bounced = true;
    }
    RANKSET_EACH (rank, &askers)
        if (rank != relay->context->settings.rank)
            relay_send_bounce(relay->context, rank, &relay->home->group->id);
    rankset_clear(&askers);
}

/* A slow rank 0 is waited for. But if this member cannot reach it, another member may. */
static bool is_cut_off(const struct relay *relay) {
    const struct link *link = link_find(&relay->context->links, root_of(relay));
    return link && link_silence(link) >= 2 * relay->context->loop.timing.patience &&
           link_condition(link) != CONVENE_PEER_SILENT;
}

static void watch(struct timer *timer) {
    struct relay *relay = CONTAINER_OF(timer, struct relay, watch);
    struct rankset used = {.pool = context_pool(relay->context)};
    bool is_wanted = submissions_are_pending(relay);
    for (const struct relayed *item = relay->lists[RELAYED_SENT]; item; item = item->next) {
        rankset_add(&used, item->to);
        is_wanted |= now_of(relay) < item->watch_until;
    }
    for (int rank = -1; is_wanted && (rank = rankset_next(&used, rank)) >= 0;) {
        struct link *link = link_find(&relay->context->links, rank);
        link_probe(link);
        if (rank != root_of(relay) && link_silence(link) >= relay->context->loop.timing.patience)
            take_back(relay, rank);
        if (rank == root_of(relay) && is_cut_off(relay)) relay_bounce(relay);
    }
    rankset_clear(&used);
    if (is_wanted) watch_soon(relay);
}

static void answer(struct timer *timer) {
    relay_send_answers(CONTAINER_OF(timer, struct relay, answer));
}

void relay_init_timers(struct relay *relay) {
    relay->flush.fire = flush;
    relay->answer.fire = answer;
    relay->watch.fire = watch;
}

void relay_on_bounce(struct relay *relay, int from) {
    if (!relay->is_placed) return;
    if (from == root_of(relay)) {
        for (struct relayed *item = relay->lists[RELAYED_SENT], *next; item; item = next) {
            next = item->next;
            if (item->to == from) relayed_answer(item, OUTCOME_NO_GROUP);
        }
        return;
    }
    if (now_of(relay) >= relay->shunned_until) rankset_clear(&relay->shunned);
    rankset_add(&relay->shunned, from);
    relay->shunned_until = now_of(relay) + relay->context->loop.timing.grace;
    take_back(relay, from);
}

/* When rank 0 goes, only the last member on the way gives an item up, and only once the link has
 * ended. Otherwise the news of the death could overtake an answer. */
void relay_on_ended(struct relay *relay, int rank) {
    if (relay->is_placed) take_back(relay, rank);
}

bool relay_drain(struct relay *relay) {
    if (relay->lists[RELAYED_QUEUED] || relay->backlog || relay->parked) flush(&relay->flush);
    relay_send_answers(relay);
    return relay->items || relay->lists[RELAYED_OWED];
}
