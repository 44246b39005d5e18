/* The public collectives: their arguments are checked, and a state machine is started. */
#include "engine/sharing.h"
#include "wire/block_body.h"

#define BLOCK_SIZE_MAX ((size_t)1 << 44)

static int check_block(convene_group *group, const char *name, const void *data, size_t size) {
    if (!data && size)
        return context_refuse(group->context, CONVENE_EINVAL,
                              "%s: the data is NULL, and its size %zu", name, size);
    if (size > BLOCK_SIZE_MAX)
        return context_refuse(group->context, CONVENE_ELIMIT, "%s: the size %zu is above %zu", name,
                              size, BLOCK_SIZE_MAX);
    return CONVENE_OK;
}

static int check_blocks(convene_group *group, const char *name, const struct coll_input *input) {
    if (!input->blocks || !input->sizes)
        return context_refuse(group->context, CONVENE_EINVAL, "%s: %s blocks or sizes are NULL",
                              name, strcmp(name, "scatter") == 0 ? "the root's" : "the");
    int status = CONVENE_OK;
    for (int rank = 0; rank < group->size && status == CONVENE_OK; rank++)
        status = check_block(group, name, input->blocks[rank], input->sizes[rank]);
    return status;
}

/* The input must lie in its own place in the result, or not overlap the result at all. */
static int check_into(convene_group *group, const char *name, const struct coll_call *call,
                      struct coll_input *input) {
    size_t size = input->size, blocks = call->kind == COLL_ALLGATHER_INTO ? (size_t)group->size : 1;
    if (size > BLOCK_SIZE_MAX / blocks)
        return context_refuse(group->context, CONVENE_ELIMIT, "%s: the result's size is above %zu",
                              name, BLOCK_SIZE_MAX);
    if (size == 0) input->into = group; /* any pointer but NULL will do, since no byte is written */
    if (!input->into)
        return context_refuse(group->context, CONVENE_EINVAL, "%s: the result's buffer is NULL",
                              name);
    uintptr_t data = (uintptr_t)input->data, into = (uintptr_t)input->into;
    uintptr_t place = into + (blocks > 1 ? size * (size_t)group->rank : 0);
    if (size == 0 || data == place || data + size <= into || into + size * blocks <= data)
        return CONVENE_OK;
    return context_refuse(group->context, CONVENE_EINVAL,
                          "%s: the data overlaps the result, and is not in its place there", name);
}

static int start(convene_group *group, struct coll_call *call, struct coll_input *input, bool lends,
                 convene_op **op) {
    const char *name = coll_kind_name(call->kind);
    int status = op_check(group, op, name);
    if (status != CONVENE_OK) return status;
    if (call->root < 0 || call->root >= group->size)
        return context_refuse(group->context, CONVENE_EINVAL, "%s: root %d is not within 0-%d",
                              name, call->root, group->size - 1);
    bool is_root = call->root == group->rank;
    if (call->kind == COLL_BCAST && !is_root) *input = (struct coll_input){0};
    status = call->kind == COLL_ALLTOALL || (call->kind == COLL_SCATTER && is_root)
                 ? check_blocks(group, name, input)
                 : check_block(group, name, input->data, input->size);
    if (status == CONVENE_OK && lends) status = check_into(group, name, call, input);
    if (status != CONVENE_OK) return status;
    call->algorithm = (uint8_t)group->settings.algorithm;
    call->fanout = group->settings.fanout;
    return collective_call(group, call, input, op);
}

static int start_plain(convene_group *group, enum coll_kind kind, int root, const void *data,
                       size_t size, convene_op **op) {
    return start(group, &(struct coll_call){.kind = (uint8_t)kind, .root = root},
                 &(struct coll_input){.data = data, .size = size}, false, op);
}

int convene_barrier(convene_group *group, convene_op **op) {
    LOCK_OF(group);
    return start_plain(group, COLL_BARRIER, 0, NULL, 0, op);
}

int convene_bcast(convene_group *group, int root, const void *data, size_t size, convene_op **op) {
    LOCK_OF(group);
    return start_plain(group, COLL_BCAST, root, data, size, op);
}

int convene_gather(convene_group *group, int root, const void *data, size_t size, convene_op **op) {
    LOCK_OF(group);
    return start_plain(group, COLL_GATHER, root, data, size, op);
}

