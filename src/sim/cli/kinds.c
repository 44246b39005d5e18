#include "sim/cli/kinds.h"

#include <stdlib.h>
#include <string.h>

const void *call_block(const struct call *call, int rank, size_t *size) {
    uint64_t hash = hash_mix(call->salt, (uint64_t)rank);
    *size = (size_t)call->step->size;
    if (call->step->uneven) *size = hash >> 60 ? (hash >> 16) % (2 * *size + 1) : 0;
    return call->noise + hash % NOISE_SLACK;
}

static bool is_block_of(const struct call *call, int owner, const convene_op *op, int rank) {
    size_t size, wanted_size;
    const void *block = convene_result(op, rank, &size);
    const void *wanted = call_block(call, owner, &wanted_size);
    return block && (uintptr_t)block % 8 == 0 && size == wanted_size &&
           !memcmp(block, wanted, size);
}

bool call_has_block(const struct call *call, const convene_op *op, int rank) {
    return is_block_of(call, rank, op, rank);
}

static int start_barrier(const struct call *call, convene_op **op) {
    return convene_barrier(call->group, op);
}

static int start_shrink(const struct call *call, convene_op **op) {
    return convene_shrink(call->group, op);
}

static int start_bcast(const struct call *call, convene_op **op) {
    size_t size = 0;
    const void *data = call->rank == call->root ? call_block(call, call->rank, &size) : NULL;
    return convene_bcast(call->group, call->root, data, size, op);
}

static int start_gather(const struct call *call, convene_op **op) {
    size_t size;
    const void *data = call_block(call, call->rank, &size);
    return convene_gather(call->group, call->root, data, size, op);
}

static int start_allgather(const struct call *call, convene_op **op) {
    size_t size;
    const void *data = call_block(call, call->rank, &size);
    return convene_allgather(call->group, data, size, op);
}

/* In an all-to-all, the block from one rank to another has the data of the rank that this
 * returns. */
static int pair_of(int from, int to) { return from + 3 * to; }

static int start_with_blocks(const struct call *call, bool scatters, convene_op **op) {
    const void **blocks = calloc((size_t)call->members, sizeof *blocks);
    size_t *sizes = calloc((size_t)call->members, sizeof *sizes);
    int status = blocks && sizes ? CONVENE_OK : CONVENE_ENOMEM;
    for (int rank = 0; rank < call->members && !status; rank++)
        blocks[rank] = call_block(call, scatters ? rank : pair_of(call->rank, rank), &sizes[rank]);
    if (!status)
        status = scatters ? convene_scatter(call->group, call->root, blocks, sizes, op)
                          : convene_alltoall(call->group, blocks, sizes, op);
    free(blocks);
    free(sizes);
    return status;
}

static int start_scatter(const struct call *call, convene_op **op) {
    if (call->rank != call->root) return convene_scatter(call->group, call->root, NULL, NULL, op);
    return start_with_blocks(call, true, op);
}

static int start_alltoall(const struct call *call, convene_op **op) {
    return start_with_blocks(call, false, op);
}

static bool has_from_each(const struct call *call, const convene_op *op) {
    for (int rank = 0; rank < call->members; rank++)
        if (!is_block_of(call, pair_of(rank, call->rank), op, rank)) return false;
    return true;
}

static unsigned char *lend(const struct call *call, size_t size) {
    free(*call->lent);
    return *call->lent = calloc(size + 1, 1);
}

/* These have the step's size, whether it is uneven or not. */
static const void *even_block(const struct call *call, int rank) {
    size_t size;
    return call_block(call, rank, &size);
}

static int start_bcast_into(const struct call *call, convene_op **op) {
    size_t size = (size_t)call->step->size;
    unsigned char *data = lend(call, size);
    if (!data) return CONVENE_ENOMEM;
    if (call->rank == call->root) memcpy(data, even_block(call, call->root), size);
    return convene_bcast_into(call->group, call->root, data, size, op);
}

static bool is_lent_roots(const struct call *call, const convene_op *op) {
    (void)op;
    return !memcmp(*call->lent, even_block(call, call->root), (size_t)call->step->size);
}

