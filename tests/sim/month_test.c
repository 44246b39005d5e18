/* A resource manager's daemons stay as small as they were after their first day.
 * In the environment, MONTH=MEMBERS,DAYS,JOBS picks another run, such as 64,30,1000000. */
#include <stdio.h>
#include <stdlib.h>

#include "support/cluster.h"

enum { NODES = 3 };
#define DAY (86400 * SECOND)

struct launch {
    int job;
    int nodes[NODES];
};

static int members = 8, days = 6, jobs = 6000;
static int reported;
static uint64_t seed = 1;

static void on_barrier(convene_op *op, void *group) {
    convene_context *context = convene_group_context(group);
    if (convene_op_status(op) == CONVENE_OK)
        assert_ok(convene_submit(convene_world(context), "done", "ok", 2, NULL));
    convene_op_free(op);
    convene_group_free(group);
}

/* Now and then a daemon fails to make the group, for which the others send it messages. */
static void on_launch(convene_request *request, void *world) {
    const struct launch *launch = convene_request_data(request, NULL);
    char name[32];
    convene_group *group;
    convene_op *op;
    snprintf(name, sizeof name, "job.%d", launch->job);
    if (launch->job % 50 || convene_rank(world) != launch->nodes[0]) {
        assert_ok(convene_subgroup_named(world, name, launch->nodes, NODES, &group));
        assert_ok(convene_barrier(group, &op));
        assert_ok(convene_then(op, on_barrier, group));
    }
    assert_ok(convene_reply(request, 0, name, strlen(name)));
}

static void start(int rank) {
    assert_ok(convene_sim_start(cluster, rank, NULL));
    assert_ok(convene_serve(world_of(rank), "launch", on_launch, world_of(rank)));
    assert_ok(convene_serve(world_of(rank), "done", serve_echo, &reported));
}

static void launch_job(int job) {
    struct launch launch = {.job = job};
    convene_op *op;
    for (int i = 0, rank = test_random(&seed, members - 1); i < NODES; i++) {
        launch.nodes[i] = 1 + rank % (members - 1);
        rank += 1 + test_random(&seed, (members - 1) / NODES);
    }
    assert_ok(
        convene_call_of(world_of(0), launch.nodes, NODES, "launch", &launch, sizeof launch, &op));
    convene_op_free(op);
}

/* A crash would leave the handles of a running job behind, so daemons are ended between jobs. */
static void live_a_day(int day) {
    int each = jobs / days;
    int away = -1;
    for (int i = 0; i < each; i++) {
        launch_job(day * each + i);
        cluster_run(DAY / each);
        if (i % (each / 16) != each / 32) continue;
        cluster_run(20 * SECOND);
        if (away >= 0) start(away);
        away = away >= 0 ? -1 : test_random(&seed, 4) ? test_random(&seed, members - 1) : 0;
        if (away >= 0)
            (test_random(&seed, 2) ? convene_sim_crash : convene_sim_close)(cluster, away);
        cluster_run(10 * SECOND);
        if (away == 0) start(0);
        if (away == 0) away = -1;
    }
    cluster_run(20 * SECOND);
    if (away >= 0) start(away);
    cluster_run(20 * SECOND);
}

static uint64_t largest(void) {
    uint64_t most = 0;
    for (int rank = 0; rank < members - 1; rank++)
        most = MAX(most, convene_sim_count(cluster, rank, CONVENE_SIM_MEMORY));
    return most;
}

/* The last rank is without power from the first day on, and is still given jobs. */
TEST(memory_is_flat) {
    char *rest = getenv("MONTH");
    if (rest) {
        members = (int)strtol(rest, &rest, 10);
        days = (int)strtol(rest + 1, &rest, 10);
        jobs = (int)strtol(rest + 1, &rest, 10);
    }
    cluster_new(members, 1, "elastic=on timeout=2 heartbeat=60");
    for (int rank = 0; rank < members; rank++) start(rank);
    cluster_run(10 * SECOND);
    convene_sim_power_off(cluster, members - 1);
    uint64_t first = 0;
    for (int day = 0; day < days; day++) {
        live_a_day(day);
        if (day == 0) first = largest();
        print_message(
            "day %d: the largest member has %llu bytes, and all have %llu\n", day + 1,
            (unsigned long long)largest(),
            (unsigned long long)convene_sim_count(cluster, CONVENE_SIM_ANY, CONVENE_SIM_MEMORY));
    }
    assert_in_range(reported, jobs, NODES * jobs);
    /* A short run has less time to grow in. */
    assert_in_range(largest(), 0, first + (rest ? MIB : 64 * KIB));
    cluster_end();
}

static uint64_t used_after_groups(int round) {
    for (int i = 0; i < 1000; i++) {
        char name[32];
        convene_group *group;
        convene_op *op;
        snprintf(name, sizeof name, "job.%d.%d", round, i);
        assert_ok(convene_subgroup_named(world_of(0), name, (int[]){0, 1}, 2, &group));
        assert_ok(convene_bcast(group, 0, "x", 1, &op));
        convene_op_free(op);
        convene_group_free(group);
        cluster_run(10 * SECOND);
    }
    return count_of(0, CONVENE_COUNT_USED_BYTES) + count_of(1, CONVENE_COUNT_USED_BYTES);
}

TEST(groups_that_are_freed_or_never_made_are_forgotten) {
    cluster_start(2, "rejoin=on heartbeat=0 timeout=2");
    uint64_t first = used_after_groups(0);
    assert_in_range(used_after_groups(1), 0, first + first / 5);
    cluster_end();
}

TEST(a_group_is_made_again_after_any_time) {
    convene_group *groups[2];
    convene_op *ops[2];
    cluster_start(2, "rejoin=on heartbeat=0");
    for (int round = 0; round < 8; round++) {
        for (int rank = 0; rank < 2; rank++) {
            assert_ok(convene_subgroup(world_of(rank), "0-1", 7, &groups[rank]));
            assert_ok(convene_barrier(groups[rank], &ops[rank]));
        }
        for (int rank = 0; rank < 2; rank++) expect_end(ops[rank], CONVENE_OK, "");
        /* Only rank 0 makes other groups meanwhile, and so looks at what it may forget. */
        for (int is_freed = 0; is_freed < 2; is_freed++) {
            convene_group *other;
            cluster_run((round >> is_freed & 1 ? 7200 : 600) * SECOND);
            assert_ok(convene_subgroup(world_of(0), "0", 1, &other));
            convene_group_free(other);
            for (int rank = 0; rank < 2 && !is_freed; rank++) {
                world_of(rank);
                convene_group_free(groups[rank]);
            }
        }
    }
    cluster_end();
}

TEST_MAIN(CASE(memory_is_flat), CASE(groups_that_are_freed_or_never_made_are_forgotten),
          CASE(a_group_is_made_again_after_any_time))
