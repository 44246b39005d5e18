/* The way of parcels up to rank 0: batching them, and choosing whom to give them to. */
#include "service/relay.h"

/* Collectors share one window. Those below the top take this part of what is left of it, as holding
 * saves the most where the most submissions meet. */
enum { LOWER_SHARE = 8 };

static int64_t now_of(const struct relay *relay) { return relay->context->loop.now; }
static int root_of(const struct relay *relay) { return relay->ways[WAY_ROOT]; }

/* The backup is the collector's next sibling: no deeper, so that no parcel goes in circles. */
void relay_place(struct relay *relay) {
    const convene_group *group = relay->home->group;
    struct lineage lineage = span_lineage(group->rank, group->size);
    int ways[WAYS] = {0};
    if (lineage.depth > 1) {
        struct span collector = span_lineage(lineage.ancestors[0], group->size).own;
        struct span above = span_lineage(lineage.ancestors[1], group->size).own;
        int next = collector.first + collector.count;
        ways[WAY_COLLECTOR] = collector.first;
        ways[WAY_BACKUP] = next < above.first + above.count ? next : above.first + 1;
    }
    for (int way = 0; way < WAYS; way++) relay->ways[way] = group_to_world(group, ways[way]);
    relay->is_top = lineage.depth <= 1;
    relay->is_holding = lineage.depth > 0 && lineage.own.count > 1;
    relay->is_placed = true;
    relay->leave_by = INT64_MAX;
}

static void probe(struct relay *relay, enum way way) {
    struct link *link = link_find(&relay->context->wireup.links, relay->ways[way]);
    if (link) link_probe(link);
}

static bool is_usable(const struct relay *relay, enum way way) {
    const struct wireup *wireup = &relay->context->wireup;
    if (way == WAY_ROOT) return true;
    const struct link *link = link_find(&wireup->links, relay->ways[way]);
    return !relay->is_top && now_of(relay) >= relay->shunned_until[way] &&
           !wireup_is_gone(wireup, relay->ways[way]) &&
           (!link || link_silence(link) < sweep_patience(relay->context));
}

/* Those that are passed over are asked for a sign of life, so that it returns to them. */
static enum way choose(struct relay *relay) {
    enum way way = relay->is_top ? WAY_ROOT : WAY_COLLECTOR;
    for (; !is_usable(relay, way); way++) probe(relay, way);
    return way;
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
    struct parcel *parcel;
    HASH_FIND(hh, relay->parcels, &record->ticket, sizeof record->ticket, parcel);
    if (parcel) return parcel_add_asker(parcel, from);
    parcel = parcel_new(relay, &record->ticket);
    if (!parcel) return CONVENE_ENOMEM;
    if (parcel_add_asker(parcel, from) == CONVENE_OK &&
        slice_keep(pool, &record->whole, &parcel->record) == CONVENE_OK)
        HASH_ADD(hh, relay->parcels, ticket, sizeof parcel->ticket, parcel);
    if (TABLE_ADD_FAILED(parcel)) {
        slice_drop(&parcel->record);
        parcel_free(parcel);
        return CONVENE_ENOMEM;
    }
    parcel->watch_until = now_of(relay) + load_duration(parcel->record.data + RECORD_PATIENCE);
    parcel_move(parcel, PARCEL_QUEUED);
    relay_expect_flush(relay, MIN(slack, relay->context->settings.batch_window));
    return CONVENE_OK;
}

static uint32_t root_life_of(const struct parcel *parcel) {
    return load32(parcel->record.data + RECORD_ROOT_LIFE);
}

/* Answers those for a rank 0 that is no more. False while some are for a successor of which this
 * member has yet to hear. */
static bool sort_out_lives(struct relay *relay) {
    if (root_of(relay) == relay->context->settings.rank) return true;
    uint32_t known = wireup_life(&relay->context->wireup, root_of(relay));
    convene_fate current = fate_of_life(relay->context, root_of(relay), known);
    bool is_behind = false;
    for (struct parcel *parcel = relay->lists[PARCEL_QUEUED], *next; parcel; parcel = next) {
        next = parcel->next;
        is_behind |= root_life_of(parcel) > known;
        if (root_life_of(parcel) < known ||
            (root_life_of(parcel) == known && current != CONVENE_PRESENT))
            parcel_answer(parcel, root_life_of(parcel) == known && current == CONVENE_LEFT
                                      ? OUTCOME_LEFT
                                      : OUTCOME_DEAD);
    }
    return !is_behind;
}

static void mark_sent(struct parcel *parcel, enum way way) {
    parcel->way = way;
    parcel->was_sent = true;
    parcel_move(parcel, PARCEL_SENT);
}

static int serve_own(struct relay *relay, struct parcel *parcel) {
    struct reader reader = reader_of(parcel->record.data, parcel->record.size);
    struct record record;
    read_record(&reader, &parcel->record, relay->context->settings.size, &record);
    int status = desk_take(relay, &record, root_of(relay));
    if (status == CONVENE_OK) mark_sent(parcel, WAY_ROOT);
    return status;
}

