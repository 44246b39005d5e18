/* Passing resets, a suspension, a close and a rejoin must not fail a job or lose its data. */
#include "sim/expect.h"
#include "support/cluster.h"

TEST(passing_resets_and_refusals_fail_nothing) {
    static const char *const sides[] = {"0", "3", "0-1", "1:to=2"};
    static const char *const lengths[] = {"1ms", "300ms", "4s"};
    for (size_t i = 0; i < LENGTH_OF(sides) * LENGTH_OF(lengths); i++) {
        simulate("barrier allgather:algorithm=ring call get:root=2 submit shrink barrier -n 4 "
                 "--fault firewall:%s:at=20us:for=%s",
                 sides[i % LENGTH_OF(sides)], lengths[i / LENGTH_OF(sides)]);
        expect_report(6, NULL, 4, CONVENE_OK, NOBODY);
    }
}

TEST(refusals_that_last_count_as_a_death) {
    simulate("barrier -n 4 --fault firewall:3");
    expect_report(0, "3", 3, CONVENE_EPEER, "dead 3");
    assert_in_range(longest(0), 5 * SECOND, 10 * SECOND);
}

TEST(a_killed_member_is_named_at_once_also_with_data_unread) {
    for (int rank = 0; rank < 4; rank++) {
        simulate("allgather -n 4 --fault pause:%d --fault crash:%d:at=1ms", rank, rank);
        expect_report(0, NULL, 3, CONVENE_EPEER, "dead %d", rank);
        assert_in_range(longest(0), 0, 3 * SECOND / 2);
    }
}

/* One member computes for a second longer than the others, and that second follows the pause. */
TEST(a_job_that_is_suspended_as_a_whole_goes_on) {
    static const int lengths[] = {4999, 5001, 7000, 36000000};
    for (size_t i = 0; i < LENGTH_OF(lengths); i++) {
        for (int at = 40; at < 600; at += 40) {
            const struct play *play = simulate(
                "barrier allgather call submit get shrink barrier -n 6 --set timeout=5s %s --fault "
                "pause:0-5:at=%dus:for=%dms --fault late:3:step=0:for=%dms",
                at % 80 ? "--cold --wireup root" : "--warmup 0", at, lengths[i], lengths[i] + 1000);
            if (play->failures) fail_msg("%s", play->failures->message);
            expect_report(6, NULL, 6, CONVENE_OK, NOBODY);
        }
    }
}

enum { GATHERS = 2000, SUBMISSIONS = 1000 };

/* Sends a large block, and then runs a barrier. */
static void warm_up(void) {
    static const char block[20000];
    convene_op *ops[2];
    for (int rank = 0; rank < 2; rank++)
        assert_ok(convene_gather(world_of(rank), 0, block, sizeof block, &ops[rank]));
    for (int rank = 0; rank < 2; rank++) expect_end(ops[rank], CONVENE_OK, "");
    for (int rank = 0; rank < 2; rank++) assert_ok(convene_barrier(world_of(rank), &ops[rank]));
    for (int rank = 0; rank < 2; rank++) expect_end(ops[rank], CONVENE_OK, "");
}

static void note_shutdown(convene_op *op, void *arg) {
    (void)op;
    convene_sim_crash(cluster, *(int *)arg);
}

/* The process exits as soon as its shutdown has ended. */
static convene_op *shut_down_rank_1(void) {
    static int rank = 1;
    convene_op *op;
    assert_ok(convene_shutdown(convene_sim_context(cluster, rank), &op));
    assert_ok(convene_then(op, note_shutdown, &rank));
    return op;
}

/* Rank 1 gets far ahead of a root that computes for that long. */
static convene_op *gather_ahead_and_shut_down(int64_t busy) {
    cluster_start(2, "timeout=30");
    assert_ok(convene_sim_set(cluster, "buffer", "128k", NULL));
    warm_up();
    assert_ok(convene_sim_pause(cluster, 0, true));
    for (int i = 0; i < GATHERS; i++) {
        int block[25] = {i};
        convene_op *op;
        assert_ok(convene_gather(world_of(1), 0, block, sizeof block, &op));
        expect_end(op, CONVENE_OK, "");
    }
    convene_op *shutdown = shut_down_rank_1();
    cluster_run(busy);
    assert_ok(convene_sim_pause(cluster, 0, false));
    return shutdown;
}

