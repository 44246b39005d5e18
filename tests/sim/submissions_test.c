/* Batched submissions. Of 40 members, rank 1 collects for ranks 2 and 3, and rank 4 is its backup.
 */
#include "support/cluster.h"

enum { N = 40 };

static int served;

static void start(int members, const char *settings) {
    cluster_start(members, settings);
    served = 0;
    assert_ok(convene_serve(world_of(0), "echo", serve_echo, &served));
}

static convene_op *submit(int rank, const char *topic) {
    convene_op *op;
    assert_ok(convene_submit(world_of(rank), topic, "text", 4, &op));
    return op;
}

static uint64_t received(int rank) { return count_of(rank, CONVENE_COUNT_MESSAGES_RECEIVED); }

/* Checks which collector one submission from rank 2 and its reply pass through. */
static void expect_way(int by, int not_by) {
    uint64_t before[] = {received(by), received(not_by)};
    int64_t began = cluster_now();
    expect_end(submit(2, "echo"), CONVENE_OK, "");
    assert_in_range(cluster_now() - began, 0, 20 * MILLISECOND);
    assert_int_equal(received(by) - before[0], by == 0 ? 1 : 2);
    assert_int_equal(received(not_by) - before[1], 0);
}

TEST(a_lone_message_leaves_within_the_window_at_any_depth) {
    start(400, "batch_window=100ms");
    for (int rank = 0; rank <= 3; rank++) {
        int64_t began = cluster_now();
        expect_end(submit(rank, "echo"), CONVENE_OK, "");
        assert_in_range(cluster_now() - began, rank ? 99 * MILLISECOND : 0, 101 * MILLISECOND);
    }
    cluster_end();
}

TEST(a_batch_leaves_when_it_is_full) {
    static const char *const settings[] = {"batch_window=1 batch_count=2",
                                           "batch_window=1 batch_size=100"};
    for (size_t i = 0; i < LENGTH_OF(settings); i++) {
        start(N, settings[i]);
        uint64_t before = received(0);
        convene_op *first = submit(2, "echo");
        cluster_run(100 * MILLISECOND);
        assert_int_equal(served, 0);
        convene_op *second = submit(3, "echo");
        cluster_run(MILLISECOND);
        assert_int_equal(received(0) - before, 1);
        assert_result(first, 0, "text");
        assert_result(second, 0, "text");
        convene_op_free(first);
        convene_op_free(second);
        cluster_end();
    }
}

TEST(members_turn_to_the_next_superior_and_return) {
    start(N, "");
    expect_way(1, 4);
    convene_sim_pause(cluster, 1, true);
    expect_end(submit(2, "echo"), CONVENE_OK, "");
    expect_way(0, 4);
    convene_sim_pause(cluster, 1, false);
    cluster_run(SECOND);
    expect_way(1, 4);
    assert_int_equal(served, 4);
    cluster_end();
}

TEST(members_return_to_a_restarted_collector) {
    struct tray tray = {0};
    start(N, "rejoin=on");
    assert_ok(convene_serve(world_of(0), "later", serve_later, &tray));
    convene_op *op = submit(2, "later");
    cluster_run(10 * MILLISECOND);
    cluster_restart(1);
    assert_int_equal(tray.count, 1);
    world_of(0);
    tray_reply(&tray, "once");
    op_expect(op, CONVENE_OK);
    assert_result(op, 0, "once");
    convene_op_free(op);
    expect_end(submit(2, "echo"), CONVENE_OK, "");
    cluster_run(SECOND);
    expect_way(1, 4);
    expect_end(submit(1, "echo"), CONVENE_OK, "");
    cluster_end();
}

TEST(a_collector_without_rank_0_or_without_the_group_is_passed_over) {
    convene_group *groups[2];
    convene_op *op;
    start(N, "");
    assert_ok(convene_subgroup(world_of(2), "0-39", 1, &groups[1]));
    assert_ok(convene_submit(groups[1], "echo", NULL, 0, &op));
    cluster_run(SECOND);
    assert_ok(convene_subgroup(world_of(0), "0-39", 1, &groups[0]));
    assert_ok(convene_serve(groups[0], "echo", serve_echo, NULL));
    expect_end(op, CONVENE_OK, "");
    convene_group_free(groups[0]);
    world_of(2);
    assert_ok(convene_submit(groups[1], "echo", NULL, 0, &op));
    convene_group_free(groups[1]);
    expect_end(op, CONVENE_EPEER, "it has freed the group");

    assert_ok(convene_sim_cut(cluster, "1", "0", NULL));
    assert_ok(convene_sim_cut(cluster, "0", "1", NULL));
    expect_end(submit(2, "echo"), CONVENE_OK, "");
    cluster_end();
}

TEST(the_death_of_rank_0_leaves_it_unknown) {
    start(N, "");
    convene_sim_pause(cluster, 0, true);
    convene_op *ops[] = {submit(1, "echo"), submit(2, "echo")};
    cluster_run(10 * MILLISECOND);
    convene_sim_crash(cluster, 0);
    for (size_t i = 0; i < LENGTH_OF(ops); i++) {
        op_expect(ops[i], CONVENE_EPEER);
        assert_blames(ops[i], N, 0, CONVENE_DEAD);
        expect_end(ops[i], CONVENE_EPEER, "whether it was served is unknown");
    }
    assert_status(convene_submit(world_of(2), "echo", NULL, 0, NULL), CONVENE_EPEER);
    cluster_end();
}

