/* Seeded fault schedules. `make soak` runs many more of the same. */
#include "sim/expect.h"

enum { SCHEDULES = 3000, SHOWN = 5 };

TEST(every_schedule_ends_in_a_right_result_or_a_right_report) {
    int failed = 0;
    for (uint64_t seed = 1; seed <= SCHEDULES && failed < SHOWN; seed++)
        failed += !schedule_passes(seed, stderr, NULL);
    assert_int_equal(failed, 0);
}

TEST(the_same_seed_gives_the_same_run) {
    for (uint64_t seed = 1; seed <= 50; seed++) {
        char command[COMMAND_MAX];
        schedule_make(seed, command, sizeof command);
        uint64_t digest = simulate("%s", command)->digest;
        assert_int_equal(simulate("%s", command)->digest, digest);
    }
    uint64_t digest = simulate("barrier -n 4 --seed 1")->digest;
    assert_int_not_equal(simulate("barrier -n 4 --seed 2")->digest, digest);
}

/* A generator that stopped reaching some ending would leave its checks idle. */
TEST(the_schedules_reach_every_fate_and_status) {
    unsigned fates = 0, statuses = 0;
    for (uint64_t seed = 1; seed <= 600; seed++) {
        char command[COMMAND_MAX];
        schedule_make(seed, command, sizeof command);
        for (const struct failure *failure = simulate("%s", command)->failures; failure;
             failure = failure->next) {
            statuses |= 1u << -failure->status;
            for (size_t fate = 0; fate < LENGTH_OF(failure->fates); fate++)
                fates |= (unsigned)!rankset_is_empty(&failure->fates[fate]) << fate;
        }
    }
    assert_int_equal(fates, 0xfe);
    for (int status = CONVENE_ETIMEDOUT; status >= CONVENE_EABORTED; status--)
        assert_true(statuses >> -status & 1);
    assert_true(statuses >> -CONVENE_EQUORUM & 1);
}

TEST_MAIN(CASE(every_schedule_ends_in_a_right_result_or_a_right_report),
          CASE(the_same_seed_gives_the_same_run), CASE(the_schedules_reach_every_fate_and_status))
