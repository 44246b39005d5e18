/* The cost model, and what a member costs as the job grows. */
#include "sim/expect.h"

#define FREE                                                                                     \
    "--sim cpu=0 --sim wake=0 --sim copy=1000g --sim local_cpu=0 --set algorithm=tree --format " \
    "csv"

static void assert_near(int64_t time, int64_t wanted) {
    assert_in_range(time, wanted, wanted + wanted / 20);
}

TEST(a_message_takes_the_latency) {
    assert_near(simulate("bcast -n 2 " FREE " --sim latency=1ms")->cost.time, MILLISECOND);
    assert_near(simulate("bcast -n 2 --per-host 2 " FREE " --sim local_latency=3ms")->cost.time,
                3 * MILLISECOND);
}

TEST(shared_memory_is_cheaper_only_within_a_host) {
    const char *options = "bcast -n 2 --sim wake=0 --sim copy=1000g --format csv";
    int64_t by_sockets = simulate("%s --per-host 2", options)->cost.time;
    int64_t by_rings = simulate("%s --per-host 2 --sim local=shared", options)->cost.time;
    assert_in_range(by_rings, 900, by_sockets / 4);
    int64_t apart = simulate("%s", options)->cost.time;
    assert_int_equal(simulate("%s --sim local=shared", options)->cost.time, apart);
}

TEST(a_host_sends_and_receives_at_its_bandwidth) {
    const char *options = "-n 5 --set fanout=4 --size 1m --sim bandwidth=1m --sim latency=0 " FREE;
    assert_near(simulate("scatter %s", options)->cost.time, 4 * SECOND);
    assert_near(simulate("gather %s", options)->cost.time, 4 * SECOND);
}

TEST(a_member_pays_for_each_message) {
    const struct play *play = simulate("bcast -n 9 --set fanout=8 " FREE " --sim cpu=1ms");
    assert_near(play->cost.time, 9 * MILLISECOND);
    assert_int_equal(play->cost.messages, 8);
    assert_int_equal(play->cost.root_messages, 8);
    assert_int_equal(play->cost.busiest, 0);
}

TEST(the_members_of_a_host_share_its_cores) {
    const char *options = "bcast -n 9 --set fanout=8 --model loopback " FREE " --sim local_cpu=1ms";
    assert_near(simulate("%s --sim cores=1", options)->cost.time, 16 * MILLISECOND);
    const struct play *play = simulate("%s --sim cores=9", options);
    assert_near(play->cost.time, 9 * MILLISECOND);
    assert_int_equal(play->cost.remote_bytes, 0);
}

TEST(an_idle_member_holds_under_32_kib) {
    for (int members = 16; members <= 4096; members *= 16) {
        const struct play *play = simulate("barrier:on=0 --warmup 0 -n %d", members);
        assert_in_range(play->idle_memory, 1, 32 * KIB);
        assert_in_range(play->root_memory, 1, 32 * KIB);
    }
}

/* Both jobs are too large for every member to get every address. */
TEST(the_root_of_a_rendezvous_works_in_proportion_to_the_job) {
    struct cost small = simulate("barrier:on=0 --warmup 0 --wireup root -n 1100")->wireup;
    struct cost large = simulate("barrier:on=0 --warmup 0 --wireup root -n 2200")->wireup;
    assert_in_range(large.root_frames, 2200, 16 * 2200);
    assert_in_range(large.bytes, 2200, 3 * small.bytes);
}

TEST_MAIN(CASE(a_message_takes_the_latency), CASE(shared_memory_is_cheaper_only_within_a_host),
          CASE(a_host_sends_and_receives_at_its_bandwidth), CASE(a_member_pays_for_each_message),
          CASE(the_members_of_a_host_share_its_cores), CASE(an_idle_member_holds_under_32_kib),
          CASE(the_root_of_a_rendezvous_works_in_proportion_to_the_job))