/* Returns how many of the gathers succeed on the root, each with the right data. */
static int catch_up(void) {
    int succeeded = 0;
    for (bool is_ok = true; is_ok && succeeded < GATHERS; succeeded += is_ok) {
        convene_op *op;
        assert_ok(convene_gather(world_of(0), 0, "", 0, &op));
        is_ok = convene_wait(op) == CONVENE_OK;
        if (is_ok) assert_int_equal(*(const int *)convene_result(op, 1, NULL), succeeded);
        convene_op_free(op);
    }
    cluster_run(SECOND);
    return succeeded;
}

TEST(gathers_that_succeeded_reach_a_busy_root_after_the_close) {
    convene_op *shutdown = gather_ahead_and_shut_down(8 * SECOND);
    assert_int_equal(catch_up(), GATHERS);
    assert_ok(convene_op_status(shutdown));
    convene_op_free(shutdown);
    cluster_end();
}

TEST(a_shutdown_that_loses_data_fails_and_says_so) {
    convene_op *shutdown = gather_ahead_and_shut_down(90 * SECOND);
    int status = convene_op_status(shutdown);
    assert_int_not_equal(status, CONVENE_EPENDING);
    if (catch_up() < GATHERS) assert_int_not_equal(status, CONVENE_OK);
    if (status) assert_contains(convene_op_message(shutdown), "rank 0");
    convene_op_free(shutdown);
    cluster_end();
}

TEST(submissions_without_a_reply_reach_a_busy_rank_0_after_the_close) {
    int served = 0;
    cluster_start(2, "timeout=30");
    assert_ok(convene_serve(world_of(0), "done", serve_echo, &served));
    assert_ok(convene_sim_pause(cluster, 0, true));
    for (int i = 0; i < SUBMISSIONS; i++)
        assert_ok(convene_submit(world_of(1), "done", &i, sizeof i, NULL));
    convene_op *shutdown = shut_down_rank_1();
    cluster_run(SECOND);
    assert_ok(convene_sim_pause(cluster, 0, false));
    cluster_run(5 * SECOND);
    assert_int_equal(served, SUBMISSIONS);
    assert_ok(convene_op_status(shutdown));
    convene_op_free(shutdown);
    cluster_end();
}

static void fence_on_all(int members, bool collect) {
    convene_op *ops[4];
    for (int rank = 0; rank < members; rank++)
        assert_ok(convene_fence(world_of(rank), collect, &ops[rank]));
    for (int rank = 0; rank < members; rank++) expect_end(ops[rank], CONVENE_OK, "");
}

TEST(after_a_rejoin_and_a_fence_a_get_gives_the_successors_value) {
    for (int collect = 0; collect < 2; collect++) {
        cluster_start(4, "rejoin=on");
        for (int puts = 0; puts < 3; puts++) assert_ok(convene_put(world_of(2), "key", "old", 3));
        expect_stored(world_of(1), 2, "key", "old");
        cluster_restart(2);
        assert_ok(convene_put(world_of(2), "key", "new", 3));
        fence_on_all(4, collect);
        for (int rank = 0; rank < 4; rank++) expect_stored(world_of(rank), 2, "key", "new");
        cluster_end();
    }
}

TEST_MAIN(CASE(passing_resets_and_refusals_fail_nothing), CASE(refusals_that_last_count_as_a_death),
          CASE(a_killed_member_is_named_at_once_also_with_data_unread),
          CASE(a_job_that_is_suspended_as_a_whole_goes_on),
          CASE(gathers_that_succeeded_reach_a_busy_root_after_the_close),
          CASE(a_shutdown_that_loses_data_fails_and_says_so),
          CASE(submissions_without_a_reply_reach_a_busy_rank_0_after_the_close),
          CASE(after_a_rejoin_and_a_fence_a_get_gives_the_successors_value))
