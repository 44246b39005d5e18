/* Keeps relayed submissions, takes the messages that bring them, and sends their answers back
 * down. */
#include "service/relay.h"

static void relay_free(struct group_services *home);

struct relay *relay_of(struct group_services *home) {
    if (!home) return NULL;
    if (!home->relay &&
        (home->relay = pool_zalloc(context_pool(home->context), sizeof *home->relay))) {
        home->relay->home = home;
        home->relay->context = home->context;
        home->relay->shunned.pool = context_pool(home->context);
        home->free_part[PART_RELAY] = relay_free;
        relay_init_timers(home->relay);
    }
    if (home->relay && home->group->is_made && !home->relay->is_placed) relay_place(home->relay);
    return home->relay;
}

static void relay_free(struct group_services *home) {
    struct relay *relay = home->relay;
    if (relay->context->state <= CONTEXT_DRAINING) {
        relay_send_answers(relay);
        /* There is no later attempt, and the senders would wait in vain. */
        membership_check_memory(&relay->context->membership, relay->lists[RELAYED_OWED]);
        relay_bounce(relay);
    }
    for (int state = 0; state < RELAYED_KEPT; state++)
        while (relay->lists[state]) relayed_free(relay->lists[state]);
    while (relay->latest) relayed_free(relay->latest);
    timer_stop(&relay->flush);
    timer_stop(&relay->answer);
    timer_stop(&relay->watch);
    rankset_clear(&relay->shunned);
    pool_free(relay->slots);
    pool_free(relay);
}

static struct ticket load_ticket(const unsigned char *at) {
    return (struct ticket){load32(at + RECORD_ORIGIN), load32(at + RECORD_SLOT),
                           load64(at + RECORD_INCARNATION), load64(at + RECORD_SERIAL)};
}

bool read_record(convene_slice bytes, int members, struct record *record) {
    struct request_body body = {.head_size = RECORD_SIZE};
    if (wire_decode(NULL, 0, bytes, wire_request_body, &body) != CONVENE_OK) return false;
    *record = (struct record){load_ticket(body.head), bytes, body.data, body.topic};
    return record->ticket.origin < (uint32_t)members && record->ticket.slot < SLOTS;
}

struct relayed *relayed_new(struct relay *relay, const struct ticket *ticket) {
    struct pool *pool = context_pool(relay->context);
    struct relayed *item = pool_alloc(pool, sizeof *item);
    if (item)
        *item = (struct relayed){
            .ticket = *ticket, .relay = relay, .state = RELAYED_KEPT, .askers.pool = pool};
    return item;
}

void relayed_move(struct relayed *item, enum relayed_state state) {
    struct relay *relay = item->relay;
    if (item->state == RELAYED_QUEUED) {
        relay->queued_count--;
        relay->queued_size -= item->record.size;
    }
    if (item->state != RELAYED_KEPT) DL_DELETE(relay->lists[item->state], item);
    item->state = state;
    if (state != RELAYED_KEPT) DL_APPEND(relay->lists[state], item);
    if (state == RELAYED_QUEUED) {
        relay->queued_count++;
        relay->queued_size += item->record.size;
    }
    if (state == RELAYED_OWED) loop_within(&relay->context->loop, &relay->answer, 0);
    if (!relay->lists[RELAYED_SENT]) timer_stop(&relay->watch);
}

void relayed_free(struct relayed *item) {
    struct relay *relay = item->relay;
    relayed_move(item, RELAYED_KEPT);
    if (item->is_latest) HASH_DEL(relay->latest, item);
    if (item->record.buffer) HASH_DEL(relay->items, item);
    request_abandon(item->request);
    rankset_clear(&item->askers);
    slice_drop(&item->record);
    slice_drop(&item->reply);
    pool_free(item);
}

int relayed_add_asker(struct relayed *item, int rank) {
    rankset_add(&item->askers, rank);
    int status = item->askers.failed ? CONVENE_ENOMEM : CONVENE_OK;
    item->askers.failed = false;
    return status;
}

void relayed_answer(struct relayed *item, enum outcome outcome) {
    item->outcome = outcome;
    relayed_move(item, RELAYED_OWED);
}

static bool is_next_for(const struct relayed *item, int asker) {
    return rankset_next(&item->askers, -1) == asker;
}

/* Rank 0's own submission has two items there, the sender's and the server's. */
static void answer_self(struct relay *relay, const struct relayed *item) {
    struct relayed *own;
    HASH_FIND(hh, relay->items, &item->ticket, sizeof item->ticket, own);
    if (own == item) {
        submission_on_answer(relay, item);
    } else if (own && own->state != RELAYED_OWED) {
        own->code = item->code;
        own->reply = slice_hold(item->reply);
        relayed_answer(own, item->outcome);
    }
}

/* Sends one message, with the answers whose lowest asker is that of the first. */
static int answer_next(struct relay *relay) {
    convene_context *context = relay->context;
    struct relayed *first = relay->lists[RELAYED_OWED];
    int asker = rankset_next(&first->askers, -1);
    const struct relayed *end = first->next;
    if (asker == context->settings.rank) {
        answer_self(relay, first);
        end = first->next;
    } else if (asker >= 0) {
        struct writer body = {.pool = context_pool(context)};
        int count = 0;
        for (end = first; end && count < context->settings.batch_count &&
                          body.bytes.size < context->settings.batch_size;
             end = end->next) {
            if (!is_next_for(end, asker)) continue;
            wire_list_add(
                &body, wire_submission_reply,
                &(struct submission_reply){end->ticket, end->outcome, end->code, end->reply});
            count++;
        }
        int status = body.failed ? CONVENE_ENOMEM
                                 : service_send(context, asker, MESSAGE_REPLIES,
                                                &relay->home->group->id, wire_encoded, &body.bytes);
        slice_drop(&body.bytes);
        if (status != CONVENE_OK) return status;
    }
    for (struct relayed *item = first, *next; item != end; item = next) {
        next = item->next;
        if (!is_next_for(item, asker)) continue;
        if (asker >= 0) rankset_remove(&item->askers, asker);
        if (!rankset_is_empty(&item->askers)) continue;
        rankset_clear(&item->askers);
        if (item->is_latest)
            relayed_move(item, RELAYED_KEPT);
        else
            relayed_free(item);
    }
    return CONVENE_OK;
}

