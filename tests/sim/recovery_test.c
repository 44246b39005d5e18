/* Links that heal, and what comes after a failure: using the group again, cancel, abort, shrink. */
#include "sim/expect.h"

TEST(resets_lose_and_repeat_nothing) {
    for (int seed = 1; seed <= 4; seed++) {
        simulate("barrier allgather:size=70k:uneven:overlap bcast:root=3 allreduce:algorithm=ring "
                 "-n 6 --repeat 25 --sim reset_every=15 --sim completions=mixed --seed %d",
                 seed);
        expect_report(99, NULL, 6, CONVENE_OK, NOBODY);
    }
}

TEST(a_partition_that_heals_in_time_fails_nothing) {
    simulate("allgather -n 12 --fault partition:0-4:at=40us:for=20s");
    expect_report(0, NULL, 12, CONVENE_OK, NOBODY);
    assert_in_range(longest(0), 20 * SECOND, 25 * SECOND);
}

TEST(after_a_timeout_the_group_serves_again) {
    const struct play *play = simulate("barrier allgather -n 9 --fault late:3:for=40s");
    expect_report(0, NULL, 9, CONVENE_ETIMEDOUT, "late 3");
    const struct outcome *late = outcome_of(play, 0, 3);
    assert_in_range(late->ended - late->called, 0, 100 * MILLISECOND);
    expect_report(1, NULL, 9, CONVENE_OK, NOBODY);
}

TEST(a_cancel_ends_the_call_everywhere) {
    simulate("barrier allgather -n 20 --fault late:7:for=3s --fault cancel:12:at=1s");
    expect_report(0, NULL, 20, CONVENE_ECANCELED, NOBODY);
    assert_in_range(longest(0), SECOND, 3 * SECOND);
    expect_report(1, NULL, 20, CONVENE_OK, NOBODY);
}

TEST(an_abort_reaches_every_member_with_its_reason) {
    simulate("barrier -n 40 --fault late:7:for=3s --fault abort:12:at=1s --fault pause:1");
    expect_report(0, NULL, 39, CONVENE_EABORTED, NOBODY);
    expect_message(0, NULL, ABORT_REASON);
    expect_message(0, NULL, "42");
}

TEST(a_freed_operation_still_serves_its_peers) {
    simulate("allgather:algorithm=ring barrier -n 9 --fault detach:0,4");
    expect_report(0, NULL, 7, CONVENE_OK, NOBODY);
    expect_report(1, NULL, 9, CONVENE_OK, NOBODY);
}

static void expect_survivors(const struct play *play, int call, const char *ranks) {
    struct rankset wanted = {.pool = play->plan->pool};
    assert_ok(rankset_parse(&wanted, ranks, play->plan->members, NULL));
    RANKSET_EACH (rank, &wanted) {
        const struct team *made = outcome_of(play, call, rank)->made;
        assert_true(made && ranksets_are_equal(&made->ranks, &wanted));
        assert_ok(outcome_of(play, call + 1, rank)->status);
        assert_true(outcome_of(play, call + 1, rank)->ended != NEVER);
    }
    rankset_clear(&wanted);
}

TEST(a_shrink_drops_exactly_the_culprits) {
    expect_survivors(simulate("barrier shrink allgather -n 40 --fault crash:0,17"), 1,
                     "1-16,18-39");
    expect_survivors(simulate("shrink allgather -n 40 --fault poweroff:1 --fault late:5"), 0,
                     "0,2-4,6-39");
    expect_survivors(simulate("shrink allgather -n 5"), 0, "0-4");
}

TEST(a_shrink_agrees_although_its_coordinators_die) {
    for (int at = 0; at < 600; at += 12) {
        const struct play *play =
            simulate("shrink -n 24 --warmup 0 --sim jitter=50us --seed %d --fault crash:0:at=%dus "
                     "--fault crash:1:at=%dus",
                     at, at, at % 24 ? 2 * at : 200000 + 20 * at);
        for (int rank = 2; rank < 24; rank++) {
            assert_non_null(outcome_of(play, 0, rank)->made);
            assert_ptr_equal(outcome_of(play, 0, rank)->made, outcome_of(play, 0, 2)->made);
        }
    }
}

TEST(each_side_of_a_partition_shrinks_to_itself) {
    const struct play *play =
        simulate("shrink barrier -n 12 --set quorum=off --fault partition:0-4");
    expect_survivors(play, 0, "0-4");
    expect_survivors(play, 0, "5-11");
}