static int start_allgather_into(const struct call *call, convene_op **op) {
    size_t size = (size_t)call->step->size;
    unsigned char *all = lend(call, size * (size_t)call->members);
    if (!all) return CONVENE_ENOMEM;
    return convene_allgather_into(call->group, even_block(call, call->rank), all, size, op);
}

static bool are_lent_everyones(const struct call *call, const convene_op *op) {
    (void)op;
    size_t size = (size_t)call->step->size;
    for (int rank = 0; rank < call->members; rank++)
        if (memcmp(*call->lent + size * (size_t)rank, even_block(call, rank), size) != 0)
            return false;
    return true;
}

enum { COLORS = 3 };

static int start_split(const struct call *call, convene_op **op) {
    return convene_split(call->group, call->rank % COLORS, -call->rank, op);
}

static bool has_its_color(const struct call *call, const convene_op *op) {
    convene_group *group = convene_op_group((convene_op *)op);
    int later = (call->members - 1 - call->rank) / COLORS;
    bool right = group && convene_rank(group) == later &&
                 convene_size(group) == later + 1 + call->rank / COLORS;
    convene_group_free(group);
    return right;
}

/* Rank r gives r + 1 times each term, so that the sum is known without adding. */
static uint64_t term(const struct call *call, size_t index) { return hash_mix(call->salt, index); }

static uint64_t *make_terms(const struct call *call, size_t count) {
    uint64_t *data = (void *)lend(call, count * sizeof *data);
    for (size_t i = 0; data && i < count; i++) data[i] = term(call, i) * ((uint64_t)call->rank + 1);
    return data;
}

static int start_allreduce(const struct call *call, convene_op **op) {
    size_t count = (size_t)call->step->size / sizeof(uint64_t);
    const uint64_t *data = make_terms(call, count);
    if (!data) return CONVENE_ENOMEM;
    return convene_allreduce(call->group, data, count, CONVENE_UINT64, CONVENE_SUM, op);
}

static int start_allreduce_into(const struct call *call, convene_op **op) {
    size_t count = (size_t)call->step->size / sizeof(uint64_t);
    uint64_t *data = make_terms(call, count);
    if (!data) return CONVENE_ENOMEM;
    return convene_allreduce_into(call->group, data, data, count, CONVENE_UINT64, CONVENE_SUM, op);
}

static bool is_sum(const struct call *call, const uint64_t *sum, size_t size) {
    size_t count = (size_t)call->step->size / sizeof *sum;
    uint64_t factor = (uint64_t)call->members * ((uint64_t)call->members + 1) / 2;
    bool right = sum && size == count * sizeof *sum;
    for (size_t i = 0; i < count && right; i++) right = sum[i] == term(call, i) * factor;
    return right;
}

static bool has_sum(const struct call *call, const convene_op *op) {
    size_t size;
    const uint64_t *sum = convene_result(op, call->rank, &size);
    return is_sum(call, sum, size);
}

static bool is_lent_sum(const struct call *call, const convene_op *op) {
    (void)op;
    return is_sum(call, (void *)*call->lent, (size_t)call->step->size & ~(size_t)7);
}

static int start_fence(const struct call *call, convene_op **op) {
    size_t size;
    const void *data = call_block(call, call->rank, &size);
    int status = convene_put(call->group, "block", data, size);
    return status ? status : convene_fence(call->group, true, op);
}

static int start_neighbours(const struct call *call, convene_op **op) {
    size_t size;
    const void *data = call_block(call, call->rank, &size);
    return convene_neighbours(call->group, 1, data, size, data, size, op);
}

static bool has_neighbours(const struct call *call, const convene_op *op) {
    bool right = convene_op_position(op) == call->rank;
    for (int side = -1; side <= 1 && right; side += 2) {
        size_t size, wanted_size;
        const void *value = (side < 0 ? convene_op_left : convene_op_right)(op, &size);
        const void *wanted =
            call_block(call, (call->rank + call->members + side) % call->members, &wanted_size);
        right = value && size == wanted_size && !memcmp(value, wanted, size);
    }
    return right;
}

static bool has_nothing(const struct call *call, const convene_op *op) {
    size_t size;
    return !convene_result(op, call->root, &size);
}

static bool has_roots(const struct call *call, const convene_op *op) {
    return call_has_block(call, op, call->root);
}

