/* Tests each fate under each algorithm, with the root, an inner member, a leaf or several to
 * blame. */
#include "sim/expect.h"

enum { MEMBERS = 40 };

static const char *const operations[] = {"barrier", "allgather:algorithm=tree:fanout=3",
                                         "allgather:algorithm=ring",
                                         "allgather:algorithm=doubling"};
static const struct {
    const char *ranks;
    int count;
} culprits[] = {{"0", 1}, {"1", 1}, {"39", 1}, {"0-1,17,38", 4}};

static void try_all(const char *fault, const char *options, int status, const char *fate,
                    int64_t least, int64_t most) {
    for (size_t i = 0; i < LENGTH_OF(operations); i++) {
        for (size_t j = 0; j < LENGTH_OF(culprits); j++) {
            const char *ranks = culprits[j].ranks;
            simulate("%s -n %d --warmup 0 --set timeout=5s --fault %s:%s%s", operations[i], MEMBERS,
                     fault, ranks, options);
            expect_report(0, ranks, MEMBERS - culprits[j].count, status, "%s %s", fate, ranks);
            assert_in_range(longest(0), least, most);
        }
    }
}

static void try_at_once(const char *fault, const char *options, int status, const char *fate) {
    try_all(fault, options, status, fate, 0, 3 * SECOND / 2);
}

static void try_at_deadline(const char *fault, const char *options, const char *fate) {
    try_all(fault, options, CONVENE_ETIMEDOUT, fate, 5 * SECOND, 7 * SECOND);
}

TEST(the_dead_are_named_at_once) { try_at_once("crash", "", CONVENE_EPEER, "dead"); }
TEST(the_restarted_count_as_dead) { try_at_once("restart", "", CONVENE_EPEER, "dead"); }
TEST(successors_that_have_met_each_other_still_show_the_deaths) {
    simulate("shrink -n 4 --warmup 0 --set timeout=5s --fault restart:0-1:at=22us:for=4990ms");
    expect_report(0, "0-1", 2, CONVENE_OK, NOBODY);
}
TEST(those_who_left_are_named_at_once) { try_at_once("leave", ":step=0", CONVENE_EPEER, "left"); }
TEST(the_busy_are_late) { try_at_deadline("late", "", "late"); }
TEST(the_stopped_are_late) { try_at_deadline("pause", "", "late"); }
TEST(those_without_power_are_unreachable) { try_at_deadline("poweroff", "", "unreachable"); }
TEST(those_cut_off_are_unreachable) { try_at_deadline("partition", "", "unreachable"); }
TEST(those_who_cannot_answer_are_unreachable) { try_at_deadline("cut", "", "unreachable"); }
TEST(those_who_never_start_are_unseen) { try_at_deadline("absent", "", "unseen"); }

TEST(without_conditions_the_silent_are_unknown) {
    try_at_deadline("poweroff", " --sim conditions=off", "unknown");
}

TEST(a_rendezvous_names_those_who_never_check_in) {
    static const char *const absent[] = {"0", "1", "39", "1-2,17"};
    for (size_t i = 0; i < LENGTH_OF(absent); i++) {
        simulate("barrier -n 40 --wireup root --set timeout=5s --fault absent:%s", absent[i]);
        expect_report(0, NULL, -1, CONVENE_ETIMEDOUT, "unseen %s", absent[i]);
    }
}

TEST(members_may_start_in_any_order) {
    simulate("allgather -n 40 --wireup root --fault absent:0:for=9s --fault absent:1,20:for=3s");
    expect_report(0, NULL, 40, CONVENE_OK, NOBODY);
    simulate("allgather -n 40 --fault absent:0-5:for=9s --fault absent:30:for=12s");
    expect_report(0, NULL, 40, CONVENE_OK, NOBODY);
}

TEST(another_kind_of_call_is_a_mismatch) {
    try_all("mismatch", "", CONVENE_EMISMATCH, "mismatched", 0, 7 * SECOND);
    simulate("allgather -n 9 --fault mismatch:4");
    expect_message(0, NULL, "barrier");
    expect_message(0, NULL, "allgather");
}

