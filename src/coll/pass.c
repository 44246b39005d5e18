#include "coll/pass.h"

#include "base/util.h"
#include "coll/reduce.h"

enum { TAG_PASS, TAG_LANE, TAG_INDEX, TAG_ZERO };

static bool carries_blocks(const struct pass *pass) {
    return pass->call.kind != COLL_BARRIER && pass->call.kind != COLL_ALLREDUCE;
}

static int copy_value(struct pass *pass, const struct coll_input *input) {
    const struct coll_call *call = &pass->call;
    int status = slice_copy(pass->pool, input->data, (size_t)call->size, &pass->own);
    bool logical = call->reduction == CONVENE_LOGICAL_AND || call->reduction == CONVENE_LOGICAL_OR;
    if (status == CONVENE_OK && logical && input->members == 1) /* 0 or 1, as among more */
        reduce(call->type, call->reduction, pass->own.data, pass->own.data, pass->own.size);
    return status;
}

int pass_init(struct pass *pass, struct pool *pool, const struct coll_call *call,
              const struct coll_input *input) {
    *pass = (struct pass){
        .pool = pool,
        .call = *call,
        .combine = input->combine,
        .combine_arg = input->arg,
        .places = {.members = input->members, .root = call->root},
    };
    bool is_root = input->rank == call->root;
    switch (call->kind) {
    case COLL_BARRIER: return CONVENE_OK;
    case COLL_ALLREDUCE: return copy_value(pass, input);
    case COLL_SCATTER:
        if (!is_root) return CONVENE_OK;
        return blocks_pack(pool, input->blocks, input->sizes, call->root, input->members,
                           &pass->own);
    default:
        if (call->kind == COLL_BCAST && !is_root) return CONVENE_OK;
        return blocks_pack(pool, &input->data, &input->size, 0, 1, &pass->own);
    }
}

static void free_slots(struct slot *slots, int count) {
    for (int i = 0; i < count; i++) buffer_drop(slots[i].body.buffer);
    pool_free(slots);
}

void pass_close(struct pass *pass) {
    free_slots(pass->slots, pass->slot_count);
    free_slots(pass->first_slots, pass->first_slot_count);
    pool_free(pass->blocks.records);
    pool_free(pass->places.layout);
    slice_drop(&pass->own);
}

static int fill_own_slot(struct pass *pass) {
    struct slot *slot = &pass->slots[pass->slot_count++];
    *slot = (struct slot){.from = -1, .count = 1, .filled = true};
    if (!pass->own.buffer) return CONVENE_OK;
    if (!carries_blocks(pass)) {
        slot->body = slice_hold(pass->own);
        return CONVENE_OK;
    }
    if (pass->call.kind == COLL_SCATTER) slot->count = pass->places.members;
    slot->body = slice_hold(blocks_to_carry(&pass->blocks, pass->own));
    return blocks_index(&pass->blocks, &slot->body, 0, slot->count);
}

static int make_index(struct pass *pass, int span) {
    if (pass->call.kind == COLL_ALLGATHER) span = pass->places.members;
    if (pass->call.kind == COLL_BCAST) span = 1;
    pass->blocks.records = pool_alloc(pass->pool, (size_t)span * sizeof *pass->blocks.records);
    return pass->blocks.records ? CONVENE_OK : CONVENE_ENOMEM;
}

int pass_open(struct pass *pass, int messages, int span) {
    if (pass->slots) {
        pass->blocks.second = true;
        pass->first_slots = pass->slots;
        pass->first_slot_count = pass->slot_count;
        pass->slot_count = 0;
        memset(pass->lanes, 0, sizeof pass->lanes);
    } else if (carries_blocks(pass) && make_index(pass, span) != CONVENE_OK) {
        return CONVENE_ENOMEM;
    }
    size_t room = (size_t)messages + 1;
    pass->slots = pool_alloc(pass->pool, room * (sizeof *pass->slots + sizeof *pass->load));
    if (!pass->slots) return CONVENE_ENOMEM;
    pass->load = (convene_slice *)(void *)(pass->slots + room);
    return fill_own_slot(pass);
}

