/* Runs that few schedules hit, each of which needs one particular rule of the roll call. */
#include "sim/expect.h"

#define corner(arguments) simulate("%s --set timeout=5s", arguments)

TEST(a_coordinator_finishes_its_roll_call_before_it_closes) {
    corner("scatter:fanout=8 allgather:fanout=3 -n 8 --seed 884 --cold --close failure "
           "--sim completions=mixed --fault pause:2:step=0:at=115us");
}

TEST(a_mismatch_is_not_taken_for_leaving) {
    corner("bcast:root=7 -n 8 --close eager --fault mismatch:5:other=algorithm");
    expect_report(0, "0-4,6-7", 1, CONVENE_EMISMATCH, "mismatched 5");
    corner("bcast:on=1-4:reverse -n 7 --seed 13666 --warmup 0 --close eager --sim jitter=300us "
           "--fault mismatch:1:other=algorithm");
}

TEST(a_mismatch_is_found_after_its_group_was_freed) {
    corner("gather:on=1-4:algorithm=tree:fanout=3 -n 7 --fault mismatch:2:other=root");
    expect_report(0, "2-4", 1, CONVENE_EMISMATCH, "mismatched 2");
}

TEST(a_member_that_wakes_to_an_empty_job_blames_itself) {
    corner("gather:root=6:algorithm=doubling bcast:root=4:size=8:uneven:fanout=8:overlap -n 7 "
           "--seed 242 --warmup 0 --wireup root --close failure --sim jitter=300us "
           "--fault pause:4:at=129us:for=9s");
}

TEST(a_member_that_wakes_after_a_death_does_not_blame_those_who_closed) {
    corner("barrier -n 9 --warmup 0 --close failure --fault crash:0 --fault pause:6:for=3s");
    expect_report(0, NULL, 8, CONVENE_EPEER, "dead 0");
}

TEST(a_close_waits_less_for_what_a_busy_peers_host_has) {
    for (int size = 1; size <= 48; size += 47) {
        const struct play *play =
            simulate("bcast:size=%dk -n 2 --close eager --fault pause:1:step=0:for=4s", size);
        int64_t took = play->actors[0].stopped - play->actors[0].closing;
        assert_true(size == 1 ? took < 2 * SECOND : took >= 3 * SECOND);
        expect_report(0, NULL, 2, CONVENE_OK, NOBODY);
    }
}

TEST(a_close_does_not_wait_for_one_that_a_shrink_dropped_as_unseen) {
    const struct play *play =
        corner("barrier shrink barrier -n 5 --warmup 0 --close eager --fault absent:3");
    for (int rank = 0; rank < 3; rank++)
        assert_in_range(play->actors[rank].stopped - play->actors[rank].closing, 0, SECOND);
}

TEST(those_who_finished_and_left_under_a_dead_parent_are_not_dead) {
    corner("allreduce:size=8:algorithm=ring -n 8 --seed 13312 --warmup 0 --wireup root "
           "--close failure --sim jitter=300us --sim completions=late --fault crash:0:at=424us");
}

TEST(a_subgroup_without_rank_0_names_all_who_never_checked_in) {
    corner("allreduce:on=5-19:algorithm=ring -n 21 --wireup root --fault absent:16-17");
    expect_report(0, NULL, 13, CONVENE_ETIMEDOUT, "unseen 16-17");
}

TEST(without_addresses_nobody_but_rank_0_is_blamed) {
    corner("allreduce:on=1-4 -n 8 --wireup root --fault absent:0");
    expect_report(0, NULL, 4, CONVENE_ETIMEDOUT, NOBODY);
    expect_message(0, NULL, "rank 0, which hands out the addresses");
    corner("shrink -n 4 --wireup root --fault absent:0");
    expect_report(0, NULL, 3, CONVENE_ETIMEDOUT, "unseen 0");
}

TEST(a_shrink_keeps_one_that_only_waited_for_a_culprit) {
    corner("gather:fanout=8 shrink barrier -n 6 --fault poweroff:4");
    expect_report(2, NULL, 5, CONVENE_OK, NOBODY);
    corner("gather:fanout=8:timeout=60s shrink -n 6 --fault poweroff:4");
    expect_report(1, NULL, 5, CONVENE_ETIMEDOUT, "unreachable 4");
    expect_message(1, NULL, "still holds up rank 0");
}

TEST(a_shrink_agrees_although_those_who_have_the_verdict_close) {
    corner("shrink -n 41 --seed 7072 --warmup 0 --close failure --per-host 3 "
           "--sim placement=cyclic --fault crash:7:step=0:at=9us");
}

TEST(a_refused_successor_says_no_goodbye_for_its_predecessor) {
    corner(
        "allreduce:uneven barrier:algorithm=doubling:overlap bcast:root=5:algorithm=ring:overlap "
        "-n 49 --seed 3447 --cold --sim jitter=3ms --fault restart:0:at=1292us "
        "--fault cut:34:step=2:at=47us");
}

