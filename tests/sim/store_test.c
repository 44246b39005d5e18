/* The store, the neighbour exchange and local tasks. */

#include "support/cluster.h"

enum { N = 4 };

static void put(int rank, const char *key, const char *text) {
    assert_ok(convene_put(world_of(rank), key, text, strlen(text)));
}

static convene_op *get(int rank, int owner, const char *key) {
    convene_op *op;
    assert_ok(convene_get(world_of(rank), owner, key, &op));
    return op;
}

static void fence_all(bool collect) {
    convene_op *ops[N];
    for (int rank = 0; rank < N; rank++)
        assert_ok(convene_fence(world_of(rank), collect, &ops[rank]));
    for (int rank = 0; rank < N; rank++) expect_end(ops[rank], CONVENE_OK, "");
}

TEST(a_collecting_fence_carries_what_is_new_and_gets_are_local) {
    static char large[100000];
    cluster_start(N, "");
    assert_ok(convene_put(world_of(1), "large", large, sizeof large));
    put(1, "again", "first");
    put(2, "empty", "");
    fence_all(true);
    uint64_t bytes = count_of(0, CONVENE_COUNT_BYTES_RECEIVED);
    put(1, "again", "second");
    expect_stored(world_of(0), 1, "again", "first");
    expect_stored(world_of(1), 1, "again", "second");
    fence_all(true);
    assert_in_range(count_of(0, CONVENE_COUNT_BYTES_RECEIVED) - bytes, 1, 1000);

    uint64_t sent = count_of(0, CONVENE_COUNT_MESSAGES_SENT);
    expect_stored(world_of(0), 1, "again", "second");
    expect_stored(world_of(0), 2, "empty", "");
    expect_end(get(0, 1, "large"), CONVENE_OK, "");
    expect_end(get(0, 1, "empty"), CONVENE_ENOTFOUND, "get \"empty\" on world failed");
    assert_int_equal(count_of(0, CONVENE_COUNT_MESSAGES_SENT), sent);
    cluster_end();
}

TEST(gets_after_a_plain_fence_share_a_request_and_are_cached_until_the_next) {
    cluster_start(N, "");
    put(3, "key", "first");
    fence_all(false);
    uint64_t sent = count_of(0, CONVENE_COUNT_MESSAGES_SENT);
    convene_op *ops[] = {get(0, 3, "key"), get(0, 3, "key"), get(0, 3, "key")};
    convene_op_free(ops[0]);
    for (size_t i = 1; i < LENGTH_OF(ops); i++) expect_end(ops[i], CONVENE_OK, "");
    put(3, "key", "second");
    expect_stored(world_of(0), 3, "key", "first");
    assert_int_equal(count_of(0, CONVENE_COUNT_MESSAGES_SENT), sent + 1);
    fence_all(false);
    expect_stored(world_of(0), 3, "key", "second");
    fence_all(true);
    expect_stored(world_of(1), 3, "key", "second");
    cluster_end();
}

TEST(a_get_waits_for_the_put_until_its_deadline) {
    cluster_start(N, "timeout=5");
    convene_op *remote = get(0, 3, "key");
    convene_op *own = get(3, 3, "key");
    convene_op *missing = get(0, 3, "never");
    cluster_run(2 * SECOND);
    assert_status(convene_op_status(remote), CONVENE_EPENDING);
    put(3, "key", "value");
    op_expect(remote, CONVENE_OK);
    assert_result(remote, 3, "value");
    assert_result(own, 3, "value");
    assert_null(convene_result(remote, 0, NULL));
    convene_op_free(remote);
    convene_op_free(own);
    op_expect(missing, CONVENE_ETIMEDOUT);
    assert_blames(missing, N, 3, CONVENE_LATE);
    expect_end(missing, CONVENE_ETIMEDOUT, " s: rank 3 (node3) late; it has not put that key");
    cluster_end();
}

TEST(a_waiting_get_is_answered_though_memory_runs_out_at_the_put) {
    static char large[100000];
    for (uint64_t nth = 1; nth <= 5; nth++) {
        cluster_start(2, "");
        convene_op *op = get(0, 1, "key");
        cluster_run(SECOND);
        convene_sim_fail_allocation(cluster, 1, nth);
        if (convene_put(world_of(1), "key", large, sizeof large) == CONVENE_ENOMEM)
            assert_ok(convene_put(world_of(1), "key", large, sizeof large));
        expect_end(op, CONVENE_OK, "");
        cluster_end();
    }
}

TEST(a_get_without_an_owner_takes_the_lowest_that_is_known) {
    cluster_start(N, "");
    put(3, "key", "three");
    put(2, "key", "two");
    expect_end(get(0, CONVENE_ANY_RANK, "key"), CONVENE_ENOTFOUND, "no rank is known");
    expect_stored(world_of(3), CONVENE_ANY_RANK, "key", "three");
    fence_all(true);
    for (int rank = 0; rank < N; rank++)
        expect_stored(world_of(rank), CONVENE_ANY_RANK, "key", "two");
    cluster_end();
}

