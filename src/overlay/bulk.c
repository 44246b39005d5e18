/* Moves a multicast's large data, its bulk. A member that needs it pulls it from the member that
 * asked it, a window of segments at a time. That one pulls in turn if it lacks the data. So the
 * data flows through the tree as a pipeline, and a member that has it or is stopped is sent
 * nothing. If a member's asker fails, it pulls the rest from the next.
 *
 * Invariant: no message points into the bulk, so a withdrawal frees it whatever the links hold. */
#include "overlay/multicast.h"

#define SEGMENT (256 * KIB)
#define WINDOW (8 * SEGMENT)
/* A hop's latency costs about as much as sending this many bytes. */
#define HOP (128 * KIB)
/* The depth is bounded, since answers climb one level at a time. */
enum { DEPTH_MOST = 64 };

struct bulk {
    uint64_t id;
    size_t size;
    convene_slice data; /* has a buffer once it is wanted */
    size_t received, requested;
    int64_t heard_at;
    struct multicast *multicasts; /* the bulk lasts as long as any of these */
    struct multicast *source;     /* its asker supplies the data; it may be NULL */
    UT_hash_handle hh;
};

uint8_t bulk_fanout(size_t size, int members) {
    uint8_t best = SPAN_FANOUT;
    size_t least = SIZE_MAX;
    for (size_t fanout = 1; fanout <= SPAN_FANOUT; fanout++) {
        size_t depth = 0;
        for (int below = members; below > 0 && depth <= DEPTH_MOST; depth++)
            below = (below - 1) / (int)fanout;
        size_t cost = fanout * (size + (depth - 1) * MIN(size, SEGMENT)) + depth * HOP;
        if (depth > DEPTH_MOST || cost >= least) continue;
        least = cost;
        best = (uint8_t)fanout;
    }
    return best;
}

bool bulk_attach(struct multicast *multicast) {
    struct overlay *overlay = multicast->overlay;
    struct pool *pool = overlay->loop->pool;
    const struct multicast_request *request = &multicast->request;
    struct bulk *bulk;
    HASH_FIND(hh, overlay->bulks, &request->bulk_id, sizeof bulk->id, bulk);
    if (!bulk) {
        if (!(bulk = pool_alloc(pool, sizeof *bulk))) return false;
        *bulk = (struct bulk){.id = request->bulk_id, .size = request->bulk.size};
        HASH_ADD(hh, overlay->bulks, id, sizeof bulk->id, bulk);
        if (TABLE_ADD_FAILED(bulk)) {
            pool_free(bulk);
            return false;
        }
        bulk->data = slice_hold(request->bulk);
        if (bulk->data.buffer) bulk->received = bulk->size;
    }
    DL_APPEND2(bulk->multicasts, multicast, prev_of_bulk, next_of_bulk);
    multicast->bulk = bulk;
    return true;
}

void bulk_detach(struct multicast *multicast) {
    struct bulk *bulk = multicast->bulk;
    if (!bulk) return;
    multicast->bulk = NULL;
    DL_DELETE2(bulk->multicasts, multicast, prev_of_bulk, next_of_bulk);
    if (bulk->source == multicast) bulk->source = NULL;
    if (bulk->multicasts) return;
    HASH_DEL(multicast->overlay->bulks, bulk);
    slice_drop(&bulk->data);
    pool_free(bulk);
}

/* A request that is lost for want of memory is made again by bulk_tend. */
static void pull(struct bulk *bulk) {
    const struct multicast *source = bulk->source;
    bulk->requested = MIN(bulk->received + WINDOW, bulk->size);
    post_numbers(link_find(source->overlay->links, source->asker), MESSAGE_PULL, source->askers_id,
                 bulk->received, bulk->requested, NULL);
}

void bulk_tend(struct multicast *multicast) {
    struct bulk *bulk = multicast->bulk;
    const struct loop *loop = multicast->overlay->loop;
    if (!bulk || !bulk->data.buffer || bulk->received == bulk->size || multicast->asker < 0) return;
    if (bulk->source && loop->now - bulk->heard_at < loop->timing.patience) return;
    /* Asking the same member again does not reset the time, so that another gets its turn. */
    if (bulk->source != multicast) bulk->heard_at = loop->now;
    bulk->source = multicast;
    pull(bulk);
}