TEST(one_that_joins_after_the_others_gave_up_learns_why) {
    corner("barrier:on=1-4,5:root=0:size=300k:algorithm=ring "
           "scatter:on=1-4,5:root=1:algorithm=tree:overlap fence:size=300k scatter -n 6 --seed "
           "28205 --cold --close eager --per-host 3 --set encrypt=on --fault absent:2:for=9s "
           "--fault cancel:5:step=1");
}

TEST(one_that_is_closing_is_not_late) {
    corner("scatter:root=2:size=1k:algorithm=doubling "
           "allgather:root=0:size=1k:uneven:algorithm=tree:overlap fence:size=0:fanout=3 -n 4 "
           "--seed 36693 --cold --close failure --sim placement=cyclic --sim jitter=3ms --sim "
           "completions=mixed --set encrypt=on --fault absent:2:for=5200ms --fault "
           "mismatch:0:step=0:other=fanout");
}

TEST(one_that_wakes_just_past_its_deadline_calls_nobody_dead) {
    corner("barrier:on=1-7,6:root=0:fanout=3 -n 8 --seed 43806 --warmup 0 --close eager --sim "
           "placement=cyclic --sim jitter=20us --fault pause:5:step=0:at=27us:for=5200ms --fault "
           "leave:1,1 --fault reset:3,5:step=0:at=12us");
}

TEST(the_death_of_one_superior_makes_no_second_coordinator) {
    corner("barrier:on=0-2,0:root=1:size=70k:uneven:fanout=2 bcast:size=20k:uneven:algorithm=tree "
           "scatter:on=0-2,0 -n 5 --seed 49850 --warmup 0 --wireup root --per-host 2 --sim "
           "jitter=20us --fault pause:1:at=5001503us:for=5010ms --fault crash:0,1");
}

TEST(a_member_that_lingers_still_calls_the_roll) {
    corner("allgather:on=0-6,4:size=0:uneven:algorithm=doubling:fanout=8 "
           "allgather:root=3:algorithm=tree:fanout=3:overlap -n 7 --seed 50855 --warmup 0 --wireup "
           "root --close eager --fault pause:6:at=725us --fault late:0:step=1:for=4990ms");
}

TEST(a_member_that_lacked_addresses_calls_nobody_dead) {
    corner("allreduce:root=0 gather:algorithm=tree allgather:size=70k:fanout=2:overlap -n 6 --seed "
           "82837 --cold --wireup root --fault cut:2:step=0:for=6s --fault poweroff:4:for=4990ms");
}

TEST(a_member_that_slept_does_not_shrink_to_itself) {
    corner("shrink -n 5 --seed 80338 --warmup 0 --close eager --per-host 2 --fault "
           "crash:0:step=0:at=47us --fault pause:1:at=200us:for=9s");
}

TEST(a_shrink_drops_nobody_for_want_of_an_address) {
    corner("shrink -n 12 --seed 50494 --cold --wireup root --close failure --fault "
           "reset:1:step=0:at=41us --fault pause:0:at=28us:for=6s");
}

TEST(an_abort_during_wire_up_reaches_all) {
    corner("barrier:algorithm=ring:fanout=3 scatter:root=4:fanout=2 -n 6 --seed 62547 --cold "
           "--wireup root --close failure --sim jitter=20us --sim completions=late --sim "
           "conditions=off --fault absent:0:for=100us --fault abort:2:step=0:at=125us");
}

TEST(a_lost_goodbye_does_not_fool_one_that_slept) {
    corner("fence:root=12 bcast:root=4:size=100:fanout=3 -n 21 --seed 70061 --warmup 0 --wireup "
           "root --close failure --sim jitter=3ms --sim completions=mixed --fault "
           "pause:20:at=428us:for=5200ms --fault crash:1:at=57us --fault reset:0:step=0");
}

TEST(a_verdict_on_an_aborted_group_comes_to_rest) {
    corner("bcast:root=6:size=100:algorithm=tree "
           "bcast:root=1:size=0:algorithm=doubling:fanout=3:overlap "
           "barrier:root=3:size=100:fanout=8:overlap -n 21 --seed 82757 --warmup 0 --per-host 2 "
           "--fault nomem:2:step=2:at=70us:nth=6 --fault abort:10,3:step=1:at=37us");
}

TEST(a_refused_successor_calls_no_roll) {
    corner("scatter:root=2:size=100:algorithm=doubling bcast:size=100:uneven:algorithm=tree -n 8 "
           "--seed 47436 --cold --per-host 8 --sim jitter=20us --sim reset_every=100 --fault "
           "absent:7:for=4990ms --fault restart:0:step=0:at=990us");
}

