/* Elastic jobs, heartbeats, and groups that outlast a restart. */
#include "support/cluster.h"

enum { N = 20, EVENTS = CONVENE_EVENT_RECOVERED + 1, WEEK = 7 * 24 * 3600 };

/* How often all members together have had each event, by the rank that it is about. */
static int events[EVENTS][N];

static void count_event(convene_event event, int rank, void *arg) {
    (void)arg;
    if (rank >= 0) events[event][rank]++;
}

static void count_events_of(int first, int last) {
    memset(events, 0, sizeof events);
    for (int rank = first; rank <= last; rank++)
        assert_ok(convene_on_event(convene_sim_context(cluster, rank), count_event, NULL));
}

static convene_fate fate_of(int rank) {
    return convene_member_fate(convene_sim_context(cluster, 0), rank);
}

static void barrier_among(const char *name, const int *ranks, int count) {
    convene_group *groups[N];
    convene_op *ops[N];
    for (int i = 0; i < count; i++) {
        assert_ok(convene_subgroup_named(world_of(ranks[i]), name, ranks, count, &groups[i]));
        assert_ok(convene_barrier(groups[i], &ops[i]));
    }
    for (int i = 0; i < count; i++) expect_end(ops[i], CONVENE_OK, "");
    for (int i = 0; i < count; i++) convene_group_free(groups[i]);
}

TEST(whoever_is_up_works_and_a_node_joins_a_week_later) {
    cluster_new(N, 1, "elastic=on heartbeat=1h");
    assert_ok(convene_sim_start(cluster, 0, NULL));
    assert_ok(convene_sim_start(cluster, 7, NULL));
    barrier_among("job.1", (int[]){7, 0}, 2);
    assert_in_range(cluster_now(), 0, SECOND / 2);
    assert_int_equal(fate_of(7), CONVENE_PRESENT);
    assert_int_equal(fate_of(9), CONVENE_UNSEEN);
    count_events_of(0, 0);
    cluster_run(WEEK * SECOND);
    assert_ok(convene_sim_start(cluster, 9, NULL));
    barrier_among("job.2", (int[]){0, 7, 9}, 3);
    assert_int_equal(events[CONVENE_EVENT_REJOINED][9], 1);
    assert_int_equal(fate_of(9), CONVENE_PRESENT);
    assert_int_equal(fate_of(N), CONVENE_UNKNOWN);
    cluster_end();
}

TEST(heartbeats_find_a_hung_and_a_powerless_node_while_nothing_is_pending) {
    cluster_start(N, "rejoin=on");
    count_events_of(0, N - 1);
    assert_ok(convene_sim_pause(cluster, 5, true));
    assert_ok(convene_sim_power_off(cluster, 12));
    cluster_run(25 * SECOND);
    assert_int_equal(fate_of(5), CONVENE_LATE);
    assert_int_equal(fate_of(12), CONVENE_UNREACHABLE);
    assert_int_equal(events[CONVENE_EVENT_SUSPECTED][5], N - 2);
    assert_int_equal(events[CONVENE_EVENT_DEAD][12], 0);
    assert_ok(convene_sim_pause(cluster, 5, false));
    cluster_run(20 * SECOND);
    assert_int_equal(fate_of(5), CONVENE_PRESENT);
    assert_int_equal(events[CONVENE_EVENT_RECOVERED][5], N - 2);
    for (int rank = 0; rank < N; rank++)
        if (rank != 5 && rank != 12) assert_int_equal(events[CONVENE_EVENT_SUSPECTED][rank], 0);
    cluster_end();
}

TEST(a_member_that_was_cut_off_misleads_nobody) {
    cluster_start(N, "rejoin=on");
    count_events_of(0, N - 2);
    assert_ok(convene_sim_cut(cluster, "19", NULL, NULL));
    assert_ok(convene_sim_cut(cluster, NULL, "19", NULL));
    cluster_run(60 * SECOND);
    assert_ok(convene_sim_heal(cluster, "19", NULL, NULL));
    assert_ok(convene_sim_heal(cluster, NULL, "19", NULL));
    cluster_run(30 * SECOND);
    for (int rank = 0; rank < N; rank++) {
        assert_int_equal(events[CONVENE_EVENT_SUSPECTED][rank], rank == 19 ? N - 1 : 0);
        assert_int_equal(convene_member_fate(convene_sim_context(cluster, 19), rank),
                         CONVENE_PRESENT);
    }
    cluster_end();
}