static int send_batch(struct relay *relay, enum way way) {
    struct writer body = {.pool = context_pool(relay->context)};
    write_u64(&body, (uint64_t)MAX(relay->leave_by - now_of(relay), 0));
    const struct parcel *end = relay->lists[PARCEL_QUEUED];
    for (size_t count = 0; end && (count == 0 || !is_full(relay, count, body.bytes.size));
         end = end->next, count++)
        write_raw(&body, end->record.data, end->record.size);
    int status = service_send(relay->context, relay->ways[way],
                              way == WAY_ROOT ? MESSAGE_LAST_BATCH : MESSAGE_BATCH,
                              &relay->home->group->id, &body);
    while (status == CONVENE_OK && relay->lists[PARCEL_QUEUED] != end)
        mark_sent(relay->lists[PARCEL_QUEUED], way);
    return status;
}

static void watch_soon(struct relay *relay) {
    if (relay->lists[PARCEL_SENT] && root_of(relay) != relay->context->settings.rank)
        loop_within(&relay->context->loop, &relay->watch, sweep_patience(relay->context) / 2 + 1);
}

static void flush(struct timer *timer) {
    struct relay *relay = CONTAINER_OF(timer, struct relay, flush);
    convene_context *context = relay->context;
    bool can_send = knows_lives(context);
    if (can_send) submissions_admit(relay);
    can_send = can_send && sort_out_lives(relay);
    enum way way = choose(relay);
    while (can_send && relay->lists[PARCEL_QUEUED])
        can_send = (root_of(relay) == context->settings.rank
                        ? serve_own(relay, relay->lists[PARCEL_QUEUED])
                        : send_batch(relay, way)) == CONVENE_OK;
    timer_stop(timer);
    if (can_send)
        relay->leave_by = INT64_MAX;
    else
        loop_after(&context->loop, timer, LIVES_RETRY);
    watch_soon(relay);
}

/* Queues again, ahead of the newer ones, what was sent that way. */
static void take_back(struct relay *relay, enum way way) {
    struct parcel *newer = relay->lists[PARCEL_QUEUED];
    relay->lists[PARCEL_QUEUED] = NULL;
    for (struct parcel *parcel = relay->lists[PARCEL_SENT], *next; parcel; parcel = next) {
        next = parcel->next;
        if (parcel->way == way) parcel_move(parcel, PARCEL_QUEUED);
    }
    bool has_any = relay->lists[PARCEL_QUEUED];
    DL_CONCAT(relay->lists[PARCEL_QUEUED], newer);
    if (has_any) relay_expect_flush(relay, 0);
}

void relay_bounce(struct relay *relay) {
    struct rankset askers = {.pool = context_pool(relay->context)};
    for (struct parcel *parcel = relay->parcels; parcel; parcel = parcel->hh.next) {
        if (!parcel->was_bounced) rankset_add_all(&askers, &parcel->askers);
        parcel->was_bounced = true;
    }
    RANKSET_EACH (rank, &askers)
        if (rank != relay->context->settings.rank)
            service_send(relay->context, rank, MESSAGE_BOUNCE, &relay->home->group->id,
                         &(struct writer){0});
    rankset_clear(&askers);
}

/* A slow rank 0 is waited for. One that cannot be reached from here may be from elsewhere. */
static bool is_cut_off(const struct relay *relay) {
    const struct link *link = link_find(&relay->context->wireup.links, root_of(relay));
    return link && link_silence(link) >= 2 * sweep_patience(relay->context) &&
           link_condition(link) != CONVENE_PEER_SILENT;
}

static void watch(struct timer *timer) {
    struct relay *relay = CONTAINER_OF(timer, struct relay, watch);
    bool is_used[WAYS] = {0};
    bool is_wanted = submissions_are_pending(relay);
    for (const struct parcel *parcel = relay->lists[PARCEL_SENT]; parcel; parcel = parcel->next) {
        is_used[parcel->way] = true;
        is_wanted |= now_of(relay) < parcel->watch_until;
    }
    if (!is_wanted) return;
    for (enum way way = 0; way < WAYS; way++) {
        if (!is_used[way]) continue;
        probe(relay, way);
        if (!is_usable(relay, way)) take_back(relay, way);
    }
    if (is_used[WAY_ROOT] && is_cut_off(relay)) relay_bounce(relay);
    watch_soon(relay);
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
        for (struct parcel *parcel = relay->lists[PARCEL_SENT], *next; parcel; parcel = next) {
            next = parcel->next;
            if (parcel->way == WAY_ROOT) parcel_answer(parcel, OUTCOME_NO_GROUP);
        }
        return;
    }
    for (enum way way = 0; way < WAY_ROOT; way++) {
        if (relay->ways[way] != from) continue;
        relay->shunned_until[way] = now_of(relay) + relay->context->settings.grace;
        take_back(relay, way);
    }
}

/* Only the last member on the way gives a parcel up when rank 0 goes, and only now that all that it
 * sent has arrived: elsewhere the news could overtake an answer. */
void relay_on_ended(struct relay *relay, int rank) {
    for (enum way way = 0; relay->is_placed && way < WAYS; way++)
        if (relay->ways[way] == rank) take_back(relay, way);
}

bool relay_drain(struct relay *relay) {
    if (relay->lists[PARCEL_QUEUED] || relay->backlog) flush(&relay->flush);
    relay_send_answers(relay);
    return relay->parcels || relay->lists[PARCEL_OWED];
}
