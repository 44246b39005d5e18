/* At most one group goes on after a shrink, unless `quorum` is off. */
#include "sim/expect.h"
#include "support/cluster.h"

/* Fails unless exactly one group came of that call. */
static const struct team *only_group(const struct play *play, int call) {
    const struct team *group = NULL;
    for (int rank = 0; rank < play->plan->members; rank++) {
        const struct team *made = outcome_of(play, call, rank)->made;
        if (made && group) assert_ptr_equal(made, group);
        if (made) group = made;
    }
    assert_non_null(group);
    return group;
}

static void expect_group(const struct team *group, const char *ranks) {
    char found[64];
    struct text text = text_in(found, sizeof found);
    assert_non_null(group);
    rankset_format(&group->ranks, 16, &text);
    assert_string_equal(found, ranks);
}

TEST(a_broken_link_leaves_one_group_whenever_it_breaks) {
    int left_out = 0;
    for (int at = 0; at < 300; at += 3) {
        const struct play *play = simulate(
            "shrink -n 3 --seed %d --sim jitter=20us --fault partition:0:to=1:at=%dus", at, at);
        assert_true(only_group(play, 0)->size >= 2);
        for (int rank = 0; rank < 3; rank++) {
            if (outcome_of(play, 0, rank)->made) continue;
            assert_status(outcome_of(play, 0, rank)->status, CONVENE_EQUORUM);
            left_out++;
        }
    }
    assert_true(left_out > 0);
}

TEST(a_broken_link_does_not_keep_a_quorum_from_an_answer) {
    for (int other = 1; other < 8; other++)
        assert_true(only_group(simulate("shrink -n 8 --fault partition:0:to=%d", other), 0)->size >
                    4);
}

TEST(a_one_way_cut_leaves_one_group) {
    static const char *const sides[] = {"0,1,5,7,9,11", "2,3,6,8,10"};
    for (int at = 0; at < 300; at += 5) {
        const struct play *play = simulate(
            "shrink -n 13 --seed %d --warmup 0 --sim jitter=300us --fault cut:%s:to=%s:at=%dus", at,
            sides[at % 2], sides[!(at % 2)], at);
        assert_true(only_group(play, 0)->size >= 7);
    }
}

TEST(the_smaller_side_of_a_partition_has_no_quorum) {
    expect_group(only_group(simulate("shrink barrier -n 12 --fault partition:0-4"), 0), "5-11");
    expect_report(0, "5-11", 5, CONVENE_EQUORUM, "unreachable 5-11");
    expect_report(1, NULL, 7, CONVENE_OK, NOBODY);
}

TEST(of_two_halves_the_one_with_rank_0_goes_on) {
    expect_group(only_group(simulate("shrink -n 6 --fault partition:1-3"), 0), "0,4-5");
    expect_report(0, "0,4-5", 3, CONVENE_EQUORUM, "unreachable 0,4-5");
}

TEST(a_silent_majority_stops_the_rest) {
    simulate("shrink -n 7 --fault poweroff:2-6");
    expect_report(0, NULL, 2, CONVENE_EQUORUM, "unreachable 2-6");
}

TEST(survivors_of_certain_deaths_go_on_however_few) {
    expect_group(only_group(simulate("barrier shrink -n 7 --fault crash:1-6"), 1), "0");
    expect_group(only_group(simulate("barrier shrink -n 2 --fault crash:0"), 1), "1");
    expect_group(only_group(simulate("shrink -n 7 --fault leave:0-4:step=0"), 0), "5-6");
}

TEST(without_quorum_each_side_gets_its_own_group) {
    const struct play *play =
        simulate("shrink barrier -n 12 --set quorum=off --fault partition:0-4");
    expect_group(outcome_of(play, 0, 0)->made, "0-4");
    expect_group(outcome_of(play, 0, 5)->made, "5-11");
    expect_report(1, NULL, 12, CONVENE_OK, NOBODY);
}