int convene_allgather(convene_group *group, const void *data, size_t size, convene_op **op) {
    LOCK_OF(group);
    return start_plain(group, COLL_ALLGATHER, 0, data, size, op);
}

int convene_scatter(convene_group *group, int root, const void *const *blocks, const size_t *sizes,
                    convene_op **op) {
    LOCK_OF(group);
    return start(group, &(struct coll_call){.kind = COLL_SCATTER, .root = root},
                 &(struct coll_input){.blocks = blocks, .sizes = sizes}, false, op);
}

int convene_alltoall(convene_group *group, const void *const *blocks, const size_t *sizes,
                     convene_op **op) {
    LOCK_OF(group);
    return start(group, &(struct coll_call){.kind = COLL_ALLTOALL},
                 &(struct coll_input){.blocks = blocks, .sizes = sizes}, false, op);
}

int convene_bcast_into(convene_group *group, int root, void *data, size_t size, convene_op **op) {
    LOCK_OF(group);
    return start(group, &(struct coll_call){.kind = COLL_BCAST_INTO, .root = root, .size = size},
                 &(struct coll_input){.data = data, .size = size, .into = data}, true, op);
}

int convene_allgather_into(convene_group *group, const void *data, void *all, size_t size,
                           convene_op **op) {
    LOCK_OF(group);
    return start(group, &(struct coll_call){.kind = COLL_ALLGATHER_INTO, .size = size},
                 &(struct coll_input){.data = data, .size = size, .into = all}, true, op);
}

static int start_allreduce(convene_group *group, struct coll_input *input, bool lends, size_t count,
                           convene_type type, convene_reduction reduction, convene_op **op) {
    int status = op_check(group, op, "allreduce");
    if (status != CONVENE_OK) return status;
    size_t element = coll_element_size(type, reduction);
    if (!element)
        return context_refuse(group->context, CONVENE_EINVAL,
                              "allreduce: there is no reduction %d of type %d", reduction, type);
    input->size = count <= BLOCK_SIZE_MAX ? count * element : count;
    struct coll_call call = {.kind = COLL_ALLREDUCE,
                             .type = (uint8_t)type,
                             .reduction = (uint8_t)reduction,
                             .size = input->size};
    return start(group, &call, input, lends, op);
}

int convene_allreduce(convene_group *group, const void *data, size_t count, convene_type type,
                      convene_reduction reduction, convene_op **op) {
    LOCK_OF(group);
    return start_allreduce(group, &(struct coll_input){.data = data}, false, count, type, reduction,
                           op);
}

int convene_allreduce_into(convene_group *group, const void *data, void *result, size_t count,
                           convene_type type, convene_reduction reduction, convene_op **op) {
    LOCK_OF(group);
    return start_allreduce(group, &(struct coll_input){.data = data, .into = result}, true, count,
                           type, reduction, op);
}

int convene_allreduce_with(convene_group *group, const void *data, size_t size,
                           convene_combine_fn combine, void *arg, convene_op **op) {
    LOCK_OF(group);
    int status = op_check(group, op, "allreduce");
    if (status != CONVENE_OK) return status;
    if (!combine)
        return context_refuse(group->context, CONVENE_EINVAL, "allreduce: `combine` is NULL");
    struct coll_call call = {.kind = COLL_ALLREDUCE, .reduction = COLL_OWN_FUNCTION, .size = size};
    return start(group, &call,
                 &(struct coll_input){.data = data, .size = size, .combine = combine, .arg = arg},
                 false, op);
}

static int start_split(convene_group *group, bool by_host, uint64_t color, int key,
                       convene_op **op) {
    unsigned char choice[SPLIT_SIZE];
    store64(choice + SPLIT_COLOR, color);
    store32(choice + SPLIT_KEY, (uint32_t)key);
    return start(group, &(struct coll_call){.kind = COLL_SPLIT, .type = by_host},
                 &(struct coll_input){.data = choice, .size = sizeof choice}, false, op);
}

int convene_split(convene_group *group, int color, int key, convene_op **op) {
    LOCK_OF(group);
    return start_split(group, false, color < 0 ? SPLIT_NO_COLOR : (uint64_t)color, key, op);
}

int convene_split_by_host(convene_group *group, convene_op **op) {
    LOCK_OF(group);
    int status = op_check(group, op, "split");
    if (status != CONVENE_OK) return status;
    return start_split(group, true, hash_text(group->context->links.options.host) >> 1, 0, op);
}