/* Fails the nth allocation for each n, until the member's whole run needs fewer. */
static void fail_each_allocation(const char *arguments, int rank) {
    for (int nth = 1;; nth++) {
        const struct play *play = simulate("%s --cold --set timeout=2s --set memory_limit=64k "
                                           "--fault nomem:%d:nth=%d",
                                           arguments, rank, nth);
        if (convene_sim_count(play->sim, rank, CONVENE_SIM_FAILED_ALLOCATIONS)) continue;
        assert_true(nth > 10);
        return;
    }
}

TEST(each_allocation_fails_in_turn) {
    for (int rank = 0; rank < 4; rank += 3) {
        fail_each_allocation("barrier allgather:size=70k scatter:on=0,2-3 allreduce -n 4", rank);
        fail_each_allocation("gather:algorithm=tree bcast:overlap -n 4 --wireup root", rank);
    }
}

TEST(each_allocation_of_a_failure_fails_in_turn) {
    for (int rank = 0; rank < 4; rank += 3) {
        fail_each_allocation("barrier barrier shrink allgather -n 4 --fault crash:1:step=1", rank);
        fail_each_allocation("allgather -n 4 --fault late:2 --fault mismatch:1", rank);
        fail_each_allocation("barrier -n 4 --fault late:2 --fault abort:0:at=1s", rank);
    }
}

TEST(a_close_after_a_suspension_loses_nothing) {
    for (int at = 1; at <= 10; at++) {
        simulate("bcast bcast -n 4 --warmup 0 --set timeout=5s --close eager --sim conditions=off "
                 "--fault pause:0-3:at=%dus:for=10m",
                 at);
        expect_report(1, NULL, 4, CONVENE_OK, NOBODY);
    }
}

TEST(a_close_waits_for_what_a_healed_cut_has_lost) {
    for (int seed = 1; seed <= 20; seed++) {
        simulate("gather gather -n 2 --seed %d --warmup 0 --set timeout=5s --close failure --sim "
                 "jitter=300us --fault partition:0:for=2s --fault reset:1:step=0",
                 seed);
        expect_report(1, NULL, 2, CONVENE_OK, NOBODY);
    }
}

TEST(an_allgather_that_begins_again_leaves_its_messages_intact) {
    for (int seed = 1; seed <= 30; seed++) {
        simulate("allgather_into:size=100:algorithm=tree:fanout=2:on=2-4,0 alltoall:on=2-4,0 "
                 "allgather:size=20k:fanout=2:on=2-4,0:overlap -n 5 --seed %d --cold --sim "
                 "jitter=20us --sim completions=late",
                 seed);
        expect_report(2, NULL, 4, CONVENE_OK, NOBODY);
    }
}

TEST(a_refusal_arrives_on_a_transport_that_sends_later) {
    simulate("bcast -n 8 --warmup 0 --set timeout=5s --sim completions=late --fault crash:4 "
             "--fault poweroff:4,0:for=100us");
    expect_report(0, "0,4", 6, CONVENE_EPEER, "dead 0,4");
}

TEST(a_loan_that_cannot_be_copied_fails_only_for_want_of_memory) {
    int starved = 0;
    for (int at = 0; at <= 300; at += 10) {
        const struct play *play =
            simulate("alltoall bcast_into:size=70k:algorithm=tree:overlap allgather:overlap -n 2 "
                     "--seed %d --warmup 0 --set timeout=5s --per-host 2 --sim jitter=300us "
                     "--fault nomem:0:at=%dus:nth=2",
                     at, at);
        starved += play->actors[0].broke != NEVER;
    }
    assert_true(starved > 0);
}

TEST(a_shutdown_tells_of_data_that_a_firewall_kept_from_a_living_member) {
    const struct play *play = simulate("bcast allreduce -n 3 --warmup 0 --set timeout=5s --close "
                                       "eager --fault firewall:2:to=0:for=7s");
    assert_true(play->actors[0].lost_data);
}

TEST(a_member_without_memory_for_the_data_of_one_that_closed_blames_nobody) {
    for (int nth = 1; nth <= 6; nth++) {
        const struct play *play =
            simulate("bcast:size=100 -n 2 --warmup 0 --set timeout=5s --close eager --fault "
                     "pause:1:for=3s --fault nomem:1:at=1s:nth=%d",
                     nth);
        const struct failure *failure = outcome_of(play, 0, 1)->failure;
        if (failure) assert_int_equal(failure_fate(failure, 0), CONVENE_PRESENT);
    }
}