/* A collective may have failed on one member and succeeded on the others, who go on to the next. */
TEST(a_collective_that_waits_for_a_member_in_a_shrink_fails_and_all_survivors_go_on) {
    enum { SURVIVORS = 3 };
    for (int leaves = 0; leaves < 2; leaves++) {
        convene_op *shrinks[SURVIVORS], *bcasts[SURVIVORS];
        cluster_start(SURVIVORS + 1, "timeout=30 algorithm=tree fanout=4");
        assert_ok((leaves ? convene_sim_close : convene_sim_crash)(cluster, SURVIVORS));
        assert_ok(convene_shrink(world_of(0), &shrinks[0]));
        for (int rank = 1; rank < SURVIVORS; rank++)
            assert_ok(convene_bcast(world_of(rank), 0, NULL, 0, &bcasts[rank]));
        cluster_run(1500 * MILLISECOND);
        for (int rank = 1; rank < SURVIVORS; rank++) {
            assert_blames(bcasts[rank], 4, SURVIVORS, leaves ? CONVENE_LEFT : CONVENE_DEAD);
            assert_status(convene_op_status(bcasts[rank]), CONVENE_EPEER);
            convene_op_free(bcasts[rank]);
            assert_ok(convene_shrink(world_of(rank), &shrinks[rank]));
        }
        for (int rank = 0; rank < SURVIVORS; rank++) expect_end(shrinks[rank], CONVENE_OK, "");
        cluster_end();
    }
}

TEST(a_firewall_that_rises_during_wire_up_makes_no_second_group) {
    for (int at = 150; at < 300; at += 10)
        simulate("scatter submit:overlap shrink barrier -n 2 --set timeout=5s --cold "
                 "--fault firewall:0:at=%dus:for=7s",
                 at);
}

TEST(a_cut_that_heals_at_the_deadline_costs_no_member_of_the_larger_side) {
    for (int at = 160; at < 190; at++) {
        const struct play *play = simulate("shrink -n 11 --seed %d --warmup 0 --per-host 2 --set "
                                           "timeout=5s --fault partition:0:at=%dus:for=5200ms",
                                           at, at);
        assert_true(only_group(play, 0)->size >= 10);
    }
}

TEST(members_that_a_firewall_made_look_dead_are_kept_when_it_falls) {
    for (int seed = 1; seed <= 20; seed++) {
        const struct play *play =
            simulate("barrier:on=0,2-4 barrier shrink -n 5 --seed %d --warmup 0 --set timeout=5s "
                     "--sim jitter=20us --fault firewall:0-1:for=7s",
                     seed);
        assert_true(
            rankset_includes(&only_group(play, 2)->ranks,
                             &(struct rankset){.ranges = &(struct range){2, 4}, .length = 1}));
    }
}

TEST(a_coordinator_that_reaches_few_does_not_fail_a_quorum) {
    for (int at = 10; at <= 100; at += 10) {
        const struct play *play = simulate("shrink -n 6 --seed %d --warmup 0 --set timeout=5s "
                                           "--fault cut:0,2,4:to=1,3 --fault crash:2:at=%dus",
                                           at, at);
        expect_group(only_group(play, 0), "0,4-5");
    }
}

TEST(without_quorum_a_side_keeps_its_group_although_the_cut_heals) {
    for (int us = 200; us < 500; us += 10) {
        const struct play *play =
            simulate("shrink -n 4 --seed %d --warmup 0 --set timeout=5s --set quorum=off --sim "
                     "jitter=300us --fault partition:0:for=5200%dus",
                     us, us);
        for (int rank = 0; rank < 4; rank++) assert_non_null(outcome_of(play, 0, rank)->made);
    }
}

TEST(one_that_cancels_a_shrink_is_late_whatever_failed_before) {
    simulate("gather shrink -n 2 --set timeout=5s --sim jitter=300us --fault "
             "mismatch:1:step=0:other=root --fault cancel:0:step=1:at=5us");
    expect_report(1, "0", 1, CONVENE_EQUORUM, "late 0");
}

