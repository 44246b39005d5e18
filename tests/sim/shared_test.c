/* Simulated members that share real memory. */
#include <string.h>

#include "sim/expect.h"

#define SHARING "--set shared_memory=on --warmup 4"

TEST(a_group_on_one_host_sends_nothing_and_pays_for_its_copies) {
    const char *job = "allgather -n 8 --per-host 8 --size 1m --sim shared_copy=1g " SHARING;
    const struct play *play = simulate("%s", job);
    assert_int_equal(play->cost.messages, 0);
    assert_in_range(play->cost.time, SECOND / 1024, SECOND / 1000);
    assert_in_range(simulate("%s --sim cores=2", job)->cost.time, 4 * SECOND / 1024, SECOND / 200);
}

TEST(only_what_leaves_a_host_uses_the_network) {
    const struct play *play = simulate("barrier -n 16 --per-host 4 --set preconnect=on " SHARING);
    assert_true(play->cost.messages > 0);
    assert_int_equal(play->cost.bytes, play->cost.remote_bytes);
}

TEST(the_same_seed_gives_the_same_run) {
    const char *job = "allreduce:size=100k gather -n 12 --per-host 6 --repeat 20 " SHARING;
    const struct play *play = simulate("%s", job);
    uint64_t digest = play->digest;
    int64_t time = play->cost.time;
    play = simulate("%s", job);
    assert_int_equal(play->digest, digest);
    assert_int_equal(play->cost.time, time);
}

/* A cut does not affect shared memory, and the other options would keep a group from getting a
 * segment. */
static bool suits(const char *command) {
    static const char *const words[] = {"partition", "cut:",       "firewall",
                                        "--cold",    "--per-host", "shrink"};
    for (size_t i = 0; i < LENGTH_OF(words); i++)
        if (strstr(command, words[i])) return false;
    return true;
}

TEST(fault_schedules_end_rightly_on_segments_and_rings) {
    for (uint64_t seed = 1; seed <= 800; seed++) {
        char command[COMMAND_MAX];
        schedule_make(seed, command, sizeof command);
        if (suits(command))
            simulate("%s --per-host %s " SHARING, command,
                     seed % 4 ? "100" : "3 --set preconnect=on");
    }
}

TEST_MAIN(CASE(a_group_on_one_host_sends_nothing_and_pays_for_its_copies),
          CASE(only_what_leaves_a_host_uses_the_network), CASE(the_same_seed_gives_the_same_run),
          CASE(fault_schedules_end_rightly_on_segments_and_rings))