TEST(an_owner_that_is_gone_or_silent_is_named) {
    cluster_start(N, "timeout=2");
    put(1, "key", "outlives");
    fence_all(true);
    convene_sim_crash(cluster, 1);
    expect_stored(world_of(0), 1, "key", "outlives");
    cluster_end();

    static const convene_fate fates[] = {CONVENE_DEAD, CONVENE_LEFT, CONVENE_LATE,
                                         CONVENE_UNREACHABLE};
    for (size_t i = 0; i < LENGTH_OF(fates); i++) {
        cluster_start(N, "timeout=2");
        convene_op *op = get(2, 1, "key");
        cluster_run(MILLISECOND);
        if (i == 0) convene_sim_crash(cluster, 1);
        if (i == 1) convene_sim_close(cluster, 1);
        if (i == 2) convene_sim_pause(cluster, 1, true);
        if (i == 3) convene_sim_power_off(cluster, 1);
        op_expect(op, i < 2 ? CONVENE_EPEER : CONVENE_ETIMEDOUT);
        assert_blames(op, N, 1, fates[i]);
        convene_op_free(op);
        cluster_end();
    }
}

TEST(what_a_failed_fence_carried_goes_with_the_next) {
    cluster_start(N, "timeout=1");
    put(0, "key", "value");
    convene_op *ops[N];
    for (int rank = 0; rank < N; rank++) {
        if (rank == N - 1) cluster_run(5 * SECOND);
        assert_ok(convene_fence(world_of(rank), true, &ops[rank]));
    }
    for (int rank = 0; rank < N; rank++)
        expect_end(ops[rank], CONVENE_ETIMEDOUT, "rank 3 (node3) late");
    fence_all(true);
    convene_sim_crash(cluster, 0);
    expect_stored(world_of(3), 0, "key", "value");
    cluster_end();
}

TEST(data_goes_with_its_group) {
    static char large[1000000];
    cluster_start(2, "");
    convene_group *groups[2];
    convene_op *op;
    assert_ok(convene_subgroup(world_of(0), "0-1", 1, &groups[0]));
    assert_ok(convene_get(groups[0], 1, "key", &op));
    cluster_run(SECOND);
    uint64_t used = count_of(1, CONVENE_COUNT_USED_BYTES);
    assert_ok(convene_subgroup(world_of(1), "0-1", 1, &groups[1]));
    assert_ok(convene_put(groups[1], "key", large, sizeof large));
    expect_end(op, CONVENE_OK, "");
    assert_ok(convene_get(groups[0], 1, "other", &op));
    cluster_run(SECOND);
    world_of(1);
    convene_group_free(groups[1]);
    convene_group_free(groups[0]);
    expect_end(op, CONVENE_EPEER, "it has freed the group");
    cluster_run(SECOND);
    for (int rank = 0; rank < 2; rank++)
        assert_in_range(count_of(rank, CONVENE_COUNT_USED_BYTES), 0, used + 4096);
    cluster_end();
}

TEST(wrong_arguments_are_refused_by_name) {
    static char key[CONVENE_NAME_MAX + 2];
    cluster_start(1, "");
    convene_group *world = world_of(0);
    convene_op *op;
    memset(key, 'k', CONVENE_NAME_MAX);
    put(0, key, "longest");
    expect_stored(world, 0, key, "longest");
    key[CONVENE_NAME_MAX] = 'k';
    assert_status(convene_put(world, key, "", 0), CONVENE_ELIMIT);
    assert_status(convene_put(world, "", "", 0), CONVENE_EINVAL);
    assert_status(convene_put(world, "key", NULL, 1), CONVENE_EINVAL);
    assert_status(convene_put(world, "key", "", CONVENE_VALUE_MAX + 1), CONVENE_ELIMIT);
    assert_status(convene_get(world, 1, "key", &op), CONVENE_EINVAL);
    assert_status(convene_neighbours(world, -1, "", 0, "", 0, &op), CONVENE_EINVAL);
    assert_status(convene_task_fence(world, 1, true, &op), CONVENE_EINVAL);
    assert_status(convene_submit(world, NULL, "", 0, &op), CONVENE_EINVAL);
    assert_status(convene_call(world, "0-1", "topic", "", 0, &op), CONVENE_EINVAL);
    assert_contains(convene_last_error(convene_group_context(world)), "call: ");
    assert_null(op);
    cluster_end();
}

static void assert_place(const convene_op *op, int position, int tasks, int total) {
    assert_int_equal(convene_op_position(op), position);
    assert_int_equal(*(const int *)convene_op_left(op, NULL), (position + total - 1) % total);
    assert_int_equal(*(const int *)convene_op_right(op, NULL), (position + tasks) % total);
}