TEST(a_shrink_without_addresses_does_not_blame_those_whose_shrink_has_failed) {
    for (int at = 300; at <= 600; at += 20) {
        const struct play *play =
            simulate("bcast:on=2-3 gather:size=9k:root=2 shrink -n 5 --seed %d --cold --wireup "
                     "root --per-host 2 --set timeout=5s --fault partition:1-2:at=%dus",
                     at, at);
        const struct failure *failure = outcome_of(play, 2, 2)->failure;
        assert_non_null(failure);
        assert_int_not_equal(failure_fate(failure, 1), CONVENE_LATE);
    }
}

TEST(a_member_whose_promise_keeps_it_from_the_decision_still_gets_an_answer) {
    for (int seed = 1; seed <= 40; seed++) {
        simulate("scatter shrink scatter:on=0-5 -n 6 --seed %d --warmup 0 --set timeout=5s --sim "
                 "completions=mixed --fault crash:0-2:step=2",
                 seed);
        assert_in_range(longest(1), 0, 10 * SECOND);
    }
}

TEST(a_quorum_goes_on_although_a_second_cut_hits_its_coordinator) {
    for (int at = 5001000; at <= 5005000; at += 400)
        expect_group(
            only_group(
                simulate(
                    "shrink -n 9 --warmup 0 --set timeout=5s --fault partition:0-2:step=0:for=9s "
                    "--fault partition:2,3:to=7,0,1,6:at=%dus:for=5200ms",
                    at),
                0),
            "3-8");
}

TEST(a_ballot_reaches_the_voters_that_only_some_forwarders_reach) {
    for (int seed = 1; seed <= 3; seed++) {
        const struct play *play = simulate(
            "allreduce:algorithm=ring bcast:algorithm=doubling shrink -n 34 --seed %d --set "
            "timeout=5s --cold --wireup root --close eager --per-host 8 --fault crash:12:at=3us "
            "--fault partition:0,2-3,6,9,12,19,23-26:to=1,5,10-11,14,17,22,27,29-30 "
            "--fault partition:0,2,9,11-12,23:to=3,7-8,13-14,16-17,20,25,27-30:step=1",
            seed);
        assert_true(only_group(play, 2)->size >= 17);
    }
}

TEST(rival_coordinators_end_in_time) {
    for (int seed = 1; seed <= 10; seed++) {
        simulate("shrink -n 50 --seed %d --warmup 0 --set timeout=5s --set quorum=off --fault "
                 "partition:3,7-8,11,18,20,23,25,29,31:to=1,6,9-10,16,19,21-22,24,27-28",
                 seed);
        assert_in_range(longest(0), 5 * SECOND, 10 * SECOND);
    }
}

TEST(one_that_hears_from_a_missed_member_after_the_refusal_looks_for_a_quorum) {
    for (int seed = 1; seed <= 5; seed++)
        only_group(
            simulate("shrink:on=0-5:reverse allgather:on=0-5:reverse allreduce -n 10 --seed %d "
                     "--set timeout=5s --close eager --per-host 3 --sim jitter=3ms --fault "
                     "partition:2,8:to=0-1,5,7,9:at=425us --fault partition:0-1:at=5000031us",
                     seed),
            0);
}

TEST(without_quorum_the_last_member_gets_an_answer_although_each_coordinator_stops) {
    for (int seed = 1; seed <= 3; seed++) {
        const struct play *play = simulate(
            "shrink:on=2-7:reverse bcast:size=0:on=2-7:reverse -n 8 --seed %d --warmup 0 --set "
            "timeout=5s --close eager --sim jitter=3ms --sim completions=late --set quorum=off "
            "--fault cut:0-6:at=5000013us --fault pause:0-5:step=1",
            seed);
        assert_non_null(outcome_of(play, 0, 6)->made);
    }
}

