/* A fence is a barrier, or an allgather of what each member has put since its last collecting fence
 * that succeeded. A block begins with the mark of that fence, from which a member on which it
 * failed can tell that it lacks something. */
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

static void fence_free(void *machine) {
    coll_free(coll_of(machine));
    pool_free(machine);
}

/* Raises `since` to the mark that the block builds on. */
static int take_block(struct store *store, const struct fence *fence, int rank, uint64_t *since) {
    size_t size;
    const void *block = coll_result(fence->coll, rank, &size);
    struct reader reader = reader_of(block, size);
    uint64_t mark = read_u64(&reader);
    *since = MAX(*since, mark);
    int owner = group_to_world(fence->group, rank);
    int status = reader.failed ? CONVENE_EPROTOCOL : CONVENE_OK;
    for (struct entry *entry; reader.left > 0 && status == CONVENE_OK;)
        status = read_entry(&reader, store, owner, true, &entry);
    return status;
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
                                                   .next_sender = next_sender};

static void write_block(struct writer *block, const struct store *store) {
    write_u64(block, store->collected);
    const struct entry *entry = store->own ? store->own->prev : NULL;
    for (; entry && entry->version > store->shared;
         entry = entry == store->own ? NULL : entry->prev)
        write_entry(block, entry);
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
    int status = op_check(group, op, "fence");
    if (status != CONVENE_OK) return status;
    struct coll_call call = {.kind = collect ? KIND_COLLECTING_FENCE : KIND_FENCE,
                             .algorithm = (uint8_t)group->settings.algorithm,
                             .fanout = group->settings.fanout};
    return collective_start(group, &call, &fence_machine, fence_new(group, call, collect), op);
}
