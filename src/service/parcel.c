/* Parcels, the messages that bring them, and the way of their answers back down. */
#include "service/relay.h"

struct relay *relay_of(struct group_services *home) {
    if (!home) return NULL;
    if (!home->relay &&
        (home->relay = pool_zalloc(context_pool(home->context), sizeof *home->relay))) {
        home->relay->home = home;
        home->relay->context = home->context;
        relay_init_timers(home->relay);
    }
    if (home->relay && home->group->is_made && !home->relay->is_placed) relay_place(home->relay);
    return home->relay;
}

void relay_free(struct relay *relay) {
    if (!relay) return;
    if (relay->context->state <= CONTEXT_DRAINING) {
        relay_send_answers(relay);
        relay_bounce(relay);
    }
    for (int state = 0; state < PARCEL_KEPT; state++)
        while (relay->lists[state]) parcel_free(relay->lists[state]);
    while (relay->latest) parcel_free(relay->latest);
    timer_stop(&relay->flush);
    timer_stop(&relay->answer);
    timer_stop(&relay->watch);
    pool_free(relay->slots);
    pool_free(relay);
}

static struct ticket load_ticket(const unsigned char *at) {
    return (struct ticket){load32(at + RECORD_ORIGIN), load32(at + RECORD_SLOT),
                           load64(at + RECORD_INCARNATION), load64(at + RECORD_SERIAL)};
}

bool read_record(struct reader *reader, const convene_slice *whole, int members,
                 struct record *record) {
    if (reader->left == 0) return false;
    size_t offset = whole->size - reader->left;
    const unsigned char *head = read_raw(reader, RECORD_SIZE);
    record->topic = read_name(reader);
    record->data = read_padded(reader, whole, read_u64(reader));
    if (reader->failed) return false;
    record->ticket = load_ticket(head);
    record->whole = slice_part(*whole, offset, whole->size - reader->left - offset);
    reader->failed = record->ticket.origin >= (uint32_t)members || record->ticket.slot >= SLOTS;
    return !reader->failed;
}

struct parcel *parcel_new(struct relay *relay, const struct ticket *ticket) {
    struct pool *pool = context_pool(relay->context);
    struct parcel *parcel = pool_alloc(pool, sizeof *parcel);
    if (parcel)
        *parcel = (struct parcel){
            .ticket = *ticket, .relay = relay, .state = PARCEL_KEPT, .askers.pool = pool};
    return parcel;
}

void parcel_move(struct parcel *parcel, enum parcel_state state) {
    struct relay *relay = parcel->relay;
    if (parcel->state == PARCEL_QUEUED) {
        relay->queued_count--;
        relay->queued_size -= parcel->record.size;
    }
    if (parcel->state != PARCEL_KEPT) DL_DELETE(relay->lists[parcel->state], parcel);
    parcel->state = state;
    if (state != PARCEL_KEPT) DL_APPEND(relay->lists[state], parcel);
    if (state == PARCEL_QUEUED) {
        relay->queued_count++;
        relay->queued_size += parcel->record.size;
    }
    if (state == PARCEL_OWED) loop_within(&relay->context->loop, &relay->answer, 0);
    if (!relay->lists[PARCEL_SENT]) timer_stop(&relay->watch);
}

void parcel_free(struct parcel *parcel) {
    struct relay *relay = parcel->relay;
    parcel_move(parcel, PARCEL_KEPT);
    if (parcel->is_latest) HASH_DEL(relay->latest, parcel);
    if (parcel->record.buffer) HASH_DEL(relay->parcels, parcel);
    request_abandon(parcel->request);
    rankset_clear(&parcel->askers);
    slice_drop(&parcel->record);
    slice_drop(&parcel->reply);
    pool_free(parcel);
}

int parcel_add_asker(struct parcel *parcel, int rank) {
    rankset_add(&parcel->askers, rank);
    int status = parcel->askers.failed ? CONVENE_ENOMEM : CONVENE_OK;
    parcel->askers.failed = false;
    return status;
}

void parcel_answer(struct parcel *parcel, enum outcome outcome) {
    parcel->outcome = outcome;
    parcel_move(parcel, PARCEL_OWED);
}

static void write_answer(struct writer *writer, const struct parcel *parcel) {
    write_u32(writer, parcel->ticket.origin);
    write_u32(writer, parcel->ticket.slot);
    write_u64(writer, parcel->ticket.incarnation);
    write_u64(writer, parcel->ticket.serial);
    write_u32(writer, parcel->outcome);
    write_u32(writer, (uint32_t)parcel->code);
    write_blob(writer, parcel->reply.data, parcel->reply.size);
    write_padding(writer);
}

static bool is_next_for(const struct parcel *parcel, int asker) {
    return rankset_next(&parcel->askers, -1) == asker;
}