TEST(without_quorum_a_member_does_not_wait_for_a_late_one_of_the_other_side) {
    for (int seed = 1; seed <= 5; seed++) {
        const struct play *play =
            simulate("shrink -n 6 --seed %d --warmup 0 --set timeout=5s --set quorum=off --fault "
                     "cut:2:at=42us:for=6s --fault late:0:step=0:for=5010ms",
                     seed);
        expect_group(outcome_of(play, 0, 2)->made, "2");
    }
}

TEST(a_member_that_called_between_two_queries_of_one_round_is_kept) {
    for (int seed = 1; seed <= 10; seed++)
        expect_group(
            only_group(simulate("bcast_into:root=18 shrink -n 34 --seed %d --set timeout=5s "
                                "--cold --wireup root --per-host 2 --sim jitter=20us --sim "
                                "reset_every=100 --fault partition:0:step=1:at=39us:for=200ms",
                                seed),
                       1),
            "0-33");
}

/* Rank 0 hears the others, who begin their ballot shortly before its time is up. */
TEST(a_late_ballot_does_not_keep_a_member_without_a_quorum_past_its_time) {
    for (int late = 4400; late <= 4900; late += 50) {
        const struct play *play = simulate("shrink -n 3 --warmup 0 --set timeout=5s --fault cut:0 "
                                           "--fault pause:1-2:step=0:for=%dms",
                                           late);
        assert_in_range(outcome_of(play, 0, 0)->ended - outcome_of(play, 0, 0)->called, 5 * SECOND,
                        10 * SECOND);
    }
}

/* Ranks 1 and 2 go on, and one of them waits for the other in their new group. */
TEST(a_member_that_was_left_out_makes_no_second_group_by_shrinking_again) {
    convene_op *ops[3];
    convene_group *groups[3];
    cluster_start(3, "timeout=5");
    for (int rank = 1; rank < 3; rank++) assert_ok(convene_shrink(world_of(rank), &ops[rank]));
    cluster_run(8 * SECOND);
    for (int rank = 1; rank < 3; rank++) {
        groups[rank] = convene_op_group(ops[rank]);
        expect_end(ops[rank], CONVENE_OK, "");
    }
    assert_ok(convene_barrier(groups[1], &ops[1]));
    assert_ok(convene_op_set_timeout(ops[1], 60000));
    for (int attempt = 0; attempt < 2; attempt++) {
        assert_ok(convene_shrink(world_of(0), &ops[0]));
        expect_end(ops[0], attempt ? CONVENE_EQUORUM : CONVENE_ETIMEDOUT, "late");
    }
    assert_ok(convene_barrier(groups[2], &ops[2]));
    for (int rank = 1; rank < 3; rank++) {
        expect_end(ops[rank], CONVENE_OK, "");
        convene_group_free(groups[rank]);
    }
    cluster_end();
}

TEST(a_decision_that_its_holders_forgot_before_they_left_is_not_made_again) {
    for (int seed = 1; seed <= 4; seed++) {
        const struct play *play =
            simulate("submit:on=1-3:reverse shrink:on=1-3:reverse shrink shrink shrink shrink -n 4 "
                     "--seed %d --warmup 0 --set timeout=5s --close eager --fault cut:1",
                     seed);
        expect_group(only_group(play, 1), "2-3");
    }
}

static void shrink_world(int first, int last, convene_op **ops) {
    for (int rank = first; rank <= last; rank++)
        assert_ok(convene_shrink(world_of(rank), &ops[rank]));
}