TEST(another_algorithm_fanout_or_root_is_a_mismatch) {
    for (int rank = 0; rank < 9; rank += 4) {
        simulate("allgather:algorithm=tree -n 9 --fault mismatch:%d:other=algorithm", rank);
        expect_report(0, NULL, 9, CONVENE_EMISMATCH, "mismatched %d", rank);
        expect_message(0, NULL, "ring");
        expect_message(0, NULL, "tree");
        simulate("barrier:algorithm=tree:fanout=4 -n 9 --fault mismatch:%d:other=fanout", rank);
        expect_report(0, NULL, 9, CONVENE_EMISMATCH, "mismatched %d", rank);
        expect_message(0, NULL, "fanout=2");
        expect_message(0, NULL, "fanout=4");
    }
    const struct play *play = simulate("gather:root=2 -n 9 --fault mismatch:6:other=root");
    assert_status(outcome_of(play, 0, 2)->status, CONVENE_EMISMATCH);
    assert_contains(outcome_of(play, 0, 2)->failure->message, "root 3");
    assert_contains(outcome_of(play, 0, 2)->failure->message, "root 2");
}

TEST(a_message_folds_ranks_and_hosts_into_ranges) {
    simulate("barrier -n 20 --wireup root --warmup 0 --fault late:8-9 --fault poweroff:5");
    expect_report(0, NULL, 17, CONVENE_ETIMEDOUT, "late 8-9; unreachable 5");
    expect_message(0, NULL, "barrier");
    expect_message(0, NULL, "rank 5 (node5) unreachable");
    expect_message(0, NULL, "ranks 8-9 (node[8-9]) late");
}

TEST(a_subgroup_gives_its_own_ranks_and_others_go_on) {
    simulate("barrier:on=4-9:reverse allgather:on=0-5:overlap -n 10 --fault crash:8");
    expect_report(0, NULL, 5, CONVENE_EPEER, "dead 8");
    expect_report(1, NULL, 6, CONVENE_OK, NOBODY);
}

TEST(closing_after_the_failure_brings_no_blame) {
    simulate("allgather -n 40 --close failure --sim jitter=3ms --fault crash:7");
    expect_report(0, NULL, 39, CONVENE_EPEER, "dead 7");
    simulate("barrier -n 40 --close failure --fault late:7 --fault late:0-3:for=10s");
    expect_report(0, NULL, 39, CONVENE_ETIMEDOUT, "late 7");
}

TEST(a_death_spares_what_no_longer_needs_the_dead) {
    simulate("bcast -n 9 --set fanout=8 --fault late:0:for=2s --fault crash:8");
    expect_report(0, "0", 7, CONVENE_OK, NOBODY);
}

TEST(the_busiest_member_has_no_more_to_do_in_a_larger_job) {
    static const char *const faults[] = {"crash:0", "crash:77", "late:77", "poweroff:1"};
    for (size_t i = 0; i < LENGTH_OF(faults); i++) {
        const char *format = "barrier:algorithm=tree:fanout=8 --warmup 0 --set timeout=5s --fault";
        uint64_t small = simulate("%s %s -n 300", format, faults[i])->cost.busiest_messages;
        uint64_t large = simulate("%s %s -n 1500", format, faults[i])->cost.busiest_messages;
        assert_in_range(large, 1, small * 3 / 2);
    }
}

TEST_MAIN(CASE(the_dead_are_named_at_once), CASE(the_restarted_count_as_dead),
          CASE(successors_that_have_met_each_other_still_show_the_deaths),
          CASE(those_who_left_are_named_at_once), CASE(the_busy_are_late),
          CASE(the_stopped_are_late), CASE(those_without_power_are_unreachable),
          CASE(those_cut_off_are_unreachable), CASE(those_who_cannot_answer_are_unreachable),
          CASE(those_who_never_start_are_unseen), CASE(without_conditions_the_silent_are_unknown),
          CASE(a_rendezvous_names_those_who_never_check_in), CASE(members_may_start_in_any_order),
          CASE(another_kind_of_call_is_a_mismatch),
          CASE(another_algorithm_fanout_or_root_is_a_mismatch),
          CASE(a_message_folds_ranks_and_hosts_into_ranges),
          CASE(a_subgroup_gives_its_own_ranks_and_others_go_on),
          CASE(closing_after_the_failure_brings_no_blame),
          CASE(a_death_spares_what_no_longer_needs_the_dead),
          CASE(the_busiest_member_has_no_more_to_do_in_a_larger_job))
