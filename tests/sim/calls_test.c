/* Group calls. Of 40 members, rank 0 asks rank 1 to answer for ranks 2 and 3. */
#include "support/cluster.h"

enum { N = 40, MANY = 1024 };

static int served[MANY];

static void serve_nothing(convene_request *request, void *arg) {
    (void)arg;
    assert_ok(convene_reply(request, 0, NULL, 0));
}

static void serve_all(int members) {
    memset(served, 0, sizeof served);
    for (int rank = 0; rank < members; rank++)
        assert_ok(convene_serve(world_of(rank), "echo", serve_echo, &served[rank]));
}

static void start(int members, const char *settings) {
    cluster_start(members, settings);
    serve_all(members);
}

static convene_op *call(int rank, const char *ranks, const char *topic) {
    convene_op *op;
    assert_ok(convene_call(world_of(rank), ranks, topic, NULL, 0, &op));
    return op;
}

static void expect_lines(convene_op *op, int status, const char *lines) {
    op_expect(op, status);
    assert_folded(op, lines);
    convene_op_free(op);
}

TEST(replies_merge_on_the_way_and_a_death_ends_it_at_once) {
    start(MANY, "");
    convene_sim_crash(cluster, 512);
    int64_t began = cluster_now();
    uint64_t bytes = count_of(0, CONVENE_COUNT_BYTES_RECEIVED);
    convene_op *op = call(0, NULL, "echo");
    op_expect(op, CONVENE_EPEER);
    assert_status(convene_op_code(op, 512, NULL), CONVENE_ENOTFOUND);
    assert_null(convene_result(op, 512, NULL));
    assert_result(op, 513, "");
    expect_lines(op, CONVENE_EPEER, "0-511,513-1023: ok\n512: dead\n");
    assert_in_range(cluster_now() - began, 0, SECOND);
    assert_in_range(count_of(0, CONVENE_COUNT_BYTES_RECEIVED) - bytes, 0, 4 * MANY);
    cluster_end();
}

TEST(any_rank_calls_any_ranks) {
    convene_op *op;
    start(N, "");
    assert_ok(convene_call(world_of(7), "3,7,20-39", "echo", "a\nb\n", 4, &op));
    expect_lines(op, CONVENE_OK, "3,7,20-39: code 7: a\\x0ab\n");
    for (int rank = 0; rank < N; rank++)
        assert_int_equal(served[rank], rank == 3 || rank == 7 || rank >= 20);
    cluster_end();
}

TEST(only_a_silent_forwarder_is_blamed_and_nothing_runs_twice) {
    for (int is_off = 0; is_off < 2; is_off++) {
        for (int64_t timeout = 50; timeout <= 5000; timeout *= 100) {
            start(N, "");
            assert_ok(is_off ? convene_sim_power_off(cluster, 1)
                             : convene_sim_pause(cluster, 1, true));
            int64_t began = cluster_now();
            convene_op *op = call(0, NULL, "echo");
            cluster_run(MILLISECOND);
            world_of(0);
            assert_ok(convene_op_set_timeout(op, timeout));
            expect_lines(op, CONVENE_ETIMEDOUT,
                         is_off ? "0,2-39: ok\n1: unreachable\n" : "0,2-39: ok\n1: late\n");
            assert_in_range(cluster_now() - began, timeout * MILLISECOND,
                            (timeout + 1100) * MILLISECOND);
            convene_op_free(
                call(0, "2-3", "other")); /* after which these have forgotten the first */
            cluster_run(SECOND);
            if (!is_off) convene_sim_pause(cluster, 1, false);
            cluster_run(5 * SECOND);
            for (int rank = 2; rank < N; rank++) assert_int_equal(served[rank], 1);
            assert_int_equal(served[1], 0);
            cluster_end();
        }
    }
}

TEST(a_large_request_is_sent_once_to_each_member) {
    static char large[1000000];
    convene_op *op;
    start(N, "grace=10ms");
    for (int rank = 1; rank < N; rank++)
        assert_ok(convene_serve(world_of(rank), "echo", serve_nothing, NULL));
    assert_ok(convene_call(world_of(0), "1-39", "echo", large, sizeof large, &op));
    expect_lines(op, CONVENE_OK, "1-39: ok\n");
    for (int rank = 1; rank < N; rank++)
        assert_int_equal(count_of(rank, CONVENE_COUNT_BYTES_RECEIVED) / sizeof large, 1);
    cluster_end();
}

