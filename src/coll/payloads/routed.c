/* Moves an all-to-all's blocks. In the first pass small ones travel from member to member, each
 * behind its route. Large ones are only announced that way, and empty ones do not travel at all. In
 * the second pass each large block goes straight to its member, and its sender then frees it. */
#include "coll/payloads/payloads.h"

/* This is a route and its record, on their way through this member. */
struct transit {
    const unsigned char *bytes;
    uint32_t length;
    int offset; /* is the offset of the member that it is for */
};

struct routed {
    convene_slice own; /* this member's routes and records */
    struct transit *transits;
    size_t transit_count;
    struct {
        convene_slice outgoing; /* a large block for that rank */
        /* These come from that rank, or are NULL for an empty block. */
        const unsigned char *record, *block;
    } ranks[];
};

static size_t length_for(const struct coll *coll, size_t size) {
    return size ? BLOCK_ROUTE_SIZE + record_length(size > coll->small ? 0 : size) : 0;
}

int routed_init(struct coll *coll, const struct coll_input *input) {
    size_t members = (size_t)input->members, total = 0;
    struct routed *routed = coll->routed =
        pool_zalloc(coll->pool, sizeof *routed + members * sizeof *routed->ranks);
    if (!routed) return CONVENE_ENOMEM;
    for (size_t rank = 0; rank < members; rank++) total += length_for(coll, input->sizes[rank]);
    if (slice_new(coll->pool, total, &routed->own) != CONVENE_OK) return CONVENE_ENOMEM;
    unsigned char *at = routed->own.data;
    for (size_t rank = 0; rank < members; at += length_for(coll, input->sizes[rank++])) {
        size_t size = input->sizes[rank];
        if (size == 0) continue;
        store32(at + BLOCK_ROUTE_FROM, (uint32_t)input->rank);
        store32(at + BLOCK_ROUTE_TO, (uint32_t)rank);
        if (size <= coll->small) {
            record_write(coll->pool, at + BLOCK_ROUTE_SIZE, input->blocks[rank], size);
            continue;
        }
        record_announce(at + BLOCK_ROUTE_SIZE, size);
        int status =
            slice_copy(coll->pool, input->blocks[rank], size, &routed->ranks[rank].outgoing);
        if (status != CONVENE_OK) return status;
    }
    return CONVENE_OK;
}

void routed_close(struct coll *coll) {
    struct routed *routed = coll->routed;
    for (int rank = 0; rank < coll->places.members; rank++)
        buffer_drop(routed->ranks[rank].outgoing.buffer);
    buffer_drop(routed->own.buffer);
    pool_free(routed->transits);
    pool_free(routed);
}

static bool run_has(const struct coll *coll, struct run run, int offset) {
    return wrap(offset + coll->places.members - run.first, coll->places.members) < run.count;
}

static int keep(struct coll *coll, int from, const unsigned char *record) {
    struct routed *routed = coll->routed;
    if (routed->ranks[from].record) return CONVENE_EPROTOCOL;
    routed->ranks[from].record = record;
    routed->ranks[from].block = record + RECORD_HEAD;
    if (!record_is_announced(record)) return CONVENE_OK;
    announced_add(&coll->announced, record_block_size(record));
    if (from == coll->rank) routed->ranks[from].block = routed->ranks[from].outgoing.data;
    return CONVENE_OK;
}

static int hold_in_transit(struct coll *coll, struct transit transit) {
    struct routed *routed = coll->routed;
    struct transit *transits =
        pool_grow(coll->pool, routed->transits, (routed->transit_count + 1) * sizeof transit);
    if (!transits) return CONVENE_ENOMEM;
    routed->transits = transits;
    transits[routed->transit_count++] = transit;
    return CONVENE_OK;
}