TEST(a_member_that_missed_the_end_of_wire_up_learns_it_from_the_sender_of_its_data) {
    simulate("submit:on=0-3:reverse bcast:root=1 -n 4 --set timeout=5s --cold --close eager "
             "--per-host 3 --fault firewall:0-2:step=1:for=4500ms");
    expect_report(1, NULL, 4, CONVENE_OK, NOBODY);
}

TEST(a_collector_whose_close_waits_turns_submissions_back) {
    for (int seed = 1; seed <= 2; seed++) {
        simulate(
            "submit bcast:algorithm=doubling -n 81 --seed %d --set timeout=5s --cold --wireup root "
            "--close failure --per-host 3 --sim jitter=3ms --fault absent:73-77",
            seed);
        assert_in_range(longest(0), 0, 5 * SECOND - 1);
    }
}

TEST(a_submission_gets_past_several_collectors_that_are_cut_off) {
    const struct play *play =
        simulate("scatter:size=8 submit -n 558 --warmup 0 --set timeout=5s --fault "
                 "partition:0,3,11,13-14,19-20,22,25,29-30,470:to=1-2,4-6,8,16,18,21,23-24,28,39");
    assert_int_equal(outcome_of(play, 1, 7)->status, CONVENE_OK);
    assert_int_equal(outcome_of(play, 1, 9)->status, CONVENE_OK);
}

TEST(wire_up_does_not_fail_for_an_uplink_that_has_left) {
    for (int seed = 1; seed <= 5; seed++) {
        simulate("bcast call:overlap bcast -n 37 --seed %d --set timeout=5s --cold --wireup root "
                 "--close "
                 "failure --per-host 2 --sim completions=late --fault "
                 "firewall:0,4-5,7-9,11-14,18,22:to=1,3,6,15-16,19,21,27,29-30:step=2:for=300ms",
                 seed);
        expect_report(0, NULL, -1, CONVENE_OK, NOBODY);
    }
}

TEST(a_reply_without_memory_is_not_lost_silently_when_its_group_is_freed) {
    for (int nth = 1; nth <= 10; nth++) {
        const struct play *play = simulate(
            "submit:on=0-1:reverse call -n 4 --warmup 0 --set timeout=5s --per-host 8 --fault "
            "pause:0,3:at=69us:for=6s --fault nomem:1:at=938us:nth=%d --fault "
            "pause:0-3:at=4us:for=2s",
            nth);
        assert_true(outcome_of(play, 0, 0)->status != CONVENE_ETIMEDOUT ||
                    play->actors[1].lost_reply);
    }
}

TEST_MAIN(CASE(a_reply_without_memory_is_not_lost_silently_when_its_group_is_freed),
          CASE(a_collector_whose_close_waits_turns_submissions_back),
          CASE(a_submission_gets_past_several_collectors_that_are_cut_off),
          CASE(wire_up_does_not_fail_for_an_uplink_that_has_left),
          CASE(a_member_that_missed_the_end_of_wire_up_learns_it_from_the_sender_of_its_data),
          CASE(a_member_without_memory_for_the_data_of_one_that_closed_blames_nobody),
          CASE(a_shutdown_tells_of_data_that_a_firewall_kept_from_a_living_member),
          CASE(a_loan_that_cannot_be_copied_fails_only_for_want_of_memory),
          CASE(a_refusal_arrives_on_a_transport_that_sends_later),
          CASE(resets_lose_and_repeat_nothing), CASE(a_partition_that_heals_in_time_fails_nothing),
          CASE(after_a_timeout_the_group_serves_again), CASE(a_cancel_ends_the_call_everywhere),
          CASE(an_abort_reaches_every_member_with_its_reason),
          CASE(a_freed_operation_still_serves_its_peers), CASE(a_shrink_drops_exactly_the_culprits),
          CASE(a_shrink_agrees_although_its_coordinators_die),
          CASE(each_side_of_a_partition_shrinks_to_itself), CASE(each_allocation_fails_in_turn),
          CASE(each_allocation_of_a_failure_fails_in_turn),
          CASE(a_close_after_a_suspension_loses_nothing),
          CASE(a_close_waits_for_what_a_healed_cut_has_lost),
          CASE(an_allgather_that_begins_again_leaves_its_messages_intact))
