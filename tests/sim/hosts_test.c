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
    /* As much as with one member a host. */
    assert_int_equal(bytes_between_hosts("barrier", PER_HOST, placement),
                     bytes_between_hosts("barrier", 1, placement));
    assert_int_equal(bytes_between_hosts("allreduce", PER_HOST, placement),
                     bytes_between_hosts("allreduce", 1, placement));

    char whole[64];
    snprintf(whole, sizeof whole, "barrier:on=0-%d", MEMBERS - 1);
    assert_int_equal(bytes_between_hosts(whole, PER_HOST, placement),
                     bytes_between_hosts("barrier", 1, placement));

    /* Through the leaders, in stripes, and around the ring. */
    for (uint64_t size = KIB / 2; size <= 32 * KIB; size *= 8) {
        char operation[64];
        snprintf(operation, sizeof operation, "allgather:size=%d", (int)size);
        assert_in_range(bytes_between_hosts(operation, PER_HOST, placement),
                        (HOSTS - 1) * MEMBERS * size, HOSTS * MEMBERS * size * 11 / 10);
    }
}

TEST(ranks_in_blocks) { check_placement("block"); }

TEST(ranks_in_a_round_robin) {
    check_placement("cyclic");
    assert_true(bytes_between_hosts("allgather:size=1024:algorithm=ring", PER_HOST, "cyclic") >
                KIB * MEMBERS * (MEMBERS - 1));
}

TEST_MAIN(CASE(ranks_in_blocks), CASE(ranks_in_a_round_robin))