static uint64_t most_frames_in_a_minute(int members) {
    static uint64_t before[2000];
    uint64_t most = 0;
    cluster_start(members, "rejoin=on");
    cluster_run(12 * SECOND);
    for (int rank = 0; rank < members; rank++)
        before[rank] = count_of(rank, CONVENE_COUNT_FRAMES_SENT);
    cluster_run(60 * SECOND);
    for (int rank = 0; rank < members; rank++)
        most = MAX(most, count_of(rank, CONVENE_COUNT_FRAMES_SENT) - before[rank]);
    cluster_end();
    return most;
}

TEST(a_heartbeat_costs_a_member_no_more_in_a_larger_job) {
    uint64_t small = most_frames_in_a_minute(280);
    assert_in_range(small, 12, 12 * 2 * 20);
    assert_in_range(most_frames_in_a_minute(2000), 12, small);
}

TEST(calls_on_a_subgroup_reach_a_restarted_member) {
    convene_group *groups[2];
    convene_op *op;
    cluster_start(N, "rejoin=on");
    assert_ok(convene_subgroup(world_of(1), "1-2", 3, &groups[0]));
    cluster_restart(2);
    assert_ok(convene_subgroup(world_of(2), "1-2", 3, &groups[1]));
    for (int i = 0; i < 2; i++) assert_ok(convene_serve(groups[i], "echo", serve_echo, NULL));
    for (int i = 0; i < 2; i++) {
        assert_ok(convene_call(groups[i], "0-1", "echo", "x", 1, &op));
        expect_end(op, CONVENE_OK, "");
    }
    for (int i = 0; i < 2; i++) convene_group_free(groups[i]);
    cluster_end();
}

TEST(a_name_tells_groups_apart_and_shows_in_messages) {
    convene_group *groups[2];
    convene_op *op;
    cluster_start(2, "timeout=1");
    assert_status(convene_subgroup_named(world_of(0), "", (int[]){0}, 1, groups), CONVENE_EINVAL);
    assert_ok(convene_subgroup_named(world_of(0), "job\033.1", (int[]){0, 1}, 2, &groups[0]));
    assert_ok(convene_subgroup_named(world_of(1), "job.2", (int[]){0, 1}, 2, &groups[1]));
    assert_ok(convene_barrier(groups[0], &op));
    expect_end(op, CONVENE_ETIMEDOUT, "barrier 1 on group \"job?.1\" failed");
    for (int i = 0; i < 2; i++) convene_group_free(groups[i]);
    cluster_end();
}

TEST(the_highest_ranks_find_each_other_above_hundreds_of_stopped_ones) {
    enum { ALL = 700, STOPPED = 533 };
    cluster_start(ALL, "rejoin=on");
    for (int rank = 0; rank < STOPPED; rank++) assert_ok(convene_sim_pause(cluster, rank, true));
    cluster_run(30 * SECOND);
    for (int rank = STOPPED; rank < ALL; rank++)
        assert_int_not_equal(convene_member_fate(convene_sim_context(cluster, rank), 2),
                             CONVENE_PRESENT);
    cluster_end();
}

TEST_MAIN(CASE(whoever_is_up_works_and_a_node_joins_a_week_later),
          CASE(heartbeats_find_a_hung_and_a_powerless_node_while_nothing_is_pending),
          CASE(a_member_that_was_cut_off_misleads_nobody),
          CASE(a_heartbeat_costs_a_member_no_more_in_a_larger_job),
          CASE(calls_on_a_subgroup_reach_a_restarted_member),
          CASE(a_name_tells_groups_apart_and_shows_in_messages),
          CASE(the_highest_ranks_find_each_other_above_hundreds_of_stopped_ones))
