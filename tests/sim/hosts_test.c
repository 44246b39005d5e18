/* Under auto, with the layout that wire-up learns, traffic crosses once per host. */
#include <stdio.h>

#include "sim/scenario.h"
#include "support/test.h"

enum { HOSTS = 4, PER_HOST = 8, MEMBERS = HOSTS * PER_HOST };

static uint64_t bytes_between_hosts(const char *operation, int per_host, const char *placement) {
    char command[200];
    snprintf(command, sizeof command, "%s -n %d --per-host %d --sim placement=%s --warmup 2",
             operation, HOSTS * per_host, per_host, placement);
    struct scenario *scenario = scenario_run(command);
    assert_non_null(scenario);
    assert_string_equal(scenario->error.text, "");
    uint64_t bytes = scenario->play.cost.remote_bytes;
    scenario_free(scenario);
    return bytes;
}

static void check_placement(const char *placement) {
    /* The traffic is the same as with one member a host. */
    assert_int_equal(bytes_between_hosts("barrier", PER_HOST, placement),
                     bytes_between_hosts("barrier", 1, placement));
    assert_int_equal(bytes_between_hosts("allreduce", PER_HOST, placement),
                     bytes_between_hosts("allreduce", 1, placement));

    char whole[64];
    snprintf(whole, sizeof whole, "barrier:on=0-%d", MEMBERS - 1);
    assert_int_equal(bytes_between_hosts(whole, PER_HOST, placement),
                     bytes_between_hosts("barrier", 1, placement));

    static const char *const others[] = {"bcast:root=3", "scatter:size=0:root=3",
                                         "alltoall:size=0"};
    for (size_t i = 0; i < LENGTH_OF(others); i++)
        assert_in_range(bytes_between_hosts(others[i], PER_HOST, placement), 1,
                        bytes_between_hosts(others[i], 1, placement) + 8 * MEMBERS);

    /* Every host has members of this group. */
    assert_int_equal(bytes_between_hosts("barrier:on=1-20,22-29:reverse", PER_HOST, placement),
                     bytes_between_hosts("barrier", 1, placement));

    /* Each large block of an all-to-all crosses once if it has to, and else not at all. */
    uint64_t apart = 8 * KIB * MEMBERS * (MEMBERS - PER_HOST);
    assert_in_range(bytes_between_hosts("alltoall:size=8k", PER_HOST, placement), apart,
                    apart + apart / 20);

    /* These sizes go through the leaders, in stripes, and around the ring. */
    for (uint64_t size = KIB / 2; size <= 32 * KIB; size *= 8) {
        char operation[64];
        snprintf(operation, sizeof operation, "allgather:size=%d", (int)size);
        assert_in_range(bytes_between_hosts(operation, PER_HOST, placement),
                        (HOSTS - 1) * MEMBERS * size, HOSTS * MEMBERS * size * 11 / 10);
    }
}

TEST(traffic_crosses_once_per_host_with_ranks_in_blocks) { check_placement("block"); }

TEST(traffic_crosses_once_per_host_in_a_round_robin) {
    check_placement("cyclic");
    assert_true(bytes_between_hosts("allgather:size=1024:algorithm=ring", PER_HOST, "cyclic") >
                KIB * MEMBERS * (MEMBERS - 1));
}

static void assert_runs(const char *command) {
    struct scenario *scenario = scenario_run(command);
    assert_non_null(scenario);
    assert_string_equal(scenario->error.text, "");
    scenario_free(scenario);
}

/* Some members of the group begin before all of the world has joined, and others after. */
TEST(a_subgroup_works_while_the_layout_spreads) {
    static const char *const operations[] = {"barrier", "allgather:size=9k", "alltoall",
                                             "allreduce_into:size=100k", "fence"};
    for (int seed = 0; seed < 100; seed++) {
        char command[200];
        snprintf(command, sizeof command,
                 "%s:on=1-10 -n 12 --per-host 3 --cold --seed %d --fault late:%d:step=0:for=%dus",
                 operations[seed % 5], seed, 1 + seed % 7, 100 << seed % 6);
        assert_runs(command);
    }
}

TEST_MAIN(CASE(a_subgroup_works_while_the_layout_spreads),
          CASE(traffic_crosses_once_per_host_with_ranks_in_blocks),
          CASE(traffic_crosses_once_per_host_in_a_round_robin))
