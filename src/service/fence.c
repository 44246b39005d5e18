/* A fence is a barrier, or an allgather of what each member has put since its last collecting fence
 * that succeeded. A block begins with the mark of that fence. A member on which that fence failed
 * can thus tell that it lacks something. */
#include "service/store.h"

struct fence {
    struct coll *coll;
    convene_group *group;
    bool collects;
    uint64_t mark, version;
};

static struct coll *coll_of(const void *machine) { return ((const struct fence *)machine)->coll; }

static int on_start(void *machine, const struct layout *layout, const struct coll_actions *out) {
    return coll_on_start(coll_of(machine), layout, out);
}
static int on_message(void *machine, int from, const struct coll_tag *tag,
                      const convene_slice *body, const struct coll_actions *out) {
    return coll_on_message(coll_of(machine), from, tag, body, out);
}
static bool is_done(const void *machine) { return coll_is_done(coll_of(machine)); }
static const char *state_name(const void *machine) { return coll_state_name(coll_of(machine)); }
static void awaited(const void *machine, struct rankset *ranks) {
    coll_awaited(coll_of(machine), ranks);
}
static void vouched(const void *machine, struct rankset *ranks) {
    coll_vouched(coll_of(machine), ranks);
}
static int next_sender(const void *machine) { return coll_next_sender(coll_of(machine)); }

static void insist(void *machine, const struct coll_actions *out) {
    coll_insist(coll_of(machine), out);
}

static void fence_free(void *machine) {
    coll_free(coll_of(machine));
    pool_free(machine);
}

/* Raises `since` to the mark that the block builds on. */
static int take_block(struct store *store, const struct fence *fence, int rank, uint64_t *since) {
    size_t size;
    const void *bytes = coll_result(fence->coll, rank, &size);
    struct fence_block block;
    int status = wire_decode(NULL, 0, wire_bytes(bytes, size), wire_fence_block, &block);
    if (status != CONVENE_OK) return status;
    int owner = group_to_world(fence->group, rank);
    *since = MAX(*since, block.since);
    if (block.restarts && !block.since) store_drop_stale(store, owner, block.restarts);
    for (convene_slice record; status == CONVENE_OK && wire_list_next(&block.entries, &record);) {
        struct stored stored;
        if (wire_decode(NULL, 0, record, wire_stored, &stored)) return CONVENE_EPROTOCOL;
        struct entry *entry = store_entry(store, owner, stored.key);
        status = entry ? store_set(store, entry, block.restarts, &stored) : CONVENE_ENOMEM;
        if (entry) store_tidy(store, entry);
    }
    return status == CONVENE_OK && block.entries.size ? CONVENE_EPROTOCOL : status;
}

/* Fences that are in flight together may end in any order, so a gap can still close. */
static void note_collected(struct store *store, const struct fence *fence, uint64_t since) {
    store->shared = MAX(store->shared, fence->version);
    store->collected = MAX(store->collected, fence->mark);
    if (since <= store->whole) {
        store->whole = MAX(store->whole, fence->mark);
    } else {
        store->gap = MAX(store->gap, since);
        store->beyond_gap = MAX(store->beyond_gap, fence->mark);
    }
    if (store->gap <= store->whole) store->whole = MAX(store->whole, store->beyond_gap);
}

static int finish(void *machine) {
    const struct fence *fence = machine;
    const convene_group *group = fence->group;
    if (group->is_freed) return CONVENE_OK;
    struct store *store = group->services->store;
    uint64_t since = 0;
    for (int rank = 0; fence->collects && rank < group->size; rank++) {
        int status = rank == group->rank ? CONVENE_OK : take_block(store, fence, rank, &since);
        if (status != CONVENE_OK) return status;
    }
    if (fence->collects) note_collected(store, fence, since);
    store->latest = MAX(store->latest, fence->mark);
    store->fences++;
    return CONVENE_OK;
}

static const struct machine_class fence_machine = {.start = on_start,
                                                   .message = on_message,
                                                   .is_done = is_done,
                                                   .state_name = state_name,
                                                   .awaited = awaited,
                                                   .vouched = vouched,
                                                   .free = fence_free,
                                                   .finish = finish,
                                                   .next_sender = next_sender,
                                                   .insist = insist};

static void write_block(struct writer *block, const struct store *store) {
    struct writer entries = {.pool = block->pool};
    const struct entry *entry = store->own ? store->own->prev : NULL;
    for (; entry && entry->version > store->shared;
         entry = entry == store->own ? NULL : entry->prev) {
        struct stored stored = stored_of(entry);
        wire_list_add(&entries, wire_stored, &stored);
    }
    uint32_t restarts = store->home->context->membership.restarts;
    wire_encode(block, wire_fence_block,
                &(struct fence_block){store->collected, restarts, entries.bytes});
    block->failed |= entries.failed;
    slice_drop(&entries.bytes);
}

static struct fence *fence_new(convene_group *group, struct coll_call call, bool collect) {
    struct pool *pool = context_pool(group->context);
    struct store *store = store_of(group_services(group));
    struct fence *fence = store ? pool_alloc(pool, sizeof *fence) : NULL;
    if (!fence) return NULL;
    struct writer block = {.pool = pool};
    if (collect) write_block(&block, store);
    call.kind = collect ? COLL_ALLGATHER : COLL_BARRIER;
    struct coll_input input = {.rank = group->rank,
                               .members = group->size,
                               .data = block.bytes.data,
                               .size = block.bytes.size};
    *fence = (struct fence){block.failed ? NULL : coll_new(pool, &call, &input), group, collect,
                            group->started + 1, store->version};
    slice_drop(&block.bytes);
    if (fence->coll) return fence;
    pool_free(fence);
    return NULL;
}

int convene_fence(convene_group *group, bool collect, convene_op **op) {
    LOCK_OF(group);
    int status = op_check(group, op, "fence");
    if (status != CONVENE_OK) return status;
    struct coll_call call = {.kind = collect ? KIND_COLLECTING_FENCE : KIND_FENCE,
                             .algorithm = (uint8_t)group->settings.algorithm,
                             .fanout = group->settings.fanout};
    return collective_start(group, &call, &fence_machine, fence_new(group, call, collect), op);
}
