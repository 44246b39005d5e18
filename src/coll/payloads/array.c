/* Moves blocks of one size that all members know, which lie side by side in the order of the ranks.
 * They travel without a size, and a run of consecutive ranks is received straight into its
 * place. */
#include "coll/payloads/payloads.h"

/* Smaller blocks are copied together if they lie apart, which spares the transport many slices. */
#define SLICE_LEAST (4 * KIB)

int array_init(struct coll *coll, const struct coll_input *input) {
    size_t size = (size_t)coll->call.size;
    int status = buffers_open(coll, input->into, size * (size_t)input->members);
    if (status != CONVENE_OK) return status;
    unsigned char *own = coll->buffers.output.data + size * (size_t)input->rank;
    if (own != input->data) pool_copy(coll->pool, own, input->data, size);
    return CONVENE_OK;
}

/* Takes the blocks that lie together off the front of the run. */
static convene_slice next_piece(const struct coll *coll, struct run *run) {
    const struct places *places = &coll->places;
    size_t size = (size_t)coll->call.size;
    int rank = places_rank_at_offset(places, run->first), count = places_consecutive(places, *run);
    *run = (struct run){wrap(run->first + count, places->members), run->count - count};
    return slice_part(coll->buffers.output, size * (size_t)rank, size * (size_t)count);
}

static size_t size_of(const struct coll *coll, struct run run) {
    return (size_t)coll->call.size * (size_t)run.count;
}

static bool is_packed(const struct coll *coll) {
    const struct places *places = &coll->places;
    return places->layout && (places->stripe || !layout_is_in_order(places->layout)) &&
           coll->call.size < SLICE_LEAST;
}

static size_t slices(const struct coll *coll, const struct send *send) {
    return coll->places.layout && !is_packed(coll) ? (size_t)send->data.count : 2;
}

static int load(struct coll *coll, const struct send *send, struct load *load) {
    bool packs = is_packed(coll);
    if (packs && load_make(coll, load, size_of(coll, send->data)) != CONVENE_OK)
        return CONVENE_ENOMEM;
    size_t at = 0;
    for (struct run run = send->data; run.count > 0;) {
        convene_slice piece = next_piece(coll, &run);
        if (!packs)
            load_add(load, piece);
        else if (piece.size)
            pool_copy(coll->pool, load->made.data + at, piece.data, piece.size);
        at += piece.size;
    }
    return CONVENE_OK;
}

static bool place(const struct coll *coll, const struct receive *receive, convene_slice *place) {
    struct run run = receive->data;
    *place = next_piece(coll, &run);
    return run.count == 0;
}

static int check(struct coll *coll, const struct receive *receive, const convene_slice *body) {
    return body->size == size_of(coll, receive->data) ? CONVENE_OK : CONVENE_EPROTOCOL;
}

static int take(struct coll *coll, struct receive *receive) {
    struct run run = receive->data;
    for (size_t at = 0; at < receive->body.size;) {
        convene_slice piece = next_piece(coll, &run);
        const unsigned char *from = receive->body.data + at;
        if (piece.data != from) pool_copy(coll->pool, piece.data, from, piece.size);
        at += piece.size;
    }
    slice_drop(&receive->body);
    return CONVENE_OK;
}

const struct payload array_payload = {
    .slices = slices, .load = load, .place = place, .check = check, .take = take};