int pass_make_stripes(struct pass *pass) {
    struct places by_host = pass->places, striped = by_host;
    const unsigned char **records =
        pool_alloc(pass->pool, (size_t)by_host.members * sizeof *records);
    if (!records) return CONVENE_ENOMEM;
    striped.stripe = layout_hosts(by_host.layout);
    striped.self = places_position(&striped, places_rank(&by_host, by_host.self));
    for (int host = 0, from = 0; host < striped.stripe; host++)
        for (int to = host; to < striped.members; to += striped.stripe)
            records[places_offset(&striped, to)] =
                pass->blocks.records[places_offset(&by_host, from++)];
    pool_free(pass->blocks.records);
    pass->blocks.records = records;
    pass->places = striped;
    return CONVENE_OK;
}

void pass_expect(struct pass *pass, enum lane lane, int from, int first, int end) {
    if (pass->lanes[lane].count++ == 0) pass->lanes[lane].first = pass->slot_count;
    pass->slots[pass->slot_count++] =
        (struct slot){.from = from, .first = first, .count = end - first};
}

bool pass_is_early(const struct pass *pass, const struct coll_tag *tag) {
    return tag->words[TAG_PASS] == 1 && !pass->blocks.second &&
           pass->blocks.small != NEVER_ANNOUNCE;
}

static bool body_fits(struct pass *pass, const struct slot *slot, const convene_slice *body) {
    if (!carries_blocks(pass)) return body->size == pass->own.size;
    return blocks_index(&pass->blocks, body, slot->first, slot->count) == CONVENE_OK;
}

int pass_file(struct pass *pass, int from, const struct coll_tag *tag, const convene_slice *body,
              enum lane *lane) {
    const uint32_t *words = tag->words;
    if (words[TAG_PASS] > pass->blocks.second || words[TAG_LANE] >= LANES || words[TAG_ZERO])
        return CONVENE_EPROTOCOL;
    if (words[TAG_PASS] < pass->blocks.second) return 0;
    *lane = (enum lane)words[TAG_LANE];
    if (words[TAG_INDEX] >= (uint32_t)pass->lanes[*lane].count) return CONVENE_EPROTOCOL;
    int number = pass->lanes[*lane].first + (int)words[TAG_INDEX];
    struct slot *slot = &pass->slots[number];
    if (slot->from != from) return CONVENE_EPROTOCOL;
    if (slot->filled) return 0;
    if (!body_fits(pass, slot, body)) return CONVENE_EPROTOCOL;
    if (body->size) slot->body = slice_hold(*body);
    slot->filled = true;
    return number;
}

bool pass_knows_started(const struct pass *pass, int offset) {
    if (pass->blocks.second) return true;
    const struct slot *slot = &pass->slots[pass->slot_count - 1];
    while (slot->first > offset) slot--;
    return slot->filled;
}

void pass_combine(struct pass *pass, int slot) {
    convene_slice *value = &pass->slots[slot].body;
    if (value->size == 0) return;
    if (pass->call.reduction == COLL_OWN_FUNCTION)
        pass->combine(pass->own.data, value->data, value->size, pass->combine_arg);
    else
        reduce(pass->call.type, pass->call.reduction, pass->own.data, value->data, value->size);
    slice_drop(value);
}

void pass_load_slot(struct pass *pass, int slot) {
    if (pass->slots[slot].body.size) pass->load[pass->load_count++] = pass->slots[slot].body;
}

void pass_load_part(struct pass *pass, int slot, int first, int end) {
    const convene_slice *body = &pass->slots[slot].body;
    int limit = pass->slots[slot].first + pass->slots[slot].count;
    size_t from = blocks_locate(&pass->blocks, body, first, limit);
    size_t to = blocks_locate(&pass->blocks, body, end, limit);
    if (from < to) pass->load[pass->load_count++] = slice_part(*body, from, to - from);
}

void pass_load_below(struct pass *pass, int end) {
    if (!carries_blocks(pass)) return;
    for (int i = 0; i < pass->slot_count && pass->slots[i].first < end; i++) {
        if (pass->slots[i].first + pass->slots[i].count <= end)
            pass_load_slot(pass, i);
        else
            pass_load_part(pass, i, pass->slots[i].first, end);
    }
}

void pass_send(struct pass *pass, int to, enum lane lane, int index, bool expected) {
    struct coll_send send = {
        .to = to,
        .tag.words =
            {[TAG_PASS] = pass->blocks.second, [TAG_LANE] = lane, [TAG_INDEX] = (uint32_t)index},
        .expected = expected,
        .slices = pass->load,
        .slice_count = pass->load_count,
    };
    pass->load_count = 0;
    pass->out->send(pass->out->arg, &send);
}
