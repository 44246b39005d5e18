/* A get is answered from this member's store, or else by the owner once it has the key.
 *
 * A request says how many fences its sender had seen, and the answer repeats that. So a get after a
 * fence never takes an answer that was made before it. */
#include "service/store.h"

struct get {
    convene_op op;
    struct store *store; /* these two are set while it waits */
    struct entry *entry;
    int rank; /* is the owner's rank in the group */
    uint32_t restarts;
    bool has_asked;
    uint64_t fences;
    convene_slice value;
    struct get *prev, *next;
    char key[];
};

static struct get *get_of(const convene_op *op) { return (struct get *)op; }

static int send_key(const struct store *store, int rank, uint8_t type, uint64_t fences,
                    const char *key) {
    return service_send(store->home->context, rank, type, &store->home->group->id, wire_key_request,
                        &(struct key_request){fences, key});
}

static bool is_own(const struct store *store, const struct entry *entry) {
    return entry->owner == store->home->context->settings.rank;
}

static void describe(const convene_op *op, struct text *text) {
    describe_named(text, "get", get_of(op)->key);
}

static void on_change(convene_op *op) {
    const struct get *get = get_of(op);
    if (!get->has_asked) return;
    convene_fate fate = membership_fate(&op->context->membership, get->entry->owner, get->restarts);
    if (fate != CONVENE_PRESENT) op_blame(op, CONVENE_EPEER, get->entry->owner, fate, "");
}

static void ask(struct get *get) {
    convene_op *op = &get->op;
    struct entry *entry = get->entry;
    if (!knows_restarts(op->context)) {
        op_wake_at(op, op->context->loop.now + RETRY_FIRST);
        return;
    }
    get->has_asked = true;
    get->restarts = membership_restarts(&op->context->membership, entry->owner);
    op_wake_at(op, op->context->loop.now + op->context->loop.timing.patience);
    const struct get *first = entry->gets;
    if (first == get || !first->has_asked || first->restarts != get->restarts ||
        entry->asked < get->fences) {
        entry->asked = get->store->fences;
        if (send_key(get->store, entry->owner, MESSAGE_GET, entry->asked, entry->key) !=
            CONVENE_OK) {
            entry->asked = 0;
            op_fail_without_memory(op);
            return;
        }
    }
    on_change(op);
}

static void on_timer(convene_op *op) {
    struct get *get = get_of(op);
    convene_context *context = op->context;
    if (context->loop.now >= op->deadline) {
        op_blame_overdue(op, SERIES_GET, get->entry->owner, "", "it has not put that key");
    } else if (is_own(get->store, get->entry)) {
        op_wake_at(op, op->deadline);
    } else if (!get->has_asked) {
        ask(get);
    } else {
        struct link *link = link_find(&context->links, get->entry->owner);
        if (link) link_probe(link);
        op_wake_at(op, context->loop.now + context->loop.timing.patience);
    }
}

static void stop(convene_op *op) {
    struct get *get = get_of(op);
    struct entry *entry = get->entry;
    if (!entry) return;
    DL_DELETE(entry->gets, get);
    if (!entry->gets && get->has_asked && op->status != CONVENE_OK) {
        /* If this is lost, the owner only sends a value that nobody takes. */
        send_key(get->store, entry->owner, MESSAGE_FORGET, 0, entry->key);
    }
    store_tidy(get->store, entry);
    services_unref(get->store->home);
}

static void destroy(convene_op *op) { slice_drop(&get_of(op)->value); }

static const void *result(const convene_op *op, int rank, size_t *size) {
    *size = get_of(op)->value.size;
    return rank == get_of(op)->rank ? get_of(op)->value.data : NULL;
}

static const char *inspect(const convene_op *op, struct rankset *awaited) {
    rankset_add(awaited, get_of(op)->entry->owner);
    return "fetching";
}

static void blocker(const convene_op *op, struct blocker *blocker) {
    inspect(op, blocker->members);
    blocker_of_service(blocker, SERIES_GET);
}

static int owner_of(const convene_op *op) { return get_of(op)->rank; }

