/* Serves each submission once on rank 0, however often and by whichever way it comes. */
#include "service/relay.h"

static int on_settled(void *owner, const struct reply *reply) {
    struct relayed *item = owner;
    int status = CONVENE_OK;
    if (reply->size)
        status =
            slice_copy(context_pool(item->relay->context), reply->data, reply->size, &item->reply);
    item->request = NULL;
    item->code = reply->code;
    relayed_answer(item, status == CONVENE_OK ? reply->outcome : OUTCOME_NO_MEMORY);
    services_unref(item->relay->home);
    return status;
}

static void supersede(struct relayed *item) {
    HASH_DEL(item->relay->latest, item);
    item->is_latest = false;
    if (item->state == RELAYED_KEPT) relayed_free(item);
}

/* Returns why the submission must not be served, or else OUTCOME_REPLIED. */
static enum outcome objection(const struct relay *relay, const struct record *record,
                              const struct relayed *latest) {
    const struct membership *membership = &relay->context->membership;
    const unsigned char *head = record->whole.data;
    if (record->ticket.incarnation != membership->links->incarnation &&
        load32(head + RECORD_ROOT_RESTARTS) <
            membership_restarts(membership, relay->context->settings.rank))
        return OUTCOME_DEAD;
    if (is_predecessor(relay->context, (int)record->ticket.origin, load32(head + RECORD_RESTARTS),
                       record->ticket.incarnation) ||
        (latest && latest->ticket.serial > record->ticket.serial))
        return OUTCOME_STALE;
    return relay->home->group->is_freed ? OUTCOME_NO_GROUP : OUTCOME_REPLIED;
}

static int serve(struct relay *relay, struct relayed *item, const struct record *record) {
    struct pool *pool = context_pool(relay->context);
    convene_slice kept;
    HASH_ADD(hh, relay->latest, ticket, offsetof(struct ticket, serial), item);
    item->is_latest = !TABLE_ADD_FAILED(item);
    if (!item->is_latest || slice_keep(pool, &record->whole, &kept) != CONVENE_OK)
        return CONVENE_ENOMEM;
    struct request_spec spec = {
        .sender = (int)record->ticket.origin,
        .id = {record->ticket.incarnation, load64(kept.data + RECORD_NUMBER)},
        .topic = record->topic,
        .data =
            slice_part(kept, (size_t)(record->data.data - record->whole.data), record->data.size),
        .patience = load_duration(kept.data + RECORD_PATIENCE),
        .settle = on_settled,
        .owner = item};
    item->restarts = load32(kept.data + RECORD_RESTARTS);
    item->request = request_new(relay->home, &spec);
    slice_drop(&kept);
    if (!item->request) return CONVENE_ENOMEM;
    services_hold(relay->home);
    relayed_move(item, RELAYED_SERVING);
    return CONVENE_OK;
}

int server_take(struct relay *relay, const struct record *record, int from) {
    struct relayed *latest;
    HASH_FIND(hh, relay->latest, &record->ticket, offsetof(struct ticket, serial), latest);
    if (latest && latest->ticket.serial == record->ticket.serial) {
        if (latest->state == RELAYED_KEPT) relayed_move(latest, RELAYED_OWED);
        return relayed_add_asker(latest, from);
    }
    struct relayed *item = relayed_new(relay, &record->ticket);
    if (!item) return CONVENE_ENOMEM;
    enum outcome outcome = objection(relay, record, latest);
    int status = relayed_add_asker(item, from);
    if (status == CONVENE_OK && outcome == OUTCOME_REPLIED) status = serve(relay, item, record);
    if (status != CONVENE_OK)
        relayed_free(item);
    else if (outcome != OUTCOME_REPLIED)
        relayed_answer(item, outcome);
    else if (latest)
        supersede(latest);
    return status;
}

void server_forget_predecessors(struct relay *relay) {
    for (struct relayed *item = relay->latest, *next; item; item = next) {
        next = item->hh.next;
        if (is_predecessor(relay->context, (int)item->ticket.origin, item->restarts,
                           item->ticket.incarnation))
            supersede(item);
    }
}