/* At rank 0, its own submission has a parcel of each kind. */
static void answer_self(struct relay *relay, const struct parcel *parcel) {
    struct parcel *own;
    HASH_FIND(hh, relay->parcels, &parcel->ticket, sizeof parcel->ticket, own);
    if (own == parcel) {
        submission_on_answer(relay, parcel);
    } else if (own && own->state != PARCEL_OWED) {
        own->code = parcel->code;
        own->reply = slice_hold(parcel->reply);
        parcel_answer(own, parcel->outcome);
    }
}

/* Sends one message, with the answers whose lowest asker is that of the first. */
static int answer_next(struct relay *relay) {
    convene_context *context = relay->context;
    struct parcel *first = relay->lists[PARCEL_OWED];
    int asker = rankset_next(&first->askers, -1);
    const struct parcel *end = first->next;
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
            write_answer(&body, end);
            count++;
        }
        int status = service_send(context, asker, MESSAGE_REPLIES, &relay->home->group->id, &body);
        if (status != CONVENE_OK) return status;
    }
    for (struct parcel *parcel = first, *next; parcel != end; parcel = next) {
        next = parcel->next;
        if (!is_next_for(parcel, asker)) continue;
        if (asker >= 0) rankset_remove(&parcel->askers, asker);
        if (!rankset_is_empty(&parcel->askers)) continue;
        rankset_clear(&parcel->askers);
        if (parcel->is_latest)
            parcel_move(parcel, PARCEL_KEPT);
        else
            parcel_free(parcel);
    }
    return CONVENE_OK;
}

void relay_send_answers(struct relay *relay) {
    while (relay->lists[PARCEL_OWED] && answer_next(relay) == CONVENE_OK) continue;
    timer_stop(&relay->answer);
    if (relay->lists[PARCEL_OWED])
        loop_after(&relay->context->loop, &relay->answer, RETRY_FOR_MEMORY);
}

static int on_answers(struct relay *relay, const convene_slice *body) {
    struct reader reader = reader_of(body->data, body->size);
    while (reader.left > 0) {
        const unsigned char *head = read_raw(&reader, TICKET_SIZE);
        enum outcome outcome = (enum outcome)read_below(&reader, OUTCOMES);
        int code = (int)read_u32(&reader);
        convene_slice reply = read_padded(&reader, body, read_u64(&reader));
        if (reader.failed) return CONVENE_EPROTOCOL;
        struct ticket ticket = load_ticket(head);
        struct parcel *parcel;
        HASH_FIND(hh, relay->parcels, &ticket, sizeof ticket, parcel);
        if (!parcel || parcel->state == PARCEL_OWED) continue;
        parcel->code = code;
        parcel->reply = slice_hold(reply);
        parcel_answer(parcel, outcome);
    }
    return CONVENE_OK;
}

/* After CONVENE_ENOMEM the batch comes again, and what was taken of it counts as repeats. */
static int on_batch(struct relay *relay, int from, bool is_last, const convene_slice *body) {
    const convene_group *group = relay->home->group;
    struct reader reader = reader_of(body->data, body->size);
    const void *slack = read_raw(&reader, sizeof(uint64_t));
    if (!slack || (group->is_made && is_last != (group->rank == 0))) return CONVENE_EPROTOCOL;
    int status = CONVENE_OK;
    struct record record;
    while (status == CONVENE_OK &&
           read_record(&reader, body, relay->context->settings.size, &record))
        status = is_last ? desk_take(relay, &record, from)
                         : relay_take(relay, &record, from, load_duration(slack));
    return reader.failed ? CONVENE_EPROTOCOL : status;
}

int relay_on_message(convene_context *context, int from, uint8_t type, const struct group_id *id,
                     const convene_slice *body) {
    convene_group *group = group_find(context, id);
    struct group_services *home = group ? group->services : NULL;
    if (type == MESSAGE_REPLIES || type == MESSAGE_BOUNCE) {
        if (!home || !home->relay) return CONVENE_OK;
        if (type == MESSAGE_REPLIES) return on_answers(home->relay, body);
        relay_on_bounce(home->relay, from);
        return CONVENE_OK;
    }
    /* Rank 0 keeps them for a group that is yet to be made; a collector would only hold them up. */
    bool is_last = type == MESSAGE_LAST_BATCH;
    home = NULL;
    int status = is_last || (group && group->is_made && !group->is_freed)
                     ? services_expect(context, id, &home)
                     : CONVENE_OK;
    if (status != CONVENE_OK) return status;
    if (!home) return service_send(context, from, MESSAGE_BOUNCE, id, &(struct writer){0});
    return relay_of(home) ? on_batch(home->relay, from, is_last, body) : CONVENE_ENOMEM;
}
