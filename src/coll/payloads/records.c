/* Moves blocks whose sizes only their owners know. A message is the records of consecutive offsets,
 * so any part of one can be forwarded unchanged, and results point into the messages.
 *
 * An allgather's second pass carries the whole records of the announced blocks, and nothing for the
 * others. A bcast's one record counts as that of offset 0. */
#include "coll/payloads/payloads.h"

/* Copies `count` blocks into records, in the order of the offsets. */
static int pack(struct coll *coll, const void *const *data, const size_t *sizes, int count) {
    size_t total = 0;
    for (int i = 0; i < count; i++) {
        if (sizes[i] > SIZE_MAX / 4 || total > SIZE_MAX / 2) return CONVENE_ENOMEM;
        total += record_length(sizes[i]);
    }
    int status = slice_new(coll->pool, total, &coll->records.own);
    if (status != CONVENE_OK) return status;
    unsigned char *at = coll->records.own.data;
    for (int done = 0, i = count > 1 ? coll->rank : 0; done < count; done++, i = wrap(i + 1, count))
        at = record_write(coll->pool, at, data[i], sizes[i]);
    coll->records.own_count = count;
    return CONVENE_OK;
}

/* The value gets memory of its own, as it will on the other members. */
static int announce_value(struct coll *coll, const struct coll_input *input) {
    int status = buffers_open(coll, NULL, input->size);
    if (status == CONVENE_OK) status = slice_new(coll->pool, RECORD_HEAD, &coll->records.own);
    if (status != CONVENE_OK) return status;
    pool_copy(coll->pool, coll->buffers.output.data, input->data, input->size);
    record_announce(coll->records.own.data, input->size);
    coll->records.own_count = 1;
    return CONVENE_OK;
}

int records_init(struct coll *coll, const struct coll_input *input) {
    uint8_t kind = coll->call.kind;
    if ((kind == COLL_SCATTER || kind == COLL_BCAST) && input->rank != coll->call.root)
        return CONVENE_OK;
    if (kind == COLL_SCATTER) return pack(coll, input->blocks, input->sizes, input->members);
    if (kind == COLL_BCAST && input->size > coll->small) return announce_value(coll, input);
    return pack(coll, &input->data, &input->size, 1);
}

void records_close(struct records *records) {
    buffer_drop(records->own.buffer);
    pool_free(records->index);
}

static struct run offsets_of(struct run data) { return data.count ? data : (struct run){0, 1}; }

/* Returns CONVENE_EPROTOCOL unless `body` is exactly the records of that run. */
static int index_run(struct coll *coll, const convene_slice *body, struct run run) {
    const unsigned char **index = coll->records.index, *at = body->data;
    size_t left = body->size;
    bool is_large = coll->is_large;
    if (left % 8) return CONVENE_EPROTOCOL;
    for (int offset = run.first; offset < run.first + run.count; offset++) {
        if (is_large && !record_is_announced(index[offset])) continue;
        size_t length = record_measure(at, left, is_large);
        if (length == 0 || (is_large && load64(at) != load64(index[offset])))
            return CONVENE_EPROTOCOL;
        if (!is_large && record_is_announced(at)) {
            if (record_block_size(at) <= coll->small) return CONVENE_EPROTOCOL;
            announced_add(&coll->announced, record_block_size(at));
        }
        index[offset] = at;
        at += length;
        left -= length;
    }
    return left == 0 ? CONVENE_OK : CONVENE_EPROTOCOL;
}

/* A scatter's root has packed its blocks by rank, before it knew the hosts. */
static int pack_by_host(struct coll *coll) {
    struct records *records = &coll->records;
    int members = coll->places.members;
    convene_slice packed;
    if (slice_new(coll->pool, records->own.size, &packed) != CONVENE_OK) return CONVENE_ENOMEM;
    unsigned char *at = packed.data;
    for (int offset = 0; offset < members; offset++) {
        int rank = places_rank_at_offset(&coll->places, offset);
        const unsigned char *record = records->index[wrap(rank + members - coll->rank, members)];
        at = record_write(coll->pool, at, record + RECORD_HEAD, (size_t)record_block_size(record));
    }
    buffer_drop(records->own.buffer);
    records->own = packed;
    return index_run(coll, &packed, (struct run){0, members});
}

static int make_index(struct coll *coll) {
    const struct schedule *schedule = &coll->schedule;
    int count = coll->records.own_count;
    if (schedule->receive_count) {
        struct run last = offsets_of(schedule->receives[schedule->receive_count - 1].data);
        count = last.first + last.count;
    }
    coll->records.index = pool_alloc(coll->pool, (size_t)count * sizeof *coll->records.index);
    return coll->records.index ? CONVENE_OK : CONVENE_ENOMEM;
}