/* Ranks 3 and 4 retry while rank 0 waits in the first shrink, to which 1 and 2 come later. */
TEST(a_retry_and_the_shrink_before_it_do_not_both_succeed) {
    convene_op *ops[5];
    cluster_start(5, "timeout=3");
    shrink_world(3, 4, ops);
    for (int rank = 3; rank < 5; rank++) expect_end(ops[rank], CONVENE_EQUORUM, "no quorum");
    shrink_world(3, 4, ops);
    cluster_run(2 * SECOND);
    shrink_world(0, 0, ops);
    cluster_run(2 * SECOND);
    shrink_world(1, 2, ops);
    for (int rank = 0; rank < 3; rank++) expect_end(ops[rank], CONVENE_EQUORUM, "shrink again");
    shrink_world(0, 2, ops);
    for (int rank = 0; rank < 5; rank++)
        expect_end(ops[rank], rank == 1 || rank == 2 ? CONVENE_ETIMEDOUT : CONVENE_OK, "");
    cluster_end();
}

TEST(a_shrink_does_not_wait_for_members_whose_own_has_failed) {
    convene_op *ops[5];
    cluster_start(5, "timeout=30");
    shrink_world(3, 4, ops);
    for (int rank = 3; rank < 5; rank++) expect_end(ops[rank], CONVENE_EQUORUM, "no quorum");
    int64_t start = cluster_now();
    shrink_world(0, 2, ops);
    for (int rank = 0; rank < 3; rank++) expect_end(ops[rank], CONVENE_OK, "");
    assert_in_range(cluster_now() - start, 0, SECOND);
    cluster_end();
}

/* Ranks 2 and 3 wait for rank 4 in another group, so the first shrink keeps them uncalled. */
TEST(members_that_have_yet_to_get_a_group_do_not_count_toward_its_quorum) {
    convene_op *ops[4];
    cluster_start(5, "timeout=3");
    for (int rank = 2; rank < 4; rank++) {
        convene_group *other;
        assert_ok(convene_subgroup(world_of(rank), "2-4", 1, &other));
        assert_ok(convene_barrier(other, &ops[rank]));
        assert_ok(convene_op_set_timeout(ops[rank], 60000));
        convene_group_free(other);
    }
    shrink_world(0, 1, ops);
    expect_end(ops[0], CONVENE_OK, "");
    assert_ok(convene_wait(ops[1]));
    convene_group *group = convene_op_group(ops[1]);
    assert_int_equal(convene_size(group), 4);
    assert_ok(convene_shrink(group, &ops[0]));
    expect_end(ops[0], CONVENE_EQUORUM, "1 of 4");
    convene_group_free(group);
    for (int rank = 1; rank < 4; rank++) convene_op_free(ops[rank]);
    cluster_end();
}

/* Their connections reset, since they die with unread data. */
TEST(members_that_die_together_with_rank_0_are_certainly_dead) {
    convene_op *ops[4];
    cluster_start(4, "timeout=5 algorithm=doubling");
    for (int rank = 0; rank < 4; rank++) assert_ok(convene_barrier(world_of(rank), &ops[rank]));
    for (int rank = 0; rank < 4; rank++) expect_end(ops[rank], CONVENE_OK, "");
    cluster_run(SECOND);
    for (int rank = 0; rank < 2; rank++) assert_ok(convene_sim_pause(cluster, rank, true));
    for (int rank = 2; rank < 4; rank++) assert_ok(convene_barrier(world_of(rank), &ops[rank]));
    cluster_run(SECOND / 2);
    for (int rank = 0; rank < 2; rank++) assert_ok(convene_sim_crash(cluster, rank));
    for (int rank = 2; rank < 4; rank++) expect_end(ops[rank], CONVENE_EPEER, "ranks 0-1");
    shrink_world(2, 3, ops);
    for (int rank = 2; rank < 4; rank++) expect_end(ops[rank], CONVENE_OK, "");
    cluster_end();
}

/* Ranks 1 and 2 cancel after they have accepted, and rank 0 alone gets the group. If they died
 * later, it would go on as their survivor. */