int bulk_fetch(struct multicast *multicast, convene_slice *data) {
    struct bulk *bulk = multicast->bulk;
    if (!bulk->data.buffer &&
        slice_new(multicast->overlay->loop->pool, bulk->size, &bulk->data) != CONVENE_OK)
        return CONVENE_ENOMEM;
    bulk_tend(multicast);
    *data = bulk->data;
    return bulk->received == bulk->size ? CONVENE_OK : CONVENE_EPENDING;
}

/* `newest` is NULL, or the segment that has just come, which is passed on without a copy. */
static void feed(const struct multicast *multicast, struct subtree *subtree,
                 const convene_slice *newest) {
    const struct bulk *bulk = multicast->bulk;
    struct overlay *overlay = multicast->overlay;
    while (subtree->fed < MIN(subtree->wanted, bulk->received)) {
        size_t size = MIN(bulk->received - subtree->fed, SEGMENT);
        convene_slice segment = {0};
        if (newest && subtree->fed + newest->size == bulk->received)
            segment = slice_hold(*newest);
        else if (slice_copy(overlay->loop->pool, bulk->data.data + subtree->fed, size, &segment))
            return;
        int status = post_numbers(link_find(overlay->links, subtree->head), MESSAGE_SEGMENT,
                                  bulk->id, subtree->fed, 0, &segment);
        slice_drop(&segment);
        if (status != CONVENE_OK) return;
        subtree->fed += size;
    }
}

void bulk_on_pull(struct multicast *multicast, int rank, uint64_t from, uint64_t to) {
    struct subtree *subtree;
    LL_SEARCH_SCALAR(multicast->subtrees, subtree, head, rank);
    if (!subtree) return;
    /* That rank may have been waiting for the same data through another multicast. */
    for (const struct multicast *at = multicast->bulk->multicasts; at; at = at->next_of_bulk)
        for (struct subtree *other = at->subtrees; other; other = other->next)
            if (other->head == rank) other->wanted = 0;
    subtree->fed = MAX(subtree->fed, from);
    subtree->wanted = to;
    multicast->tally.failed |= bulk_fetch(multicast, &(convene_slice){0}) == CONVENE_ENOMEM;
    feed(multicast, subtree, NULL);
}

static void tell_complete(struct overlay *overlay, const struct bulk *bulk) {
    struct multicast *multicast = bulk->multicasts;
    while (multicast && !rankset_has(&multicast->pending, overlay->links->options.rank))
        multicast = multicast->next_of_bulk;
    if (!multicast) return;
    multicast_hold(multicast);
    overlay->owner->on_multicast(overlay->arg, multicast);
    multicast_unref(multicast);
}

int bulk_on_segment(struct overlay *overlay, uint64_t id, uint64_t offset, convene_slice segment) {
    struct bulk *bulk;
    HASH_FIND(hh, overlay->bulks, &id, sizeof id, bulk);
    if (!bulk || !bulk->data.buffer || offset != bulk->received) return CONVENE_OK;
    if (!segment.size || segment.size != MIN(bulk->size - offset, SEGMENT))
        return CONVENE_EPROTOCOL;
    pool_copy(overlay->loop->pool, bulk->data.data + offset, segment.data, segment.size);
    bulk->received += segment.size;
    bulk->heard_at = overlay->loop->now;
    if (bulk->source && bulk->requested < bulk->size &&
        bulk->requested <= bulk->received + WINDOW / 2)
        pull(bulk);
    for (const struct multicast *at = bulk->multicasts; at; at = at->next_of_bulk)
        for (struct subtree *subtree = at->subtrees; subtree; subtree = subtree->next)
            feed(at, subtree, &segment);
    if (bulk->received == bulk->size) tell_complete(overlay, bulk);
    return CONVENE_OK;
}