static int begin(struct coll *coll) {
    struct records *records = &coll->records;
    if (!coll->is_large && make_index(coll) != CONVENE_OK) return CONVENE_ENOMEM;
    if (records->own_count == 0) return CONVENE_OK;
    uint64_t size = record_block_size(records->own.data);
    records->carried = records->own.size;
    if (coll->is_large && size <= coll->small) records->carried = 0;
    if (!coll->is_large && size > coll->small) {
        record_announce(records->own.data, size);
        records->carried = RECORD_HEAD;
    }
    convene_slice carried = slice_part(records->own, 0, records->carried);
    int status = index_run(coll, &carried, (struct run){0, records->own_count});
    bool needs_order = status == CONVENE_OK && records->own_count > 1 && coll->places.layout;
    return needs_order ? pack_by_host(coll) : status;
}

int records_reorder(struct coll *coll, const struct places *before) {
    const struct places *striped = &coll->places;
    const unsigned char **index = pool_alloc(coll->pool, (size_t)before->members * sizeof *index);
    if (!index) return CONVENE_ENOMEM;
    for (int host = 0, from = 0; host < striped->stripe; host++)
        for (int to = host; to < striped->members; to += striped->stripe)
            index[places_offset(striped, to)] = coll->records.index[places_offset(before, from++)];
    pool_free(coll->records.index);
    coll->records.index = index;
    return CONVENE_OK;
}

static int check(struct coll *coll, const struct receive *receive, const convene_slice *body) {
    return index_run(coll, body, offsets_of(receive->data));
}

/* Returns the byte at which the record of `offset` begins, in a body whose records stop before
 * `end`. */
static size_t locate(const struct coll *coll, const convene_slice *body, int offset, int end) {
    const unsigned char *const *index = coll->records.index;
    while (coll->is_large && offset < end && !record_is_announced(index[offset])) offset++;
    return offset < end ? (size_t)(index[offset] - body->data) : body->size;
}

/* Adds the records of the offsets from `first` up to `end`, out of a body that has those of
 * `held`. */
static inline void load_part(const struct coll *coll, struct load *load, const convene_slice *body,
                             struct run held, int first, int end) {
    int limit = held.first + held.count;
    if (first <= held.first && end >= limit) {
        load_add(load, *body);
        return;
    }
    size_t from = locate(coll, body, MAX(first, held.first), limit);
    load_add(load, slice_part(*body, from, locate(coll, body, end, limit) - from));
}

/* Returns the last receive that begins at or before the offset, or else the first. */
static int receive_at(const struct schedule *schedule, int offset) {
    int at, last = offset ? schedule->receive_count - 1 : 0;
    BINARY_SEARCH(at, last, schedule->receives[at + 1].data.first > offset);
    return at;
}

static void load_offsets(const struct coll *coll, struct load *load, int first, int end) {
    const struct records *records = &coll->records;
    const struct schedule *schedule = &coll->schedule;
    convene_slice carried = {records->own.buffer, records->own.data, records->carried};
    if (first < records->own_count)
        load_part(coll, load, &carried, (struct run){0, records->own_count}, first, end);
    if (end <= records->own_count) return;
    const struct receive *receive = &schedule->receives[receive_at(schedule, first)];
    for (; receive < schedule->receives + coll->taken && receive->data.first < end; receive++)
        load_part(coll, load, &receive->body, offsets_of(receive->data), first, end);
}

static size_t slices(const struct coll *coll, const struct send *send) {
    return (size_t)MIN(coll->taken, send->data.count) + 2;
}

static int load(struct coll *coll, const struct send *send, struct load *load) {
    struct run run = offsets_of(send->data);
    int members = coll->places.members, end = run.first + run.count;
    load_offsets(coll, load, run.first, MIN(end, members));
    if (end > members) load_offsets(coll, load, 0, end - members);
    return CONVENE_OK;
}

/* Messages on their way still point to this member's record, and a new pass may change its
 * announced bit. The new pass therefore gets a copy. */
static int undo(struct coll *coll) {
    struct records *records = &coll->records;
    pool_free(records->index);
    records->index = NULL;
    convene_slice old = records->own;
    size_t size = (size_t)record_block_size(old.data);
    int status = pack(coll, (const void *[]){old.data + RECORD_HEAD}, &size, 1);
    buffer_drop(old.buffer);
    return status;
}

const struct payload records_payload = {
    .begin = begin, .slices = slices, .load = load, .check = check, .undo = undo};

const void *records_result(const struct coll *coll, int rank, size_t *size) {
    uint8_t kind = coll->call.kind;
    if (kind == COLL_SCATTER && rank != coll->rank) return NULL;
    if (kind == COLL_GATHER && coll->rank != coll->call.root) return NULL;
    int offset = kind == COLL_BCAST ? 0 : places_offset_of_rank(&coll->places, rank);
    *size = (size_t)record_block_size(coll->records.index[offset]);
    return coll->records.index[offset] + RECORD_HEAD;
}