TEST(a_member_that_returns_to_nobody_does_not_guess_who_died) {
    corner("allgather:uneven -n 8 --seed 92765 --warmup 0 --close failure --fault crash:2:at=23us "
           "--fault pause:1:step=0:at=107us:for=2s");
}

TEST(a_forwarder_raises_the_alarm_again_when_its_superior_leaves) {
    corner("gather:size=8 neighbours:on=5-6,4:size=1k gather:root=5:algorithm=tree "
           "barrier:on=5-6,4:size=9k:fanout=2 -n 7 --seed 93932 --warmup 0 --close eager --sim "
           "jitter=3ms --fault leave:0:at=110us");
}

TEST(one_that_is_closing_and_has_freed_the_group_is_not_late) {
    corner(
        "allreduce:on=4-5,0:reverse:size=70k bcast:on=4-5,0:reverse:uneven:algorithm=tree:overlap "
        "scatter:size=70k:uneven:algorithm=doubling:overlap -n 6 --seed 114499 --cold --fault "
        "absent:3-4:for=5010ms --fault leave:0:step=2:at=351us");
}

TEST(a_goodbye_that_is_lost_on_one_that_is_away_is_no_death) {
    corner("barrier:fanout=8 -n 2 --seed 121100 --warmup 1 --close eager --sim jitter=3ms --sim "
           "completions=late --fault cancel:1:step=0 --fault reset:0:step=0:at=1us --fault "
           "pause:0:at=888us:for=2s");
    expect_report(0, "1", 1, CONVENE_EPEER, "late 0");
    expect_message(0, "1", "rank 1 had closed by then");
    corner("barrier:on=15-18,12:algorithm=tree bcast:on=15-18,12:algorithm=doubling -n 20 --seed "
           "163463 --warmup 0 --close failure --per-host 3 --sim jitter=300us --fault "
           "pause:1,16:for=9s");
    expect_report(0, "12,15,17-18", 1, CONVENE_EPEER, "late 16");
}

TEST(those_who_closed_with_a_verdict_that_is_lost_are_not_blamed) {
    corner("allreduce:on=4-5,7:root=1:size=1k:fanout=2 bcast:uneven -n 10 --seed 150065 --cold "
           "--close eager --per-host 8 --sim completions=mixed --fault "
           "mismatch:4,2:step=0:other=fanout --fault absent:4:for=6s");
    expect_report(0, "5,7", 1, CONVENE_EPEER, "late 4");
}

TEST(a_few_who_differ_do_not_settle_what_most_have_called) {
    corner("allgather -n 9 --fault late:2-8 --fault mismatch:0");
    expect_report(0, NULL, 2, CONVENE_ETIMEDOUT, "late 2-8");
    expect_message(0, NULL, "rank 1 called allgather, but 1 of 9 called barrier");
}

TEST(a_superior_that_is_heard_but_does_not_hear_is_passed_over) {
    corner(
        "barrier:root=7:size=1k allgather:on=13-14,16:size=0 shrink -n 18 --seed 122935 "
        "--warmup 1 --sim jitter=20us --fault mismatch:14,1:step=1:other=fanout --fault cut:1-5");
    corner("allgather:size=100:algorithm=ring:fanout=2 allgather:root=1:algorithm=tree "
           "bcast:size=100:algorithm=tree bcast:size=9k:uneven:algorithm=tree:fanout=3:overlap "
           "-n 20 --seed 141405 --warmup 1 --sim jitter=20us --sim completions=mixed --fault "
           "cut:9:at=5us");
}

TEST(a_successor_is_not_taken_for_a_predecessor_that_was_never_met) {
    corner("allreduce:fanout=8 shrink neighbours:uneven -n 7 --seed 123611 --cold --close eager "
           "--sim jitter=3ms --sim completions=late --fault restart:0-1:step=1:at=55us");
    corner("shrink gather:on=4-5,5:reverse:root=0:algorithm=ring:fanout=2:overlap -n 6 --seed "
           "162888 --cold --close eager --fault slow:0:step=1:at=6us:by=5ms --fault "
           "restart:1-4:step=1");
}

TEST(a_successors_goodbye_is_not_its_predecessors) {
    corner("bcast:root=2:size=100:algorithm=tree "
           "barrier:on=0-4,2:reverse:root=1:size=100:algorithm=doubling:overlap "
           "neighbours:on=0-4,2:reverse:size=0:algorithm=ring:fanout=8:overlap shrink -n 8 --seed "
           "21005 --warmup 0 --close eager --per-host 8 --sim placement=cyclic --sim "
           "completions=mixed --sim conditions=off --fault reset:5:step=2:at=11us --fault "
           "nomem:1-2:step=2:at=59us:nth=2 --fault restart:2:at=9us");
}