void relay_send_answers(struct relay *relay) {
    while (relay->lists[RELAYED_OWED] && answer_next(relay) == CONVENE_OK) continue;
    timer_stop(&relay->answer);
    if (relay->lists[RELAYED_OWED])
        loop_after(&relay->context->loop, &relay->answer, RETRY_FOR_MEMORY);
}

static int on_answers(struct relay *relay, convene_slice list) {
    for (convene_slice bytes; wire_list_next(&list, &bytes);) {
        struct submission_reply reply;
        struct relayed *item;
        if (wire_decode(NULL, 0, bytes, wire_submission_reply, &reply)) return CONVENE_EPROTOCOL;
        HASH_FIND(hh, relay->items, &reply.ticket, sizeof reply.ticket, item);
        if (!item || item->state == RELAYED_OWED) continue;
        item->code = reply.code;
        item->reply = slice_hold(reply.data);
        relayed_answer(item, reply.outcome);
    }
    return list.size ? CONVENE_EPROTOCOL : CONVENE_OK;
}

/* After CONVENE_ENOMEM the batch comes again, and what was taken of it counts as repeats. */
static int on_batch(struct relay *relay, struct link *link, const struct arrival *arrival) {
    const convene_group *group = relay->home->group;
    bool is_last = arrival->head[0] == MESSAGE_LAST_BATCH;
    struct batch batch;
    int status = link_decode(link, arrival, wire_batch, &batch);
    if (group->is_made && is_last != (group->rank == 0)) return CONVENE_EPROTOCOL;
    for (convene_slice bytes; status == CONVENE_OK && wire_list_next(&batch.records, &bytes);) {
        struct record record;
        if (!read_record(bytes, relay->context->settings.size, &record)) return CONVENE_EPROTOCOL;
        status = is_last ? server_take(relay, &record, link->rank)
                         : relay_take(relay, &record, link->rank, batch.slack);
    }
    return status == CONVENE_OK && batch.records.size ? CONVENE_EPROTOCOL : status;
}

static int on_message(convene_context *context, struct link *link, const struct arrival *arrival) {
    struct group_id id;
    uint8_t type = arrival->head[0];
    int status = service_group(arrival, &id);
    if (status != CONVENE_OK) return status;
    convene_group *group = group_in_any_epoch(context, &id);
    struct group_services *home = group ? group->services : NULL;
    if (type == MESSAGE_REPLIES || type == MESSAGE_BOUNCE) {
        if (!home || !home->relay) return CONVENE_OK;
        if (type == MESSAGE_REPLIES) return on_answers(home->relay, *arrival->body);
        relay_on_bounce(home->relay, link->rank);
        return CONVENE_OK;
    }
    /* Rank 0 keeps submissions for a group that it has yet to make. A collector turns them back,
     * since it would only delay them. */
    home = NULL;
    if (type == MESSAGE_LAST_BATCH || (group && group->is_made && !group->is_freed))
        status = services_expect(context, &id, &home);
    if (status != CONVENE_OK) return status;
    if (!home) return relay_send_bounce(context, link->rank, &id);
    return relay_of(home) ? on_batch(home->relay, link, arrival) : CONVENE_ENOMEM;
}

static void on_ended(convene_context *context, struct link *link) {
    HOMES_EACH (home, context)
        if (home->relay) relay_on_ended(home->relay, link->rank);
}

static void on_change(convene_context *context) {
    HOMES_EACH (home, context) {
        if (!home->relay) continue;
        if (context->settings.rejoin) server_forget_predecessors(home->relay);
        /* If rank 0 is only presumed dead, its link has not ended. */
        if (home->relay->is_placed && membership_is_down(&context->membership, home->relay->root))
            relay_on_ended(home->relay, home->relay->root);
        if (home->relay->backlog || home->relay->parked) relay_expect_flush(home->relay, 0);
    }
}

static bool drain(convene_context *context) {
    bool is_busy = false;
    HOMES_EACH (home, context)
        if (home->relay) is_busy |= relay_drain(home->relay);
    return is_busy;
}

static void on_stop(convene_context *context) {
    HOMES_EACH (home, context)
        if (home->relay && home->relay->is_placed && home->group->rank > 0)
            relay_bounce(home->relay);
}

static int turn_back(convene_context *context, struct link *link, const struct arrival *arrival) {
    struct group_id id;
    int status = service_group(arrival, &id);
    if (status != CONVENE_OK || arrival->head[0] != MESSAGE_BATCH) return status;
    return relay_send_bounce(context, link->rank, &id);
}

const struct service submit_service = {.first_type = MESSAGE_BATCH,
                                       .last_type = MESSAGE_BOUNCE,
                                       .on_message = on_message,
                                       .on_ended = on_ended,
                                       .on_change = on_change,
                                       .drain = drain,
                                       .on_stop = on_stop,
                                       .turn_back = turn_back};
