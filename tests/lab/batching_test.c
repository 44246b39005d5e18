/* What batching saves rank 0, when each of 16,384 simulated members submits once. */
#include <stdio.h>

#include "support/cluster.h"

enum { MEMBERS = 16384 };

static void submit(void *world) { assert_ok(convene_submit(world, "echo", "done", 4, NULL)); }

/* Counts both received and sent messages. The members submit at random moments within `spread`
 * microseconds. */
static uint64_t messages_at_rank_0(int spread) {
    int served = 0;
    uint64_t seed = 1;
    assert_ok(convene_serve(world_of(0), "echo", serve_echo, &served));
    uint64_t before =
        count_of(0, CONVENE_COUNT_MESSAGES_RECEIVED) + count_of(0, CONVENE_COUNT_MESSAGES_SENT);
    for (int rank = 0; rank < MEMBERS; rank++)
        assert_ok(convene_sim_after(cluster, rank, test_random(&seed, spread) * MICROSECOND, submit,
                                    world_of(rank)));
    assert_ok(convene_sim_run(cluster, CONVENE_SIM_FOREVER));
    assert_int_equal(served, MEMBERS);
    return count_of(0, CONVENE_COUNT_MESSAGES_RECEIVED) + count_of(0, CONVENE_COUNT_MESSAGES_SENT) -
           before;
}

TEST(batching_saves_rank_0_twenty_times_the_messages) {
    cluster_start(MEMBERS, "batch_count=1");
    uint64_t without = messages_at_rank_0(1);
    cluster_end();
    cluster_start(MEMBERS, "");
    for (int spread = 1; spread <= 50000; spread *= spread == 1 ? 10000 : 5) {
        uint64_t with = messages_at_rank_0(spread);
        printf("# within %d us: %llu messages at rank 0, and %llu without batching\n", spread,
               (unsigned long long)with, (unsigned long long)without);
        assert_true(20 * with <= without);
    }
    cluster_end();
}

TEST_MAIN(CASE(batching_saves_rank_0_twenty_times_the_messages))