TEST(the_culprit_of_a_later_operation_is_not_blamed_for_one_that_it_finished) {
    corner("fence allreduce:size=100 -n 15 --seed 144164 --warmup 0 --close failure --sim "
           "placement=cyclic --sim jitter=20us --fault mismatch:6:step=1:other=kind --fault "
           "pause:0:step=0 --fault leave:6:step=1:at=11us");
    expect_report(0, "0-2,4-6,8-10,12-14", 3, CONVENE_ETIMEDOUT, "late 0");
}

TEST(one_that_a_success_has_only_just_let_out_is_not_late) {
    corner(
        "gather:on=2-4,2:reverse:uneven:algorithm=doubling "
        "allgather:on=2-4,2:reverse:root=1:size=8:algorithm=ring "
        "allgather:root=2:algorithm=doubling:overlap -n 6 --seed 232964 --warmup 0 --wireup root "
        "--close eager --per-host 2 --sim jitter=20us --sim completions=late --sim "
        "reset_every=100 --fault pause:2:for=6s");
    corner("bcast:root=5:size=9k scatter:root=8:size=8:uneven:algorithm=doubling "
           "barrier:algorithm=doubling:fanout=8:overlap scatter:root=2:algorithm=doubling:fanout=2 "
           "-n 11 --seed 213735 --warmup 0 --sim jitter=300us --sim completions=late --fault "
           "cancel:6:step=1 --fault slow:4:step=1:at=0us:by=5ms --fault pause:0:for=5200ms");
}

TEST(one_that_stops_between_two_hearings_is_not_unreachable) {
    corner("barrier:algorithm=ring:fanout=2 barrier:size=70k:uneven:algorithm=tree "
           "gather:root=2:size=20k:algorithm=ring -n 6 --seed 42555 --warmup 0 --wireup root --sim "
           "jitter=20us --fault pause:5:step=2:at=0us --fault pause:5:step=1:for=6s");
    expect_report(2, "0-1,3-5", 1, CONVENE_ETIMEDOUT, "unknown 5");
}

TEST_MAIN(
    CASE(one_that_stops_between_two_hearings_is_not_unreachable),
    CASE(one_that_a_success_has_only_just_let_out_is_not_late),
    CASE(a_successors_goodbye_is_not_its_predecessors),
    CASE(a_goodbye_that_is_lost_on_one_that_is_away_is_no_death),
    CASE(those_who_closed_with_a_verdict_that_is_lost_are_not_blamed),
    CASE(a_few_who_differ_do_not_settle_what_most_have_called),
    CASE(a_superior_that_is_heard_but_does_not_hear_is_passed_over),
    CASE(a_successor_is_not_taken_for_a_predecessor_that_was_never_met),
    CASE(the_culprit_of_a_later_operation_is_not_blamed_for_one_that_it_finished),
    CASE(one_that_is_closing_and_has_freed_the_group_is_not_late),
    CASE(a_member_that_returns_to_nobody_does_not_guess_who_died),
    CASE(a_forwarder_raises_the_alarm_again_when_its_superior_leaves),
    CASE(a_verdict_on_an_aborted_group_comes_to_rest), CASE(a_refused_successor_calls_no_roll),
    CASE(a_member_that_lacked_addresses_calls_nobody_dead),
    CASE(a_member_that_slept_does_not_shrink_to_itself),
    CASE(a_shrink_drops_nobody_for_want_of_an_address), CASE(an_abort_during_wire_up_reaches_all),
    CASE(a_lost_goodbye_does_not_fool_one_that_slept),
    CASE(one_that_joins_after_the_others_gave_up_learns_why), CASE(one_that_is_closing_is_not_late),
    CASE(one_that_wakes_just_past_its_deadline_calls_nobody_dead),
    CASE(the_death_of_one_superior_makes_no_second_coordinator),
    CASE(a_member_that_lingers_still_calls_the_roll),
    CASE(a_coordinator_finishes_its_roll_call_before_it_closes),
    CASE(a_mismatch_is_not_taken_for_leaving), CASE(a_mismatch_is_found_after_its_group_was_freed),
    CASE(a_member_that_wakes_to_an_empty_job_blames_itself),
    CASE(a_member_that_wakes_after_a_death_does_not_blame_those_who_closed),
    CASE(a_close_waits_less_for_what_a_busy_peers_host_has),
    CASE(a_close_does_not_wait_for_one_that_a_shrink_dropped_as_unseen),
    CASE(those_who_finished_and_left_under_a_dead_parent_are_not_dead),
    CASE(a_subgroup_without_rank_0_names_all_who_never_checked_in),
    CASE(without_addresses_nobody_but_rank_0_is_blamed),
    CASE(a_shrink_keeps_one_that_only_waited_for_a_culprit),
    CASE(a_shrink_agrees_although_those_who_have_the_verdict_close),
    CASE(a_refused_successor_says_no_goodbye_for_its_predecessor))