TEST(neighbours_skip_members_without_tasks_and_cost_the_same_at_any_size) {
    for (int members = 1; members < 400; members = 4 * members + 1) {
        convene_op *ops[400];
        int positions[400 + 1] = {0};
        uint64_t seed = (uint64_t)members;
        cluster_start(members, "");
        uint64_t bytes = count_of(0, CONVENE_COUNT_BYTES_RECEIVED);
        for (int rank = 0; rank < members; rank++) {
            int tasks = test_random(&seed, 3) + (rank == members / 2);
            positions[rank + 1] = positions[rank] + tasks;
            assert_ok(convene_neighbours(world_of(rank), tasks, &positions[rank], sizeof(int),
                                         &(int){positions[rank + 1] - 1}, sizeof(int), &ops[rank]));
        }
        for (int rank = 0; rank < members; rank++) {
            op_expect(ops[rank], CONVENE_OK);
            assert_place(ops[rank], positions[rank], positions[rank + 1] - positions[rank],
                         positions[members]);
            convene_op_free(ops[rank]);
        }
        assert_in_range(count_of(0, CONVENE_COUNT_BYTES_RECEIVED) - bytes, 0, 16 * 40);
        cluster_end();
    }
}

TEST(tasks_stand_on_the_ring_in_order_whenever_they_arrive) {
    enum { TASKS = 3 };
    convene_op *ops[N * TASKS];
    cluster_start(N, "");
    for (int rank = 0; rank < N; rank++) assert_ok(convene_group_set_tasks(world_of(rank), TASKS));
    for (int place = N * TASKS; place-- > 0;)
        assert_ok(convene_task_neighbours(world_of(place / TASKS), place % TASKS, &place,
                                          sizeof place, &ops[place]));
    for (int place = 0; place < N * TASKS; place++) {
        op_expect(ops[place], CONVENE_OK);
        assert_place(ops[place], place, 1, N * TASKS);
        convene_op_free(ops[place]);
    }
    cluster_end();
}

TEST(a_task_that_is_missing_or_arrives_twice_is_named) {
    convene_op *other, *ops[3], *refused;
    cluster_start(2, "timeout=2");
    convene_context *context = convene_sim_context(cluster, 1);
    assert_ok(convene_group_set_tasks(world_of(1), 3));
    assert_ok(convene_fence(world_of(0), true, &other));
    assert_ok(convene_task_fence(world_of(1), 0, true, &ops[0]));
    assert_ok(convene_task_fence(world_of(1), 2, true, &ops[2]));
    assert_status(convene_task_fence(world_of(1), 2, true, &refused), CONVENE_EINVAL);
    assert_contains(convene_last_error(context), "task 2 has arrived twice");
    assert_status(convene_task_fence(world_of(1), 1, false, &refused), CONVENE_EMISMATCH);
    assert_status(convene_group_set_tasks(world_of(1), 2), CONVENE_EINVAL);
    expect_end(other, CONVENE_ETIMEDOUT, "rank 1 (node1) late");
    expect_end(ops[0], CONVENE_ETIMEDOUT, "its task 1 has not arrived");
    expect_end(ops[2], CONVENE_ETIMEDOUT, "its task 1 has not arrived");

    /* The straggler makes the member's call, so the next fence is in step. */
    cluster_run(10 * MILLISECOND);
    assert_ok(convene_task_fence(world_of(1), 1, true, &ops[1]));
    expect_end(ops[1], CONVENE_ETIMEDOUT, "rank 1 (node1) late");
    assert_ok(convene_fence(world_of(0), true, &other));
    for (int task = 0; task < 3; task++) {
        put(1, (char[]){(char)('a' + task), '\0'}, "task's");
        assert_ok(convene_task_fence(world_of(1), task, true, &ops[task]));
    }
    expect_end(other, CONVENE_OK, "");
    for (int task = 0; task < 3; task++) expect_end(ops[task], CONVENE_OK, "");
    expect_stored(world_of(0), 1, "c", "task's");

    for (int task = 0; task < 3; task++)
        assert_ok(convene_task_fence(world_of(1), task, true, &ops[task]));
    for (int task = 0; task < 3; task++)
        expect_end(ops[task], CONVENE_ETIMEDOUT, "rank 0 (node0) late");
    cluster_end();
}

TEST_MAIN(CASE(a_collecting_fence_carries_what_is_new_and_gets_are_local),
          CASE(gets_after_a_plain_fence_share_a_request_and_are_cached_until_the_next),
          CASE(a_get_waits_for_the_put_until_its_deadline),
          CASE(a_waiting_get_is_answered_though_memory_runs_out_at_the_put),
          CASE(a_get_without_an_owner_takes_the_lowest_that_is_known),
          CASE(an_owner_that_is_gone_or_silent_is_named),
          CASE(what_a_failed_fence_carried_goes_with_the_next), CASE(data_goes_with_its_group),
          CASE(wrong_arguments_are_refused_by_name),
          CASE(neighbours_skip_members_without_tasks_and_cost_the_same_at_any_size),
          CASE(tasks_stand_on_the_ring_in_order_whenever_they_arrive),
          CASE(a_task_that_is_missing_or_arrives_twice_is_named))
