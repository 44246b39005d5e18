/* Rank 0, where each submission is served once, however often and by whichever way it comes. */
#include "service/relay.h"

static int on_settled(void *owner, const struct reply *reply) {
    struct parcel *parcel = owner;
    int status = CONVENE_OK;
    if (reply->size)
        status = slice_copy(context_pool(parcel->relay->context), reply->data, reply->size,
                            &parcel->reply);
    parcel->request = NULL;
    parcel->code = reply->code;
    parcel_answer(parcel, status == CONVENE_OK ? reply->outcome : OUTCOME_NO_MEMORY);
    services_unref(parcel->relay->home);
    return status;
}

static void supersede(struct parcel *parcel) {
    HASH_DEL(parcel->relay->latest, parcel);
    parcel->is_latest = false;
    if (parcel->state == PARCEL_KEPT) parcel_free(parcel);
}

/* OUTCOME_REPLIED if nothing speaks against it. */
static enum outcome objection(const struct relay *relay, const struct record *record,
                              const struct parcel *latest) {
    const struct wireup *wireup = &relay->context->wireup;
    const unsigned char *head = record->whole.data;
    if (record->ticket.incarnation != wireup->links.incarnation &&
        load32(head + RECORD_ROOT_LIFE) < wireup_life(wireup, relay->context->settings.rank))
        return OUTCOME_DEAD;
    if (is_predecessor(relay->context, (int)record->ticket.origin, load32(head + RECORD_LIFE),
                       record->ticket.incarnation) ||
        (latest && latest->ticket.serial > record->ticket.serial))
        return OUTCOME_STALE;
    return relay->home->group->is_freed ? OUTCOME_NO_GROUP : OUTCOME_REPLIED;
}

static int serve(struct relay *relay, struct parcel *parcel, const struct record *record) {
    struct pool *pool = context_pool(relay->context);
    convene_slice kept;
    HASH_ADD(hh, relay->latest, ticket, offsetof(struct ticket, serial), parcel);
    parcel->is_latest = !TABLE_ADD_FAILED(parcel);
    if (!parcel->is_latest || slice_keep(pool, &record->whole, &kept) != CONVENE_OK)
        return CONVENE_ENOMEM;
    struct request_spec spec = {
        (int)record->ticket.origin,
        (const char *)kept.data + ((const unsigned char *)record->topic - record->whole.data),
        slice_part(kept, (size_t)(record->data.data - record->whole.data), record->data.size),
        load_duration(kept.data + RECORD_PATIENCE),
        on_settled,
        parcel};
    parcel->life = load32(kept.data + RECORD_LIFE);
    parcel->request = request_new(relay->home, &spec);
    slice_drop(&kept);
    if (!parcel->request) return CONVENE_ENOMEM;
    services_hold(relay->home);
    parcel_move(parcel, PARCEL_SERVING);
    return CONVENE_OK;
}

int desk_take(struct relay *relay, const struct record *record, int from) {
    struct parcel *latest;
    HASH_FIND(hh, relay->latest, &record->ticket, offsetof(struct ticket, serial), latest);
    if (latest && latest->ticket.serial == record->ticket.serial) {
        if (latest->state == PARCEL_KEPT) parcel_move(latest, PARCEL_OWED);
        return parcel_add_asker(latest, from);
    }
    struct parcel *parcel = parcel_new(relay, &record->ticket);
    if (!parcel) return CONVENE_ENOMEM;
    enum outcome outcome = objection(relay, record, latest);
    int status = parcel_add_asker(parcel, from);
    if (status == CONVENE_OK && outcome == OUTCOME_REPLIED) status = serve(relay, parcel, record);
    if (status != CONVENE_OK)
        parcel_free(parcel);
    else if (outcome != OUTCOME_REPLIED)
        parcel_answer(parcel, outcome);
    else if (latest)
        supersede(latest);
    return status;
}

void desk_forget_predecessors(struct relay *relay) {
    for (struct parcel *parcel = relay->latest, *next; parcel; parcel = next) {
        next = parcel->hh.next;
        if (is_predecessor(relay->context, (int)parcel->ticket.origin, parcel->life,
                           parcel->ticket.incarnation))
            supersede(parcel);
    }
}
