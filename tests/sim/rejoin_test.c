/* Collectives after a restarted member has been let back in. */
#include "support/cluster.h"

enum { MEMBERS = 5 };

static convene_op *barrier_on(convene_group *group) {
    convene_op *op;
    assert_ok(convene_barrier(group, &op));
    return op;
}

static void all_pass(convene_group *const groups[MEMBERS], int late_by_seconds) {
    convene_op *ops[MEMBERS];
    for (int rank = 0; rank < MEMBERS; rank++) {
        if (rank == MEMBERS - 1) cluster_run(late_by_seconds * SECOND);
        ops[rank] = barrier_on(groups[rank]);
    }
    for (int rank = 0; rank < MEMBERS; rank++) expect_end(ops[rank], CONVENE_OK, "");
}

static void all_pass_on_world(void) {
    convene_group *groups[MEMBERS];
    for (int rank = 0; rank < MEMBERS; rank++) groups[rank] = world_of(rank);
    all_pass(groups, 0);
}

static void expect_restart(convene_op *op, int restarted) {
    int64_t since = cluster_now();
    op_expect(op, CONVENE_EPEER);
    assert_true(cluster_now() - since < SECOND);
    assert_blames(op, MEMBERS, restarted, CONVENE_DEAD);
    expect_end(op, CONVENE_EPEER, "dead; after a rejoin, collectives need a new group");
}

TEST(a_group_that_the_predecessor_used_fails_at_once_and_says_why) {
    for (int restarted = 0; restarted <= 2; restarted += 2) {
        cluster_start(MEMBERS, "rejoin=on");
        all_pass_on_world();
        all_pass_on_world();
        cluster_restart(restarted);
        expect_restart(barrier_on(world_of(restarted)), restarted);
        for (int rank = 0; rank < MEMBERS; rank++)
            expect_restart(barrier_on(world_of(rank)), restarted);
        cluster_end();
    }
}

TEST(a_collective_that_is_pending_does_not_wait_for_the_successor) {
    cluster_start(MEMBERS, "rejoin=on");
    convene_op *op = barrier_on(world_of(1));
    cluster_run(SECOND);
    cluster_restart(3);
    assert_status(convene_op_status(op), CONVENE_EPEER);
    assert_blames(op, MEMBERS, 3, CONVENE_DEAD);
    convene_op_free(op);
    cluster_end();
}

TEST(a_group_that_is_new_or_was_never_used_serves) {
    cluster_start(MEMBERS, "rejoin=on");
    for (uint32_t tag = 1; tag <= 2; tag++) {
        cluster_restart((int)tag);
        convene_group *groups[MEMBERS];
        for (int rank = 0; rank < MEMBERS; rank++)
            assert_ok(convene_subgroup(world_of(rank), "0-4", tag, &groups[rank]));
        all_pass(groups, 2);
        for (int rank = 0; rank < MEMBERS; rank++) convene_group_free(groups[rank]);
    }
    all_pass_on_world();
    cluster_end();
}

/* Ranks 0 and 1 start afresh together, and only rank 2 remembers the first rank 1. */
TEST(a_successor_that_nobody_told_of_its_predecessor_gets_new_groups) {
    for (uint64_t seed = 1; seed <= 20; seed++) {
        cluster_new(3, seed, "elastic=on");
        assert_ok(convene_sim_start(cluster, CONVENE_SIM_ANY, NULL));
        for (int job = 0; job < 2; job++) {
            convene_group *groups[2];
            convene_op *ops[2];
            cluster_run(30 * SECOND);
            for (int i = 0; i < 2; i++) {
                assert_ok(convene_subgroup(world_of(1 + i), "1-2", 7, &groups[i]));
                ops[i] = barrier_on(groups[i]);
            }
            for (int i = 0; i < 2; i++) expect_end(ops[i], CONVENE_OK, "");
            for (int i = 0; i < 2; i++) convene_group_free(groups[i]);
            for (int rank = 0; rank < 2; rank++) assert_ok(convene_sim_close(cluster, rank));
            cluster_run(10 * SECOND);
            for (int rank = 0; rank < 2; rank++) assert_ok(convene_sim_start(cluster, rank, NULL));
        }
        cluster_end();
    }
}

TEST_MAIN(CASE(a_group_that_the_predecessor_used_fails_at_once_and_says_why),
          CASE(a_collective_that_is_pending_does_not_wait_for_the_successor),
          CASE(a_group_that_is_new_or_was_never_used_serves),
          CASE(a_successor_that_nobody_told_of_its_predecessor_gets_new_groups))
