/* A machine's life, and what can be asked of it. Its events are in auto.c. */
#include "coll/auto.h"

struct coll *coll_new(struct pool *pool, const struct coll_call *call,
                      const struct coll_input *input) {
    struct coll *coll = pool_alloc(pool, sizeof *coll);
    if (!coll) return NULL;
    coll->state = AUTO_IDLE;
    coll->rank = input->rank;
    coll->parked = NULL;
    if (pass_init(&coll->pass, pool, call, input) == CONVENE_OK) return coll;
    coll_free(coll);
    return NULL;
}

void coll_free(struct coll *coll) {
    if (!coll) return;
    auto_drop_parked(coll);
    pass_close(&coll->pass);
    pool_free(coll);
}

bool coll_is_done(const struct coll *coll) { return coll->state == AUTO_DONE; }

const char *coll_state_name(const struct coll *coll) {
    if (coll->state == AUTO_IDLE) return "idle";
    if (coll->state == AUTO_DONE) return "done";
    bool second = coll->pass.blocks.second;
    if (coll->state == AUTO_AMONG_LEADERS && coll->top == TOP_RING)
        return second ? "forwarding large blocks" : "forwarding";
    if (coll->state == AUTO_AMONG_LEADERS) return second ? "exchanging large blocks" : "exchanging";
    if (coll->tree.state == TREE_GATHERING) return second ? "gathering large blocks" : "gathering";
    return second ? "awaiting large blocks from its parent" : "awaiting its parent";
}

void coll_awaited(const struct coll *coll, struct rankset *ranks) {
    const struct pass *pass = &coll->pass;
    for (int i = 1; i < pass->slot_count; i++)
        if (!pass->slots[i].filled) rankset_add(ranks, pass->slots[i].from);
}

/* What comes down a one-way tree speaks only for its sender and the root. */
static void vouch_one_way(const struct pass *pass, const struct slot *slot, struct rankset *ranks) {
    if (!slot->filled) return;
    rankset_add(ranks, slot->from);
    rankset_add(ranks, pass->call.root);
}

void coll_vouched(const struct coll *coll, struct rankset *ranks) {
    const struct pass *pass = &coll->pass;
    if (pass->call.kind == COLL_BCAST || pass->call.kind == COLL_SCATTER) {
        if (coll->rank == pass->call.root) return;
        if (pass->first_slots)
            vouch_one_way(pass, &pass->first_slots[pass->first_slot_count - 1], ranks);
        if (pass->slots) vouch_one_way(pass, &pass->slots[pass->slot_count - 1], ranks);
    } else if (pass->blocks.second || (coll_is_done(coll) && coll_synchronizes(&pass->call))) {
        rankset_add_range(ranks, 0, pass->places.members - 1);
    } else {
        for (int i = 1; i < pass->slot_count; i++)
            if (pass->slots[i].filled)
                places_add_ranks(&pass->places, pass->slots[i].first, pass->slots[i].count, ranks);
    }
}

int coll_next_sender(const struct coll *coll) {
    if (coll->state == AUTO_IN_TREE) return tree_next_sender(&coll->tree, &coll->pass);
    if (coll->state != AUTO_AMONG_LEADERS) return -1;
    if (coll->top == TOP_RING) return coll->ring.after;
    return doubling_next_sender(&coll->doubling, &coll->pass);
}

/* The offset of that rank's block, or -1 if this member does not get it. */
static int offset_of(const struct coll *coll, int rank) {
    const struct pass *pass = &coll->pass;
    switch (pass->call.kind) {
    case COLL_BARRIER: return -1;
    case COLL_BCAST: return rank == pass->call.root ? 0 : -1;
    case COLL_SCATTER: return rank == coll->rank ? 0 : -1;
    default:
        if (pass->call.kind == COLL_GATHER && coll->rank != pass->call.root) return -1;
        return places_offset(&pass->places, places_position(&pass->places, rank));
    }
}

static const void *reduced_value(const struct coll *coll, size_t *size) {
    const struct pass *pass = &coll->pass;
    *size = pass->own.size;
    if (coll->tree.parent < 0 || *size == 0) return pass->own.data;
    return pass->slots[pass->lanes[LANE_DOWN].first].body.data;
}

const void *coll_result(const struct coll *coll, int rank, size_t *size) {
    size_t ignored;
    if (!size) size = &ignored;
    *size = 0;
    if (!coll_is_done(coll) || rank < 0 || rank >= coll->pass.places.members) return NULL;
    if (coll->pass.call.kind == COLL_ALLREDUCE) return reduced_value(coll, size);
    int offset = offset_of(coll, rank);
    return offset < 0 ? NULL : blocks_get(&coll->pass.blocks, offset, size);
}