TEST(a_retry_fails_while_one_member_may_have_the_earlier_group) {
    convene_op *ops[4];
    cluster_start(4, "timeout=3");
    shrink_world(0, 2, ops);
    while (convene_op_status(ops[0]) == CONVENE_EPENDING) convene_sim_step(cluster);
    for (int rank = 1; rank < 3; rank++) convene_cancel(ops[rank]);
    for (int rank = 0; rank < 3; rank++)
        expect_end(ops[rank], rank ? CONVENE_ECANCELED : CONVENE_OK, "");
    assert_ok(convene_shrink(world_of(3), &ops[3]));
    expect_end(ops[3], CONVENE_ETIMEDOUT, "late");
    shrink_world(1, 3, ops);
    for (int rank = 1; rank < 4; rank++) expect_end(ops[rank], CONVENE_EQUORUM, "may have gone on");
    cluster_end();
}

TEST(a_member_whose_freed_shrink_had_no_quorum_is_not_late_to_a_later_caller) {
    const struct play *play =
        simulate("alltoall:algorithm=ring:on=4-8,3:reverse shrink -n 9 --warmup 0 --set timeout=5s "
                 "--fault detach:1,7:step=1 --fault partition:0-3:at=115us");
    const struct failure *failure = outcome_of(play, 1, 3)->failure;
    assert_non_null(failure);
    assert_int_equal(failure_fate(failure, 1), CONVENE_PRESENT);
}

TEST_MAIN(CASE(a_retry_fails_while_one_member_may_have_the_earlier_group),
          CASE(a_member_whose_freed_shrink_had_no_quorum_is_not_late_to_a_later_caller),
          CASE(members_that_have_yet_to_get_a_group_do_not_count_toward_its_quorum),
          CASE(members_that_die_together_with_rank_0_are_certainly_dead),
          CASE(a_retry_and_the_shrink_before_it_do_not_both_succeed),
          CASE(a_shrink_does_not_wait_for_members_whose_own_has_failed),
          CASE(a_member_that_was_left_out_makes_no_second_group_by_shrinking_again),
          CASE(a_decision_that_its_holders_forgot_before_they_left_is_not_made_again),
          CASE(a_ballot_reaches_the_voters_that_only_some_forwarders_reach),
          CASE(rival_coordinators_end_in_time),
          CASE(one_that_hears_from_a_missed_member_after_the_refusal_looks_for_a_quorum),
          CASE(without_quorum_the_last_member_gets_an_answer_although_each_coordinator_stops),
          CASE(without_quorum_a_member_does_not_wait_for_a_late_one_of_the_other_side),
          CASE(a_member_that_called_between_two_queries_of_one_round_is_kept),
          CASE(a_late_ballot_does_not_keep_a_member_without_a_quorum_past_its_time),
          CASE(a_quorum_goes_on_although_a_second_cut_hits_its_coordinator),
          CASE(a_member_whose_promise_keeps_it_from_the_decision_still_gets_an_answer),
          CASE(a_shrink_without_addresses_does_not_blame_those_whose_shrink_has_failed),
          CASE(a_firewall_that_rises_during_wire_up_makes_no_second_group),
          CASE(a_collective_that_waits_for_a_member_in_a_shrink_fails_and_all_survivors_go_on),
          CASE(a_broken_link_leaves_one_group_whenever_it_breaks),
          CASE(a_broken_link_does_not_keep_a_quorum_from_an_answer),
          CASE(a_one_way_cut_leaves_one_group), CASE(the_smaller_side_of_a_partition_has_no_quorum),
          CASE(of_two_halves_the_one_with_rank_0_goes_on), CASE(a_silent_majority_stops_the_rest),
          CASE(survivors_of_certain_deaths_go_on_however_few),
          CASE(without_quorum_each_side_gets_its_own_group),
          CASE(a_cut_that_heals_at_the_deadline_costs_no_member_of_the_larger_side),
          CASE(members_that_a_firewall_made_look_dead_are_kept_when_it_falls),
          CASE(a_coordinator_that_reaches_few_does_not_fail_a_quorum),
          CASE(without_quorum_a_side_keeps_its_group_although_the_cut_heals),
          CASE(one_that_cancels_a_shrink_is_late_whatever_failed_before))
