#include "support/services.h"

#include <stdio.h>
#include <stdlib.h>

enum { LARGE = 1500000, SUBMISSIONS = 300 };

void serve_echo(convene_request *request, void *arg) {
    size_t size;
    const void *data = convene_request_data(request, &size);
    assert_non_null(data);
    assert_int_equal((uintptr_t)data % 8, 0);
    if (arg) ++*(int *)arg;
    assert_ok(convene_reply(request, convene_request_rank(request), data, size));
}

void assert_result(const convene_op *op, int rank, const char *text) {
    size_t size;
    const void *data = convene_result(op, rank, &size);
    if (!data) fail_msg("no result of rank %d: %s", rank, convene_op_message(op));
    assert_int_equal((uintptr_t)data % 8, 0);
    assert_int_equal(size, strlen(text));
    assert_memory_equal(data, text, size);
}

void assert_folded(const convene_op *op, const char *lines) {
    char text[1024];
    int length = convene_op_summary(op, text, sizeof text);
    assert_string_equal(text, lines);
    assert_int_equal(length, strlen(lines));
}

void expect_stored(convene_group *group, int rank, const char *key, const char *text) {
    convene_op *op;
    assert_ok(convene_get(group, rank, key, &op));
    op_expect(op, CONVENE_OK);
    assert_result(op, convene_op_owner(op), text);
    convene_op_free(op);
}

static void use_store(convene_group *group, void *block, bool collect) {
    convene_op *op;
    int next = (convene_rank(group) + 1) % convene_size(group);
    size_t size = convene_rank(group) == 1 ? LARGE : 10;
    block_fill(block, size, convene_rank(group), collect);
    assert_ok(convene_put(group, "block", block, size));
    assert_ok(convene_fence(group, collect, &op));
    op_expect(op, CONVENE_OK);
    convene_op_free(op);
    assert_ok(convene_get(group, next, "block", &op));
    op_expect(op, CONVENE_OK);
    assert_block(op, next, next == 1 ? LARGE : 10, collect);
    convene_op_free(op);
    member_barrier(group);
}

static void use_neighbours(convene_group *group) {
    int rank = convene_rank(group);
    int size = convene_size(group);
    convene_op *op;
    assert_ok(convene_neighbours(group, 2, &(int){2 * rank}, sizeof(int), &(int){2 * rank + 1},
                                 sizeof(int), &op));
    op_expect(op, CONVENE_OK);
    assert_int_equal(convene_op_position(op), 2 * rank);
    assert_int_equal(*(const int *)convene_op_left(op, NULL), (2 * (rank + size) - 1) % (2 * size));
    assert_int_equal(*(const int *)convene_op_right(op, NULL), (2 * rank + 2) % (2 * size));
    convene_op_free(op);
}

static void use_call(convene_group *group, void *block) {
    convene_op *op;
    int code;
    size_t size = convene_rank(group) == 1 ? LARGE : 24;
    block_fill(block, size, 0, 0);
    assert_ok(convene_call(group, NULL, "echo", block, size, &op));
    op_expect(op, CONVENE_OK);
    for (int rank = 0; rank < convene_size(group); rank++) {
        size_t got;
        assert_ok(convene_op_code(op, rank, &code));
        assert_int_equal(code, convene_rank(group));
        assert_true(memcmp(convene_result(op, rank, &got), block, size) == 0 && got == size);
    }
    convene_op_free(op);
}

static void use_submissions(convene_group *group, void *block) {
    convene_op *ops[SUBMISSIONS];
    for (int i = 0; i < SUBMISSIONS; i++) {
        size_t size = i == 5 && convene_rank(group) == 2 ? LARGE : (size_t)i;
        block_fill(block, size, 0, i + convene_rank(group));
        assert_ok(convene_submit(group, "echo", block, size, &ops[i]));
    }
    for (int i = 0; i < SUBMISSIONS; i++) {
        int code;
        op_expect(ops[i], CONVENE_OK);
        assert_ok(convene_op_code(ops[i], 0, &code));
        assert_int_equal(code, convene_rank(group));
        assert_block(ops[i], 0, i == 5 && code == 2 ? LARGE : (size_t)i, i + code);
        convene_op_free(ops[i]);
    }
}

/* The larger message waits for its receive. */
static void pass_messages_round(convene_group *group) {
    static const size_t sizes[] = {0, 3 * MIB, 100};
    int rank = convene_rank(group), size = convene_size(group), left = (rank + size - 1) % size;
    void *block = test_malloc(3 * MIB);
    convene_op *sends[LENGTH_OF(sizes)], *op;
    for (int i = 0; i < (int)LENGTH_OF(sizes); i++) {
        block_fill(block, sizes[i], rank, i);
        assert_ok(convene_send(group, (rank + 1) % size, 5, block, sizes[i], &sends[i]));
    }
    test_free(block);
    for (int i = 0; i < (int)LENGTH_OF(sizes); i++) {
        assert_ok(convene_receive(group, i ? left : CONVENE_ANY_RANK, 5, &op));
        assert_ok(convene_wait(op));
        assert_block(op, left, sizes[i], i);
        convene_op_free(op);
    }
    for (size_t i = 0; i < LENGTH_OF(sizes); i++) {
        op_expect(sends[i], CONVENE_OK);
        convene_op_free(sends[i]);
    }
}

void use_all_services(convene_group *group) {
    pass_messages_round(group);
    int served = 0;
    void *block = malloc(LARGE);
    assert_ok(convene_serve(group, "echo", serve_echo, &served));
    use_store(group, block, true);
    use_store(group, block, false);
    use_neighbours(group);
    use_call(group, block);
    use_submissions(group, block);
    member_barrier(group);
    assert_int_equal(served,
                     convene_size(group) * (convene_rank(group) == 0 ? 1 + SUBMISSIONS : 1));
    assert_ok(convene_serve(group, "echo", NULL, NULL));
    free(block);
}