static bool has_own(const struct call *call, const convene_op *op) {
    return call_has_block(call, op, call->rank);
}

static bool has_all(const struct call *call, const convene_op *op) {
    for (int rank = 0; rank < call->members; rank++)
        if (!call_has_block(call, op, rank)) return false;
    return true;
}

static bool has_gathered(const struct call *call, const convene_op *op) {
    return call->rank == call->root ? has_all(call, op) : has_nothing(call, op);
}

static int start_get(const struct call *call, convene_op **op) {
    return convene_get(call->group, call->root, SERVICE_NAME, op);
}

static int start_call(const struct call *call, convene_op **op) {
    return convene_call(call->group, NULL, SERVICE_NAME, &call->request, sizeof call->request, op);
}

static int start_submit(const struct call *call, convene_op **op) {
    return convene_submit(call->group, SERVICE_NAME, &call->request, sizeof call->request, op);
}

/* The root sends each member its block, and does not wait for those sends. */
static int start_receive(const struct call *call, convene_op **op) {
    uint32_t tag = (uint32_t)call->request.number;
    for (int rank = 0; call->rank == call->root && rank < call->members; rank++) {
        size_t size;
        const void *data = call_block(call, rank, &size);
        int status = convene_send(call->group, rank, tag, data, size, op);
        convene_op_free(*op);
        *op = NULL;
        if (status) return status;
    }
    return convene_receive(call->group, call->root, tag, op);
}

static bool has_message(const struct call *call, const convene_op *op) {
    size_t size, wanted_size;
    const void *message = convene_result(op, call->root, &size);
    const void *wanted = call_block(call, call->rank, &wanted_size);
    return message && size == wanted_size && !memcmp(message, wanted, size);
}

static bool has_number(const convene_op *op, int rank, int wanted) {
    size_t size;
    const int *number = convene_result(op, rank, &size);
    return number && size == sizeof *number && *number == wanted;
}

static bool has_value(const struct call *call, const convene_op *op) {
    return has_number(op, call->root, call->root);
}

static bool has_replies(const struct call *call, const convene_op *op) {
    int count = call->step->kind->target == TARGET_ALL ? call->members : 1;
    for (int rank = 0, code; rank < count; rank++)
        if (convene_op_code(op, rank, &code) || code != rank % 3 ||
            !has_number(op, rank, call->request.number))
            return false;
    return true;
}

static const struct kind kinds[] = {
    {"barrier", start_barrier, has_nothing, .synchronizes = true},
    {"bcast", start_bcast, has_roots, .synchronizes = false},
    {"gather", start_gather, has_gathered, .synchronizes = false},
    {"scatter", start_scatter, has_own, .synchronizes = false},
    {"allgather", start_allgather, has_all, .synchronizes = true},
    {"allreduce", start_allreduce, has_sum, .synchronizes = true},
    {"alltoall", start_alltoall, has_from_each, .synchronizes = true},
    {"bcast_into", start_bcast_into, is_lent_roots, .synchronizes = false},
    {"allgather_into", start_allgather_into, are_lent_everyones, .synchronizes = true},
    {"allreduce_into", start_allreduce_into, is_lent_sum, .synchronizes = true},
    {"split", start_split, has_its_color, .synchronizes = true},
    {"fence", start_fence, has_nothing, .synchronizes = true},
    {"neighbours", start_neighbours, has_neighbours, .synchronizes = true},
    {"shrink", start_shrink, has_nothing, .shrinks = true},
    {"get", start_get, has_value, .target = TARGET_ROOT},
    {"receive", start_receive, has_message, .target = TARGET_ROOT},
    {"call", start_call, has_replies, .target = TARGET_ALL},
    {"submit", start_submit, has_replies, .target = TARGET_FIRST},
};

int kind_find(const char *name, const struct kind **kind, convene_error *error) {
    char names[256];
    struct text text = text_in(names, sizeof names);
    for (*kind = kinds; *kind < kinds + LENGTH_OF(kinds); ++*kind) {
        if (strcmp((*kind)->name, name) == 0) return CONVENE_OK;
        text_add(&text, "%s%s", *kind == kinds ? "" : ", ", (*kind)->name);
    }
    return error_set(error, CONVENE_EINVAL, "no such operation; there are %s", names);
}
