/* The members of a host check in with rank 0 together. In these runs the first to start on a host
 * is its delegate, unless it is a child of rank 0. */
#include "sim/expect.h"

#define JOB "barrier --wireup root --set timeout=5s"
#define HOSTS_OF_8 JOB " -n 64 --per-host 8 --cold"

static uint64_t root_frames(int hosts, int per_host, const char *options) {
    return simulate("barrier:on=0 --wireup root --warmup 0 -n %d --per-host %d %s",
                    hosts * per_host, per_host, options)
        ->wireup.root_frames;
}

TEST(the_root_works_for_each_host_and_not_for_each_member) {
    enum { FOR_ITS_CHILDREN = 16 * 12, FOR_A_HOST = 10 };
    static const char *const options[] = {"--sim placement=block", "--sim placement=cyclic",
                                          "--set encrypt=on"};
    for (size_t i = 0; i < LENGTH_OF(options); i++)
        assert_in_range(root_frames(8, 64, options[i]), 8, FOR_ITS_CHILDREN + 8 * FOR_A_HOST);
    assert_in_range(root_frames(8, 256, options[0]), 8, FOR_ITS_CHILDREN + 8 * FOR_A_HOST);
    assert_in_range(root_frames(64, 16, options[0]), 64, FOR_ITS_CHILDREN + 64 * FOR_A_HOST);
}

TEST(a_delegate_that_never_starts_is_replaced) {
    simulate(HOSTS_OF_8 " --fault absent:24");
    expect_report(0, "24", 63, CONVENE_ETIMEDOUT, "unseen 24");
}

/* The delegate fails before its guests have come, while they wait for it, and after rank 0 has
 * accepted them. */
TEST(a_delegate_that_fails_is_named_and_its_guests_are_not) {
    static const char *const faults[] = {"crash", "pause", "poweroff"};
    for (size_t i = 0; i < LENGTH_OF(faults); i++) {
        for (int at = 1; at < 3000; at *= 3) {
            const struct play *play = simulate(
                HOSTS_OF_8 " --fault absent:63:for=1s --fault %s:24:at=%dus", faults[i], at);
            assert_non_null(play->failures);
            for (const struct failure *failure = play->failures; failure; failure = failure->next)
                for (size_t fate = 0; fate < LENGTH_OF(failure->fates); fate++)
                    assert_true(rankset_includes(RANKSET_OF(24), &failure->fates[fate]));
        }
    }
}

TEST(a_stopped_delegate_holds_up_no_group_of_its_guests) {
    simulate("barrier:on=25-31 --wireup root --set timeout=5s -n 64 --per-host 8 --cold "
             "--fault pause:24:at=1us");
    expect_report(0, "24", 7, CONVENE_OK, NOBODY);
}

TEST(a_guest_that_dies_after_its_check_in_is_dead_and_not_unseen) {
    const struct play *play =
        simulate(HOSTS_OF_8 " --fault absent:63:for=3s --fault crash:27:at=1s");
    assert_non_null(play->failures);
    for (const struct failure *failure = play->failures; failure; failure = failure->next)
        assert_true(rankset_has(&failure->fates[CONVENE_DEAD], 27));
}

TEST(hosts_and_their_members_may_start_in_any_order) {
    simulate(HOSTS_OF_8 " --fault absent:0:for=3s --fault absent:26-27,40-47:for=4s");
    expect_report(0, NULL, 64, CONVENE_OK, NOBODY);
}

/* Each member then reaches only the few whose addresses it has. */
TEST(a_shrink_ends_in_time_if_rank_0_fails_during_wire_up) {
    simulate(
        "allgather:algorithm=tree shrink -n 31 --seed 80399 --set timeout=5s --cold --wireup root "
        "--sim jitter=20us --fault restart:0,3:step=0:at=2654us --fault leave:12:at=939us");
    simulate("shrink -n 42 --seed 74499 --set timeout=5s --cold --wireup root --per-host 8 "
             "--sim jitter=300us --fault pause:0:at=5000007us --fault poweroff:15-37");
}

TEST(members_that_are_cut_off_from_all_others_have_each_others_addresses) {
    simulate("shrink -n 300 --warmup 0 --wireup root --set timeout=5s --fault partition:2-5");
    expect_report(0, "0-1,6-299", 4, CONVENE_EQUORUM, "unreachable 0-1,6-299");
}