TEST(a_reply_may_come_later_and_outlives_its_forwarder) {
    struct tray tray = {0};
    start(N, "timeout=1");
    assert_ok(convene_serve(world_of(2), "echo", serve_later, &tray));
    convene_op *op = call(0, NULL, "echo");
    cluster_run(MILLISECOND * 500);
    world_of(0);
    assert_ok(convene_op_set_timeout(op, 20000));
    cluster_run(8 * SECOND);
    convene_sim_crash(cluster, 1);
    world_of(2);
    assert_int_equal(tray.count, 1);
    tray_reply(&tray, "at last");
    expect_lines(op, CONVENE_OK, "0-1,3-39: ok\n2: at last\n");
    assert_int_equal(tray.count, 0);
    cluster_end();
}

TEST(a_request_waits_for_its_handler_and_its_group_until_the_deadline) {
    struct tray tray = {0};
    convene_group *groups[4];
    convene_op *op;
    cluster_start(4, "timeout=2");
    for (int rank = 0; rank < 4; rank++) {
        assert_ok(convene_subgroup_of(world_of(rank), (int[]){3, 2, 1, 0}, 4, 0, &groups[rank]));
        if (rank == 0) assert_ok(convene_call(groups[0], "0-2", "echo", "x", 1, &op));
        if (rank == 0) cluster_run(SECOND);
    }
    assert_ok(convene_serve(groups[1], "echo", serve_echo, NULL));
    assert_ok(convene_serve(groups[2], "echo", serve_later, &tray));
    op_expect(op, CONVENE_ETIMEDOUT);
    assert_contains(convene_op_message(op),
                    "no handler on rank 3; no reply yet from the handler on rank 2");
    expect_lines(op, CONVENE_ETIMEDOUT, "0-1: late\n2: code 3: x\n");
    int late = 0;
    world_of(3);
    assert_ok(convene_serve(groups[3], "echo", serve_echo, &late));
    cluster_run(SECOND);
    assert_int_equal(late, 0);

    convene_group_free(groups[3]);
    world_of(0);
    assert_ok(convene_call(groups[0], "0", "echo", NULL, 0, &op));
    expect_end(op, CONVENE_EPEER, "the group is freed on rank 3");
    convene_sim_crash(cluster, 2);
    cluster_run(SECOND);
    tray_reply(&tray, "after the close");
    for (int rank = 0; rank < 3; rank++) convene_group_free(groups[rank]);
    cluster_end();
}

TEST(a_call_for_no_reply_arrives_though_its_caller_closes) {
    start(N, "");
    convene_sim_pause(cluster, 1, true);
    assert_ok(convene_call(world_of(0), "1-39", "echo", NULL, 0, NULL));
    convene_sim_close(cluster, 0);
    cluster_run(SECOND);
    convene_sim_pause(cluster, 1, false);
    cluster_run(10 * SECOND);
    for (int rank = 1; rank < N; rank++) assert_int_equal(served[rank], 1);
    cluster_end();
}

TEST(a_member_that_never_came_is_unseen) {
    cluster_new(N, 1, "timeout=2");
    for (int rank = 0; rank < N; rank++) {
        if (rank == 1) continue;
        assert_ok(convene_sim_start(cluster, rank, NULL));
        assert_ok(convene_serve(world_of(rank), "echo", serve_echo, NULL));
    }
    expect_lines(call(0, NULL, "echo"), CONVENE_ETIMEDOUT, "0,2-39: ok\n1: unseen\n");
    expect_lines(call(5, NULL, "echo"), CONVENE_ETIMEDOUT, "0,2-39: code 5\n1: unseen\n");
    cluster_end();
}

TEST(calls_are_forgotten_also_behind_a_long_one) {
    start(2, "timeout=1h");
    convene_op *longest = call(0, "1", "never");
    uint64_t used = 0;
    for (int round = 0; round < 2; round++) {
        used = count_of(1, CONVENE_COUNT_USED_BYTES);
        for (int i = 0; i < 500; i++) expect_end(call(0, "1", "echo"), CONVENE_OK, "");
        cluster_run(SECOND);
    }
    assert_in_range(count_of(1, CONVENE_COUNT_USED_BYTES), 0, used + 1024);
    assert_ok(convene_cancel(longest));
    expect_end(longest, CONVENE_ECANCELED, "call \"never\"");
    cluster_end();
}

TEST(a_successor_gets_new_calls_and_none_of_its_predecessor) {
    start(N, "rejoin=on grace=100 timeout=30"); /* so long that rank 1 is not routed around */
    convene_sim_pause(cluster, 1, true);
    convene_op *op = call(0, NULL, "echo");
    cluster_run(MILLISECOND);
    cluster_restart(2);
    assert_ok(convene_serve(world_of(2), "echo", serve_echo, &served[2]));
    convene_sim_pause(cluster, 1, false);
    expect_lines(op, CONVENE_EPEER, "0-1,3-39: ok\n2: dead\n");
    cluster_run(5 * SECOND);
    assert_int_equal(served[2], 0);
    expect_lines(call(0, NULL, "echo"), CONVENE_OK, "0-39: ok\n");
    expect_lines(call(2, NULL, "echo"), CONVENE_OK, "0-39: code 2\n");
    cluster_end();
}

