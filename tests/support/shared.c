#include "support/shared.h"

#include <stdlib.h>

enum { BARRIER, ALLGATHER, ALLGATHER_INTO, ALLREDUCE, ALLREDUCE_INTO, BCAST, BCAST_INTO };

uint64_t shared_ops(const struct member *member) {
    return convene_count(member->context, CONVENE_COUNT_SHARED_OPS);
}

void member_share(struct member *member, convene_group *group) {
    for (uint64_t before = shared_ops(member); shared_ops(member) == before;) member_barrier(group);
}

convene_op *start_kind(convene_group *group, int kind, unsigned char *buffer, size_t size,
                       int root) {
    convene_op *op = NULL;
    unsigned char *result = buffer + align8(size);
    if (kind == BARRIER) assert_ok(convene_barrier(group, &op));
    if (kind == ALLGATHER) assert_ok(convene_allgather(group, buffer, size, &op));
    if (kind == ALLGATHER_INTO) assert_ok(convene_allgather_into(group, buffer, result, size, &op));
    if (kind == ALLREDUCE)
        assert_ok(convene_allreduce(group, buffer, size, CONVENE_UINT8, CONVENE_SUM, &op));
    if (kind == ALLREDUCE_INTO)
        assert_ok(
            convene_allreduce_into(group, buffer, result, size, CONVENE_UINT8, CONVENE_SUM, &op));
    if (kind == BCAST) assert_ok(convene_bcast(group, root, buffer, size, &op));
    if (kind == BCAST_INTO) assert_ok(convene_bcast_into(group, root, buffer, size, &op));
    return op;
}

void member_run_kind(convene_group *group, int kind, size_t size, int round) {
    int members = convene_size(group), root = round % members;
    unsigned char *buffer = malloc(align8(size) * (size_t)(members + 1) + 1);
    unsigned char *block = malloc(size + 1), *sum = calloc(size + 1, 1);
    const unsigned char *result = buffer + align8(size);
    block_fill(buffer, size, convene_rank(group), round);
    convene_op *op = start_kind(group, kind, buffer, size, root);
    op_expect(op, CONVENE_OK);
    for (int rank = 0; rank < members && kind != BARRIER; rank++) {
        block_fill(block, size, rank, round);
        for (size_t at = 0; at < size; at++) sum[at] += block[at];
        if (kind == ALLGATHER || (kind == BCAST && rank == root))
            assert_block(op, rank, size, round);
        if (kind == ALLGATHER_INTO) assert_true(!memcmp(result + (size_t)rank * size, block, size));
        if (kind == BCAST_INTO && rank == root) assert_true(!memcmp(buffer, block, size));
    }
    if (kind == ALLREDUCE) result = convene_result(op, root, NULL);
    if (kind == ALLREDUCE || kind == ALLREDUCE_INTO) assert_true(!memcmp(result, sum, size));
    convene_op_free(op);
    free(buffer);
    free(block);
    free(sum);
}