static const struct op_class get_class = {.describe = describe,
                                          .on_timer = on_timer,
                                          .on_change = on_change,
                                          .stop = stop,
                                          .destroy = destroy,
                                          .result = result,
                                          .owner = owner_of,
                                          .inspect = inspect,
                                          .blocker = blocker};

static void succeed(struct get *get, const struct entry *entry) {
    get->value = slice_hold(entry->value);
    op_succeed(&get->op);
}

/* The gets that need a newer value are further back in the list. */
static void complete_gets(struct entry *entry, uint64_t fresh) {
    while (entry->gets && entry->gets->fences <= fresh) succeed(entry->gets, entry);
}

static void look_up(struct get *get, struct store *store) {
    convene_op *op = &get->op;
    struct entry *entry;
    uint64_t digest =
        op->context->settings.rejoin ? table_digest(&op->context->membership.table) : 0;
    if (store->digest != digest) store_drop_stale(store, -1, 0);
    store->digest = digest;
    if (get->rank == CONVENE_ANY_RANK) {
        HASH_FIND(by_key, store->lowest, get->key, (unsigned)strlen(get->key), entry);
        if (!entry) {
            op_fail(op, CONVENE_ENOTFOUND, "no rank is known to have put it");
            return;
        }
        get->rank = entry->rank;
    }
    int owner = group_to_world(op->group, get->rank);
    entry = store_find(store, owner, get->key);
    if (entry && entry->value.buffer &&
        (is_own(store, entry) || store_is_whole(store) || entry->fresh == store->fences)) {
        succeed(get, entry);
    } else if (store_is_whole(store)) {
        op_fail(op, CONVENE_ENOTFOUND, "rank %d had not put it by the last fence", owner);
    } else if (!(get->entry = store_entry(store, owner, get->key))) {
        op_fail_without_memory(op);
    } else {
        get->store = store;
        get->fences = store->fences;
        services_hold(store->home);
        DL_APPEND(get->entry->gets, get);
        if (!is_own(store, get->entry)) ask(get);
    }
}

int convene_get(convene_group *group, int rank, const char *key, convene_op **op) {
    LOCK_OF(group);
    int status = op_check(group, op, "get");
    if (status == CONVENE_OK) status = check_name(group->context, "get", "key", key);
    if (status == CONVENE_OK) status = check_rank(group, "get", rank, CONVENE_ANY_RANK);
    if (status != CONVENE_OK) return status;
    size_t size = strlen(key) + 1;
    struct store *store = store_of(group_services(group));
    struct get *get = store ? op_new(group, &get_class, sizeof *get + size) : NULL;
    if (!get) return context_no_memory(group->context);
    *op = &get->op;
    get->rank = rank;
    memcpy(get->key, key, size);
    if (!op_is_stillborn(*op)) look_up(get, store);
    return CONVENE_OK;
}

/* The owner of a key runs what follows. */

static int send_value(const struct store *store, const struct entry *entry, int rank,
                      uint64_t asked) {
    convene_context *context = store->home->context;
    return service_send(context, rank, MESSAGE_VALUE, &store->home->group->id, wire_key_value,
                        &(struct key_value){asked, context->membership.restarts, stored_of(entry)});
}

static void waiter_free(struct store *store, struct waiter *waiter) {
    DL_DELETE(waiter->entry->waiters, waiter);
    store->waiter_count--;
    pool_free(waiter);
}

static void answer_all_waiters(struct timer *timer) {
    struct store *store = CONTAINER_OF(timer, struct store, retry);
    for (struct entry *entry = store->own; entry; entry = entry->next) store_on_put(store, entry);
}

void store_on_put(struct store *store, struct entry *entry) {
    complete_gets(entry, UINT64_MAX);
    for (struct waiter *waiter; (waiter = entry->waiters); waiter_free(store, waiter))
        if (send_value(store, entry, waiter->rank, waiter->asked) != CONVENE_OK) break;
    store->retry.fire = answer_all_waiters;
    if (entry->waiters) loop_within(&store->home->context->loop, &store->retry, RETRY_FOR_MEMORY);
}