/* Sorts a body into this member's results and the blocks in transit. All must be for `run`. */
static int sort(struct coll *coll, const convene_slice *body, struct run run) {
    uint32_t members = (uint32_t)coll->places.members;
    int status = body->size % 8 ? CONVENE_EPROTOCOL : CONVENE_OK;
    for (size_t at = 0, length; at < body->size && status == CONVENE_OK; at += length) {
        const unsigned char *route = body->data + at, *record = route + BLOCK_ROUTE_SIZE;
        uint32_t from = load32(route + BLOCK_ROUTE_FROM), to = load32(route + BLOCK_ROUTE_TO);
        length = record_measure(record, body->size - at - BLOCK_ROUTE_SIZE, false);
        if (length == 0 || from >= members || to >= members) return CONVENE_EPROTOCOL;
        uint64_t size = record_block_size(record);
        int offset = places_offset_of_rank(&coll->places, (int)to);
        if (size == 0 || record_is_announced(record) != (size > coll->small) ||
            !run_has(coll, run, offset))
            return CONVENE_EPROTOCOL;
        length += BLOCK_ROUTE_SIZE;
        status = offset ? hold_in_transit(coll, (struct transit){route, (uint32_t)length, offset})
                        : keep(coll, (int)from, record);
    }
    return status;
}

static int begin(struct coll *coll) {
    for (int rank = 0; rank < coll->places.members; rank++) {
        size_t size = coll->routed->ranks[rank].outgoing.size;
        if (size) announced_add(&coll->announced, size);
    }
    return sort(coll, &coll->routed->own, (struct run){0, coll->places.members});
}

static int check(struct coll *coll, const struct receive *receive, const convene_slice *body) {
    return sort(coll, body, receive->data);
}

static int load(struct coll *coll, const struct send *send, struct load *load) {
    struct routed *routed = coll->routed;
    size_t size = 0, staying = 0;
    for (size_t i = 0; i < routed->transit_count; i++)
        if (run_has(coll, send->data, routed->transits[i].offset))
            size += routed->transits[i].length;
    if (load_make(coll, load, size) != CONVENE_OK) return CONVENE_ENOMEM;
    for (size_t i = 0, at = 0; i < routed->transit_count; i++) {
        struct transit transit = routed->transits[i];
        if (run_has(coll, send->data, transit.offset)) {
            pool_copy(coll->pool, load->made.data + at, transit.bytes, transit.length);
            at += transit.length;
        } else {
            routed->transits[staying++] = transit;
        }
    }
    routed->transit_count = staying;
    return CONVENE_OK;
}

static int undo(struct coll *coll) {
    coll->routed->transit_count = 0;
    for (int rank = 0; rank < coll->places.members; rank++) coll->routed->ranks[rank].record = NULL;
    return CONVENE_OK;
}

const struct payload routed_payload = {.begin = begin, .load = load, .check = check, .undo = undo};

static bool direct_moves(const struct coll *coll, int peer, bool is_send) {
    const unsigned char *record = coll->routed->ranks[peer].record;
    return is_send ? coll->routed->ranks[peer].outgoing.size > 0
                   : record && record_is_announced(record);
}

static int direct_load(struct coll *coll, const struct send *send, struct load *load) {
    convene_slice *outgoing = &coll->routed->ranks[send->to].outgoing;
    load->made = *outgoing;
    *outgoing = (convene_slice){0};
    load_add(load, load->made);
    return CONVENE_OK;
}

static int direct_check(struct coll *coll, const struct receive *receive,
                        const convene_slice *body) {
    if (body->size != record_block_size(coll->routed->ranks[receive->from].record))
        return CONVENE_EPROTOCOL;
    coll->routed->ranks[receive->from].block = body->data;
    return CONVENE_OK;
}

const struct payload direct_payload = {
    .moves = direct_moves, .load = direct_load, .check = direct_check};

const void *routed_result(const struct coll *coll, int rank, size_t *size) {
    const unsigned char *record = coll->routed->ranks[rank].record;
    *size = record ? (size_t)record_block_size(record) : 0;
    return record ? coll->routed->ranks[rank].block : coll->routed->own.data;
}