TEST(a_large_job_finds_addresses_after_it_has_lost_most_who_keep_them) {
    const struct play *play = simulate(
        "barrier barrier -n 1100 --warmup 0 --wireup root --set timeout=5s --fault crash:0-700");
    assert_non_null(play->failures);
    for (const struct failure *failure = play->failures; failure; failure = failure->next)
        for (size_t fate = 0; fate < LENGTH_OF(failure->fates); fate++)
            assert_int_equal(rankset_next(&failure->fates[fate], 700), -1);
}

TEST(members_do_not_all_query_each_other_when_a_late_rank_0_comes) {
    const struct play *play =
        simulate("shrink -n 100 --cold --wireup root --fault absent:0:for=700ms");
    assert_in_range(play->cost.messages, 100, 100 * 50);
}

/* The firewall may rise after rank 0 has made the layout, and before anybody else has it. */
TEST(a_member_that_stands_in_for_rank_0_makes_the_same_layout) {
    for (int at = 600; at <= 1100; at += 25) {
        const struct play *play = simulate(
            "barrier allreduce:size=1k allreduce:size=1k -n 31 --set timeout=5s --cold "
            "--per-host 3 --fault firewall:0:at=%dus:for=7s --fault late:0-30:step=1:for=4s",
            at);
        for (const struct failure *failure = play->failures; failure; failure = failure->next)
            assert_int_not_equal(failure->status, CONVENE_EPROTOCOL);
    }
}

TEST(a_member_that_closes_passes_the_layout_on_with_its_data) {
    for (int at = 280; at <= 400; at += 10) {
        const struct play *play = simulate(
            "bcast:size=20k -n 4 --set timeout=5s --cold --close failure --per-host 2 --sim "
            "placement=cyclic --fault firewall:0-2:at=%dus:for=300ms",
            at);
        assert_null(play->failures);
    }
}

/* The others run many rounds of diagnosis during the cut, which rank 0 must not have to serve. */
TEST(a_rank_0_that_comes_back_is_not_flooded_with_old_questions) {
    const struct play *play =
        simulate("shrink -n 100 --set timeout=5s --cold --wireup root --per-host 128 --sim "
                 "jitter=3ms --fault partition:0:step=0:at=2977us:for=4990ms");
    assert_in_range(play->cost.root_messages, 100, 100 * 30);
}

TEST(no_second_layout_is_made_while_rank_0_only_refuses_connections) {
    for (int at = 510; at <= 930; at += 60) {
        const struct play *play =
            simulate("barrier:timeout=8s allreduce -n 16 --per-host 4 --cold --fault "
                     "firewall:0:at=%dus:for=7s --fault late:0-11:step=1:for=12s",
                     at);
        for (const struct failure *failure = play->failures; failure; failure = failure->next)
            assert_int_not_equal(failure->status, CONVENE_EPROTOCOL);
    }
}

/* Each reset resends what is queued, so single questions for addresses would swamp the keepers. */
TEST(a_large_job_finds_addresses_over_links_that_keep_breaking) {
    const struct play *play =
        simulate("shrink -n 2048 --set timeout=5s --warmup 0 --wireup root --per-host 128 --sim "
                 "reset_every=30 --fault poweroff:0-730:at=170us");
    assert_int_equal(outcome_of(play, 0, 731)->made->size, 1317);
    assert_in_range(play->cost.messages, 2048, 2048 * 50);
}

TEST_MAIN(CASE(a_large_job_finds_addresses_over_links_that_keep_breaking),
          CASE(a_rank_0_that_comes_back_is_not_flooded_with_old_questions),
          CASE(no_second_layout_is_made_while_rank_0_only_refuses_connections),
          CASE(a_member_that_stands_in_for_rank_0_makes_the_same_layout),
          CASE(a_member_that_closes_passes_the_layout_on_with_its_data),
          CASE(members_that_are_cut_off_from_all_others_have_each_others_addresses),
          CASE(a_large_job_finds_addresses_after_it_has_lost_most_who_keep_them),
          CASE(members_do_not_all_query_each_other_when_a_late_rank_0_comes),
          CASE(a_shrink_ends_in_time_if_rank_0_fails_during_wire_up),
          CASE(the_root_works_for_each_host_and_not_for_each_member),
          CASE(a_delegate_that_never_starts_is_replaced),
          CASE(a_delegate_that_fails_is_named_and_its_guests_are_not),
          CASE(a_stopped_delegate_holds_up_no_group_of_its_guests),
          CASE(a_guest_that_dies_after_its_check_in_is_dead_and_not_unseen),
          CASE(hosts_and_their_members_may_start_in_any_order))
