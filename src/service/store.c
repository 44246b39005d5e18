/* Keeps the store's entries, and implements convene_put. */
#include "service/store.h"

static void store_free(struct group_services *home) {
    struct store *store = home->store;
    struct entry *entry = store->entries;
    timer_stop(&store->retry);
    HASH_CLEAR(by_key, store->lowest);
    HASH_CLEAR(hh, store->entries);
    for (struct entry *next; entry; entry = next) {
        next = entry->hh.next;
        store_dismiss_waiters(store, entry);
        slice_drop(&entry->value);
        pool_free(entry);
    }
    pool_free(store);
}

struct store *store_of(struct group_services *home) {
    if (!home || home->store) return home ? home->store : NULL;
    home->store = pool_zalloc(context_pool(home->context), sizeof *home->store);
    if (!home->store) return NULL;
    home->store->home = home;
    home->free_part[PART_STORE] = store_free;
    return home->store;
}

struct entry *store_find(const struct store *store, int owner, const char *key) {
    unsigned char name[sizeof owner + CONVENE_NAME_MAX + 1];
    size_t length = strlen(key);
    memcpy(name, &owner, sizeof owner);
    memcpy(name + sizeof owner, key, length + 1);
    struct entry *entry;
    HASH_FIND(hh, store->entries, name, (unsigned)(sizeof owner + length), entry);
    return entry;
}

struct entry *store_entry(struct store *store, int owner, const char *key) {
    struct pool *pool = context_pool(store->home->context);
    struct entry *entry = store_find(store, owner, key);
    if (entry) return entry;
    size_t length = strlen(key);
    entry = pool_zalloc(pool, sizeof *entry + length + 1);
    if (!entry) return NULL;
    entry->owner = owner;
    memcpy(entry->key, key, length + 1);
    HASH_ADD_KEYPTR(hh, store->entries, (char *)entry + offsetof(struct entry, owner),
                    (unsigned)(sizeof owner + length), entry);
    if (!TABLE_ADD_FAILED(entry)) return entry;
    pool_free(entry);
    return NULL;
}

void store_tidy(struct store *store, struct entry *entry) {
    if (entry->value.buffer || entry->gets || entry->waiters) return;
    HASH_DEL(store->entries, entry);
    pool_free(entry);
}

/* Enters an entry that gets its first value into `lowest`, unless a lower rank has that key. */
static int compete(struct store *store, struct entry *entry) {
    struct pool *pool = context_pool(store->home->context);
    unsigned length = (unsigned)strlen(entry->key);
    struct entry *rival;
    entry->rank = group_from_world(store->home->group, entry->owner);
    HASH_FIND(by_key, store->lowest, entry->key, length, rival);
    if (rival && rival->rank < entry->rank) return CONVENE_OK;
    HASH_ADD_KEYPTR(by_key, store->lowest, entry->key, length, entry);
    if (!entry->by_key.tbl) return CONVENE_ENOMEM;
    if (rival) HASH_DELETE(by_key, store->lowest, rival);
    return CONVENE_OK;
}

int store_set(struct store *store, struct entry *entry, uint32_t restarts,
              const struct stored *stored) {
    bool is_newer =
        restarts == entry->restarts ? stored->version > entry->version : restarts > entry->restarts;
    if (entry->value.buffer && !is_newer) return CONVENE_OK;
    convene_slice copy = {0};
    int status = slice_copy(context_pool(store->home->context), stored->value.data,
                            stored->value.size, &copy);
    if (status == CONVENE_OK && !entry->value.buffer) status = compete(store, entry);
    if (status != CONVENE_OK) {
        slice_drop(&copy);
        return status;
    }
    slice_drop(&entry->value);
    entry->value = copy;
    entry->version = stored->version;
    entry->restarts = restarts;
    return CONVENE_OK;
}

void store_drop_stale(struct store *store, int owner, uint32_t restarts) {
    const struct membership *membership = &store->home->context->membership;
    bool has_dropped = false;
    for (struct entry *entry = store->entries, *next; entry; entry = next) {
        next = entry->hh.next;
        uint32_t least = MAX(membership_restarts(membership, entry->owner),
                             entry->owner == owner ? restarts : 0);
        if (!entry->value.buffer || entry->prev || entry->restarts >= least) continue;
        if (!has_dropped) HASH_CLEAR(by_key, store->lowest);
        has_dropped = true;
        slice_drop(&entry->value);
        store_tidy(store, entry);
    }
    if (!has_dropped) return;
    /* The last fence brought none of the restarted member's keys. */
    if (owner < 0) store->whole = 0;
    for (struct entry *entry = store->entries; entry; entry = entry->hh.next)
        if (entry->value.buffer && compete(store, entry) != CONVENE_OK)
            context_fail(store->home->context, CONVENE_ENOMEM, "out of memory for the store");
}

int convene_put(convene_group *group, const char *key, const void *value, size_t size) {
    LOCK_OF(group);
    int status = check_open(group, "put");
    if (status == CONVENE_OK) status = check_name(group->context, "put", "key", key);
    if (status == CONVENE_OK) status = check_value(group->context, "put", value, size);
    if (status != CONVENE_OK) return status;
    convene_context *context = group->context;
    struct store *store = store_of(group_services(group));
    struct entry *entry = store ? store_entry(store, context->settings.rank, key) : NULL;
    if (!entry) return context_no_memory(context);
    struct stored stored = {++store->version, key, wire_bytes(value, size)};
    if (store_set(store, entry, 0, &stored) != CONVENE_OK) {
        store_tidy(store, entry);
        return context_no_memory(context);
    }
    if (entry->prev) DL_DELETE(store->own, entry);
    DL_APPEND(store->own, entry);
    if (entry->gets || entry->waiters) loop_tick(&context->loop);
    store_on_put(store, entry);
    return CONVENE_OK;
}