TEST(a_successor_is_served_before_it_has_heard_that_it_is_one) {
    convene_op *op;
    start(N, "rejoin=on");
    convene_sim_pause(cluster, 1, true);
    cluster_restart(2);
    expect_lines(call(2, "0,20", "echo"), CONVENE_OK, "0,20: code 2\n");
    assert_ok(convene_submit(world_of(2), "echo", NULL, 0, &op));
    expect_end(op, CONVENE_OK, "");
    cluster_end();
}

TEST(without_the_setting_a_successor_is_refused) {
    start(4, "");
    cluster_restart(2);
    expect_end(call(2, "0", "echo"), CONVENE_EREFUSED, "restart");
    expect_lines(call(0, NULL, "echo"), CONVENE_EPEER, "0-1,3: ok\n2: dead\n");
    cluster_end();
}

TEST(requests_without_a_handler_wait_at_their_caller_beyond_the_memory_limit) {
    enum { CALLS = 300, SIZE = 10000, LIMIT = 256 * 1024 };
    static const char data[SIZE];
    cluster_start(3, "memory_limit=256k");
    for (int i = 0; i < CALLS; i++)
        assert_ok(convene_call(world_of(1), "2", "echo", data, SIZE, NULL));
    cluster_run(200 * MILLISECOND);
    assert_in_range(count_of(2, CONVENE_COUNT_EARLY_BYTES), SIZE, LIMIT);
    assert_in_range(count_of(2, CONVENE_COUNT_USED_BYTES), SIZE, 2 * LIMIT);
    serve_all(3);
    cluster_run(SECOND);
    assert_int_equal(served[2], CALLS);
    assert_int_equal(count_of(2, CONVENE_COUNT_EARLY_BYTES), 0);
    cluster_end();
}

static void start_all_but(int absent) {
    cluster_new(5, 1, "timeout=2");
    assert_ok(convene_sim_set(cluster, "wireup", "root", NULL));
    for (int rank = 0; rank < 5; rank++)
        if (rank != absent) assert_ok(convene_sim_start(cluster, rank, NULL));
}

TEST(without_the_root_of_a_rendezvous_only_that_is_blamed) {
    start_all_but(0);
    convene_op *ops[] = {call(4, "1-3", "echo"), call(3, "0-2", "echo"), NULL};
    assert_ok(convene_get(world_of(2), 1, "key", &ops[2]));
    for (size_t i = 0; i < LENGTH_OF(ops); i++) {
        op_expect(ops[i], CONVENE_ETIMEDOUT);
        assert_blames(ops[i], 5, 0, CONVENE_UNSEEN);
        convene_op_free(ops[i]);
    }
    cluster_end();
}

TEST(a_close_does_not_wait_for_a_member_that_an_operation_has_blamed) {
    start_all_but(3);
    convene_op *op;
    assert_ok(convene_get(world_of(4), 3, "key", &op));
    expect_end(op, CONVENE_ETIMEDOUT, "rank 3");
    expect_end(call(2, "3", "echo"), CONVENE_ETIMEDOUT, "rank 3");
    for (int rank = 2; rank <= 4; rank += 2) assert_ok(convene_sim_close(cluster, rank));
    cluster_run(SECOND);
    assert_null(convene_sim_context(cluster, 2));
    assert_null(convene_sim_context(cluster, 4));
    cluster_end();
}

TEST_MAIN(CASE(replies_merge_on_the_way_and_a_death_ends_it_at_once),
          CASE(any_rank_calls_any_ranks),
          CASE(only_a_silent_forwarder_is_blamed_and_nothing_runs_twice),
          CASE(a_large_request_is_sent_once_to_each_member),
          CASE(a_reply_may_come_later_and_outlives_its_forwarder),
          CASE(a_request_waits_for_its_handler_and_its_group_until_the_deadline),
          CASE(a_call_for_no_reply_arrives_though_its_caller_closes),
          CASE(a_member_that_never_came_is_unseen),
          CASE(calls_are_forgotten_also_behind_a_long_one),
          CASE(a_successor_gets_new_calls_and_none_of_its_predecessor),
          CASE(a_successor_is_served_before_it_has_heard_that_it_is_one),
          CASE(without_the_setting_a_successor_is_refused),
          CASE(requests_without_a_handler_wait_at_their_caller_beyond_the_memory_limit),
          CASE(without_the_root_of_a_rendezvous_only_that_is_blamed),
          CASE(a_close_does_not_wait_for_a_member_that_an_operation_has_blamed))