void store_dismiss_waiters(struct store *store, struct entry *entry) {
    for (struct waiter *waiter; (waiter = entry->waiters); waiter_free(store, waiter))
        send_key(store, waiter->rank, MESSAGE_NO_STORE, 0, entry->key);
}

static struct waiter *find_waiter(const struct entry *entry, int rank) {
    struct waiter *waiter;
    DL_SEARCH_SCALAR(entry->waiters, waiter, rank, rank);
    return waiter;
}

static void forget(struct store *store, struct entry *entry, int rank) {
    struct waiter *waiter = entry ? find_waiter(entry, rank) : NULL;
    if (!waiter) return;
    waiter_free(store, waiter);
    store_tidy(store, entry);
}

static void on_ended(convene_context *context, struct link *link) {
    HOMES_EACH (home, context) {
        struct store *store = home->store;
        for (struct entry *entry = store ? store->entries : NULL, *next;
             entry && store->waiter_count; entry = next) {
            next = entry->hh.next;
            forget(store, entry, link->rank);
        }
    }
}

static int on_request(convene_context *context, int from, const struct group_id *id, uint64_t asked,
                      const char *key) {
    struct group_services *home;
    int status = services_expect(context, id, &home);
    if (status != CONVENE_OK) return status;
    if (!home)
        return service_send(context, from, MESSAGE_NO_STORE, id, wire_key_request,
                            &(struct key_request){0, key});
    struct store *store = store_of(home);
    struct entry *entry = store ? store_entry(store, context->settings.rank, key) : NULL;
    if (!entry) return CONVENE_ENOMEM;
    if (entry->value.buffer) return send_value(store, entry, from, asked);
    struct waiter *waiter = find_waiter(entry, from);
    if (!waiter && (waiter = pool_zalloc(context_pool(context), sizeof *waiter))) {
        *waiter = (struct waiter){.entry = entry, .rank = from};
        DL_APPEND(entry->waiters, waiter);
        store->waiter_count++;
    }
    if (waiter) waiter->asked = asked;
    store_tidy(store, entry);
    return waiter ? CONVENE_OK : CONVENE_ENOMEM;
}

static int on_value(struct store *store, struct link *link, const struct arrival *arrival) {
    struct key_value value;
    int status = link_decode(link, arrival, wire_key_value, &value);
    struct entry *entry = status ? NULL : store_find(store, link->rank, value.stored.key);
    if (entry) status = store_set(store, entry, value.restarts, &value.stored);
    if (!entry || status != CONVENE_OK) return status;
    entry->fresh = MAX(entry->fresh, MIN(value.fences, store->fences));
    complete_gets(entry, value.fences);
    return CONVENE_OK;
}

static void on_no_store(const struct store *store, int from, const char *key) {
    /* The entry is looked up each time, since its last get may free it. */
    for (struct entry *entry; (entry = store_find(store, from, key)) && entry->gets;)
        op_blame(&entry->gets->op, CONVENE_EPEER, from, CONVENE_LEFT, "it has freed the group");
}

static int on_message(convene_context *context, struct link *link, const struct arrival *arrival) {
    struct group_id id;
    struct key_request request;
    uint8_t type = arrival->head[0];
    int status = service_group(arrival, &id);
    if (status != CONVENE_OK) return status;
    const convene_group *group = group_in_any_epoch(context, &id);
    struct store *store = group && group->services ? group->services->store : NULL;
    if (type == MESSAGE_VALUE) return store ? on_value(store, link, arrival) : CONVENE_OK;
    status = link_decode(link, arrival, wire_key_request, &request);
    if (status != CONVENE_OK) return status;
    if (type == MESSAGE_GET)
        return on_request(context, link->rank, &id, request.fences, request.key);
    if (store && type == MESSAGE_FORGET)
        forget(store, store_find(store, context->settings.rank, request.key), link->rank);
    if (store && type == MESSAGE_NO_STORE) on_no_store(store, link->rank, request.key);
    return CONVENE_OK;
}

const struct service kvs_service = {.first_type = MESSAGE_GET,
                                    .last_type = MESSAGE_NO_STORE,
                                    .on_message = on_message,
                                    .on_ended = on_ended};