static void serve_on_0(struct tray *tray) {
    assert_ok(convene_serve(world_of(0), "later", serve_later, tray));
}

TEST(submissions_outlast_rank_0_in_order_and_keep_their_ids) {
    for (int closes = 0; closes < 2; closes++) {
        struct tray before = {0}, after = {0};
        start(N, "rejoin=on timeout=20");
        serve_on_0(&before);
        for (int number = 0; number < 600; number++) {
            assert_ok(convene_submit(world_of(2), "later", &number, sizeof number, NULL));
            if (number == 2) cluster_run(SECOND);
            if (number == 2) (closes ? convene_sim_close : convene_sim_crash)(cluster, 0);
            if (number < 10) cluster_run(10 * SECOND * (number > 2));
        }
        assert_int_equal(before.count, 3);
        assert_ok(convene_sim_start(cluster, 0, NULL));
        serve_on_0(&after);
        cluster_run(10 * SECOND);
        for (int i = 0; i < before.count; i++) {
            convene_request_identity ids[] = {convene_request_id(before.requests[i]),
                                              convene_request_id(after.requests[i])};
            assert_memory_equal(&ids[0], &ids[1], sizeof ids[0]);
            assert_true(convene_request_id(after.requests[i + 1]).number > ids[0].number);
        }
        tray_reply(&before, "");
        int next = 0;
        for (; after.count > 0; cluster_run(SECOND)) {
            for (int i = 0; i < after.count; i++)
                assert_int_equal(*(const int *)convene_request_data(after.requests[i], NULL),
                                 next++);
            world_of(0);
            tray_reply(&after, "");
        }
        assert_int_equal(next, 600);
        cluster_end();
    }
}

TEST(a_successor_gets_no_submission_that_has_had_its_reply) {
    start(N, "rejoin=on");
    convene_sim_pause(cluster, 1, true);
    expect_end(submit(2, "echo"), CONVENE_OK, "");
    cluster_restart(0);
    assert_ok(convene_serve(world_of(0), "echo", serve_echo, &served));
    convene_sim_pause(cluster, 1, false);
    cluster_run(10 * SECOND);
    assert_int_equal(served, 1);
    cluster_end();
}

TEST(a_submission_waits_for_the_return_of_rank_0_until_its_deadline) {
    start(N, "rejoin=on timeout=5");
    convene_sim_crash(cluster, 0);
    cluster_run(SECOND);
    convene_op *op = submit(2, "echo");
    op_expect(op, CONVENE_EPEER);
    assert_blames(op, N, 0, CONVENE_DEAD);
    expect_end(op, CONVENE_EPEER, "this was not sent");
    op = submit(2, "echo");
    cluster_restart(0);
    assert_ok(convene_serve(world_of(0), "echo", serve_echo, &served));
    expect_end(op, CONVENE_OK, "");
    assert_int_equal(served, 1);
    cluster_end();
}

TEST(a_submission_waits_for_its_handler_until_its_deadline) {
    start(N, "timeout=1");
    convene_op *brief = submit(2, "new");
    convene_op *longer = submit(2, "new");
    cluster_run(500 * MILLISECOND);
    world_of(2);
    assert_ok(convene_op_set_timeout(longer, 10000));
    expect_end(brief, CONVENE_ETIMEDOUT, "rank 0 (node0) late");
    cluster_run(3 * SECOND);
    assert_ok(convene_serve(world_of(0), "new", serve_echo, &served));
    expect_end(longer, CONVENE_OK, "");
    assert_int_equal(served, 1);
    cluster_end();
}

TEST(a_slow_rank_0_causes_back_pressure) {
    struct tray tray = {0};
    start(N, "memory_limit=1m timeout=1h");
    assert_ok(convene_serve(world_of(0), "later", serve_later, &tray));
    int accepted = 0;
    int status;
    while ((status = convene_submit(world_of(2), "later", NULL, 0, NULL)) == CONVENE_OK)
        if (++accepted % 100 == 0) cluster_run(MILLISECOND);
    assert_status(status, CONVENE_ELIMIT);
    assert_in_range(accepted, 1000, 10000);
    cluster_run(SECOND);
    assert_int_equal(tray.count, 256);
    expect_end(submit(3, "echo"), CONVENE_OK, "");

    uint64_t used = count_of(0, CONVENE_COUNT_USED_BYTES);
    int total = 0;
    for (; tray.count > 0; cluster_run(100 * MILLISECOND)) {
        total += tray.count;
        assert_in_range(count_of(0, CONVENE_COUNT_USED_BYTES), 0, used + used / 8);
        tray_reply(&tray, "");
    }
    assert_int_equal(total, accepted);
    assert_ok(convene_sim_run(cluster, SECOND));
    cluster_end();
}

TEST_MAIN(CASE(a_lone_message_leaves_within_the_window_at_any_depth),
          CASE(a_batch_leaves_when_it_is_full), CASE(members_turn_to_the_next_superior_and_return),
          CASE(members_return_to_a_restarted_collector),
          CASE(a_collector_without_rank_0_or_without_the_group_is_passed_over),
          CASE(the_death_of_rank_0_leaves_it_unknown),
          CASE(submissions_outlast_rank_0_in_order_and_keep_their_ids),
          CASE(a_successor_gets_no_submission_that_has_had_its_reply),
          CASE(a_submission_waits_for_the_return_of_rank_0_until_its_deadline),
          CASE(a_submission_waits_for_its_handler_until_its_deadline),
          CASE(a_slow_rank_0_causes_back_pressure))
