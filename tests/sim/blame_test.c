/* Only culprits are blamed, all of them, whatever else is going on. */
#include "sim/expect.h"
#include "support/cluster.h"

/* Some call failed, and every report that names anybody names just that rank. */
static void expect_only_culprit(const struct play *play, int culprit, convene_fate fate) {
    assert_non_null(play->failures);
    for (const struct failure *failure = play->failures; failure; failure = failure->next)
        for (int rank = 0; rank < play->plan->members; rank++)
            if (failure_fate(failure, rank) != (rank == culprit ? fate : CONVENE_PRESENT))
                fail_msg("expected rank %d %s: %s", culprit, convene_fate_name(fate),
                         failure->message);
}

/* Fails if any report of the run gives that rank that fate. */
static void expect_never(const struct play *play, int rank, convene_fate fate) {
    for (const struct failure *failure = play->failures; failure; failure = failure->next)
        assert_int_not_equal(failure_fate(failure, rank), fate);
}

TEST(a_mismatch_is_found_however_far_the_others_have_gone_on) {
    static const char *const closings[] = {"together", "eager", "failure"};
    for (int calls = 1; calls <= 33; calls += 4) {
        for (size_t i = 0; i < LENGTH_OF(closings); i++) {
            const char *bcast = "bcast --warmup 0 --set timeout=2s --repeat";
            expect_only_culprit(simulate("%s %d -n 4 --close %s --fault mismatch:2:other=root",
                                         bcast, calls, closings[i]),
                                2, CONVENE_MISMATCHED);
            expect_only_culprit(simulate("%s %d -n 8 --close %s --fault mismatch:5:other=algorithm",
                                         bcast, calls, closings[i]),
                                5, CONVENE_MISMATCHED);
        }
    }
}

TEST(a_cancel_reaches_a_slow_member_although_the_others_close) {
    for (int at = 0; at <= 200; at += 4) {
        const struct play *play =
            simulate("neighbours:on=2-4 -n 5 --seed %d --warmup 0 --close eager --per-host 8 --sim "
                     "jitter=20us --sim completions=late --fault cancel:2:at=%dus --fault "
                     "slow:4:step=0:by=15ms",
                     at, at);
        assert_non_null(play->failures);
        for (const struct failure *failure = play->failures; failure; failure = failure->next)
            assert_status(failure->status, CONVENE_ECANCELED);
    }
}

TEST(every_member_of_a_lost_rack_is_named_and_no_other_is_dropped) {
    const struct play *play = simulate("barrier shrink barrier -n 1200 --per-host 32 --warmup 0 "
                                       "--set timeout=5s --fault poweroff:256-832");
    /* In a job of this size, only the first to fail is asked for every fate. */
    expect_message(0, NULL, "s: ranks 256-832 (node[8-9]...) unreachable; rank 256: no answer");
    expect_report(2, NULL, 623, CONVENE_OK, NOBODY);
    assert_int_equal(outcome_of(play, 1, 0)->made->size, 623);
}

TEST(thousands_of_pending_operations_all_name_the_one_that_hangs) {
    enum { MEMBERS = 20, PENDING = 5000, HUNG = 7 };
    static convene_op *ops[MEMBERS][PENDING];
    cluster_start(MEMBERS, "timeout=5");
    assert_ok(convene_sim_pause(cluster, HUNG, true));
    for (int rank = 0; rank < MEMBERS; rank++)
        for (int i = 0; i < PENDING && rank != HUNG; i++)
            assert_ok(convene_barrier(world_of(rank), &ops[rank][i]));
    cluster_run(4 * SECOND);
    uint64_t before = convene_sim_count(cluster, CONVENE_SIM_ANY, CONVENE_SIM_FRAMES_SENT);
    cluster_run(7 * SECOND);
    /* One diagnosis serves many operations. */
    uint64_t frames = convene_sim_count(cluster, CONVENE_SIM_ANY, CONVENE_SIM_FRAMES_SENT) - before;
    assert_in_range(frames, 1, MEMBERS * PENDING / 2);
    for (int rank = 0; rank < MEMBERS; rank++) {
        for (int i = 0; i < PENDING && rank != HUNG; i++) {
            assert_blames(ops[rank][i], MEMBERS, HUNG, CONVENE_LATE);
            assert_status(convene_op_status(ops[rank][i]), CONVENE_ETIMEDOUT);
            convene_op_free(ops[rank][i]);
        }
    }
    cluster_end();
}

/* The operation keeps what it needs of the group. */
static convene_op *meet(int rank, const char *ranks, uint32_t tag, bool gathers) {
    convene_group *group;
    convene_op *op;
    assert_ok(convene_subgroup(world_of(rank), ranks, tag, &group));
    assert_ok(gathers ? convene_allgather(group, "", 1, &op) : convene_barrier(group, &op));
    convene_group_free(group);
    return op;
}

TEST(one_that_is_held_up_from_outside_the_group_is_present_and_the_culprit_is_named) {
    cluster_start(5, "timeout=5");
    convene_op *held = meet(2, "2,4", 1, false);
    assert_ok(convene_op_set_timeout(held, 60000));
    convene_op *ops[] = {meet(0, "0-2", 2, false), meet(1, "0-2", 2, false)};
    cluster_run(10 * SECOND);
    for (size_t i = 0; i < LENGTH_OF(ops); i++) {
        assert_blames(ops[i], 3, -1, CONVENE_PRESENT);
        assert_contains(convene_op_message(ops[i]), "rank 4");
        expect_end(ops[i], CONVENE_ETIMEDOUT, "late");
    }
    convene_op_free(held);
    cluster_end();
}

TEST(groups_that_wait_for_each_other_are_reported_as_a_deadlock) {
    cluster_start(4, "timeout=5");
    convene_op *ops[] = {meet(0, "0-2", 1, false), meet(1, "0-2", 1, false),
                         meet(2, "1-3", 2, true), meet(3, "1-3", 2, true)};
    cluster_run(10 * SECOND);
    for (int rank = 0; rank < 4; rank++) {
        assert_contains(convene_op_message(ops[rank]), "deadlock");
        assert_contains(convene_op_message(ops[rank]), "barrier");
        assert_contains(convene_op_message(ops[rank]), "allgather");
        /* The absent member is rank 2 of the first group, and rank 0 of the second. */
        assert_int_equal(convene_op_fate(ops[rank], rank < 2 ? 2 : 0), CONVENE_LATE);
        assert_int_equal(convene_op_fate(ops[rank], rank < 2 ? 0 : 2), CONVENE_PRESENT);
        expect_end(ops[rank], CONVENE_ETIMEDOUT, "late");
    }
    cluster_end();
}

/* The two have no connection yet. A library that gets through by another way blames nobody either.
 */
TEST(a_member_without_descriptors_names_its_own_cause) {
    enum { MEMBERS = 40, STARVED = 39, PEER = 20 };
    cluster_start(MEMBERS, "timeout=5");
    assert_ok(convene_put(world_of(PEER), "key", "value", 5));
    assert_ok(convene_sim_starve(cluster, STARVED, true));
    convene_op *ops[3], *theirs = meet(PEER, "20,39", 1, false);
    ops[0] = meet(STARVED, "20,39", 1, false);
    assert_ok(convene_get(world_of(STARVED), PEER, "key", &ops[1]));
    assert_ok(convene_serve(world_of(PEER), "echo", serve_echo, NULL));
    assert_ok(convene_call(world_of(STARVED), "20", "echo", "", 0, &ops[2]));
    cluster_run(11 * SECOND);
    for (size_t i = 0; i < LENGTH_OF(ops); i++) {
        assert_int_not_equal(convene_op_status(ops[i]), CONVENE_EPENDING);
        if (convene_op_fate(ops[i], i ? PEER : 0)) fail_msg("%s", convene_op_message(ops[i]));
        if (convene_op_status(ops[i]))
            assert_contains(convene_op_message(ops[i]), "Too many open files");
        convene_op_free(ops[i]);
    }
    assert_int_equal(convene_op_fate(theirs, 0), CONVENE_PRESENT);
    convene_op_free(theirs);
    cluster_end();
}

TEST(a_member_whose_answers_are_lost_diagnoses_for_itself) {
    const struct play *play = simulate(
        "bcast -n 5 --warmup 0 --set timeout=5s --fault cut:3:to=0 --fault mismatch:3:other=root");
    assert_int_not_equal(outcome_of(play, 0, 3)->status, CONVENE_OK);
    assert_in_range(longest(0), 0, 10 * SECOND);
}

TEST(a_cut_in_another_group_is_named_to_those_that_it_holds_up) {
    simulate("allreduce:size=9k:fanout=2:on=0-4 allreduce_into -n 7 --warmup 0 --set timeout=5s "
             "--fault partition:1,2:to=3,4");
    expect_message(1, "0-4", "unreachable");
}

TEST(a_wait_whose_message_is_on_its_way_is_no_deadlock) {
    for (int seed = 1; seed <= 20; seed++) {
        const struct play *play =
            simulate("receive:uneven:size=20k allgather:algorithm=tree bcast:root=1:overlap -n 2 "
                     "--seed %d --warmup 0 --set timeout=5s --sim jitter=300us --sim "
                     "completions=mixed --sim reset_every=100 --fault partition:0:for=5010ms",
                     seed);
        for (const struct failure *failure = play->failures; failure; failure = failure->next)
            assert_null(strstr(failure->message, "deadlock"));
    }
}

TEST(a_rank_0_that_is_silent_for_less_than_the_grace_is_not_blamed_for_an_unseen_member) {
    for (int64_t at = 1500 * MILLISECOND; at < 2500 * MILLISECOND; at += 100 * MILLISECOND) {
        convene_op *ops[2];
        cluster_new(3, 1, "timeout=2");
        assert_ok(convene_sim_set(cluster, "wireup", "root", NULL));
        for (int rank = 0; rank < 2; rank++) {
            assert_ok(convene_sim_start(cluster, rank, NULL));
            assert_ok(convene_barrier(world_of(rank), &ops[rank]));
        }
        cluster_run(at);
        /* The first pause makes rank 1 coordinate, and the second falls into its round. */
        for (int step = 0; step < 4; step++) {
            assert_ok(convene_sim_pause(cluster, 0, step % 2 == 0));
            cluster_run(500 * MILLISECOND);
        }
        cluster_run(10 * SECOND);
        for (int rank = 0; rank < 2; rank++) {
            assert_blames(ops[rank], 3, 2, CONVENE_UNSEEN);
            expect_end(ops[rank], CONVENE_ETIMEDOUT, "");
        }
        cluster_end();
    }
}

TEST(a_sender_that_closed_is_named_when_nothing_else_explains_its_missing_data) {
    simulate("bcast -n 6 --warmup 0 --set timeout=5s --close eager --per-host 2 --fault "
             "firewall:0,5:to=4,1,2:step=0:for=7s");
    expect_message(0, "0,3,5", "rank 0");
}

TEST(calls_that_a_close_cut_short_count_for_the_majority) {
    const struct play *play =
        simulate("allgather:on=2-3 scatter:size=100:overlap fence:overlap -n 4 --warmup 0 --set "
                 "timeout=5s --close failure --per-host 8 --fault "
                 "mismatch:0:step=1:other=algorithm --fault leave:3:step=2:at=9us");
    assert_int_equal(failure_fate(outcome_of(play, 1, 1)->failure, 0), CONVENE_MISMATCHED);
}

TEST(a_member_that_has_freed_a_group_still_tells_of_its_abort) {
    for (int at = 40; at <= 600; at += 20) {
        const struct play *play = simulate(
            "receive:size=20k:on=1,4-5:root=1 "
            "bcast_into:size=9k:algorithm=ring:on=1,4-5:root=1:overlap -n 6 --seed %d --warmup 0 "
            "--set timeout=5s --wireup root --fault abort:1:step=0:at=48us --fault pause:1:at=%dus",
            at, at);
        const struct failure *failure = outcome_of(play, 1, 5)->failure;
        if (failure) assert_null(strstr(failure->message, "nobody is stuck"));
    }
}

TEST(a_pause_of_the_caller_does_not_shorten_its_wait_for_a_handler) {
    simulate(
        "call:root=1 -n 2 --cold --set timeout=5s --fault pause:1:at=1ms:for=2s --fault restart:0");
    assert_in_range(longest(0), 6 * SECOND, 12 * SECOND);
}

TEST(a_coordinator_that_stands_in_for_another_hears_of_all_operations) {
    for (int at = 40; at <= 70; at += 3) {
        simulate("allreduce:algorithm=tree fence:overlap bcast:algorithm=doubling:overlap "
                 "neighbours:algorithm=ring:overlap -n 10 --warmup 0 --set timeout=5s --fault "
                 "partition:0,7-9:to=2,3,5,6:at=%dus",
                 at);
        assert_in_range(longest(2), 0, 10 * SECOND);
    }
}

TEST(one_that_has_just_begun_to_wait_for_the_dead_is_not_late) {
    simulate("call:root=1 barrier:fanout=2 -n 4 --warmup 0 --set timeout=5s --fault "
             "firewall:3:for=7s --fault late:1:step=0:for=4990ms");
    expect_report(1, "3", 3, CONVENE_EPEER, "dead 3");
}

TEST(two_that_a_firewall_parts_are_named_although_both_answer) {
    for (int at = 480; at <= 520; at += 10) {
        const struct play *play = simulate(
            "alltoall:size=0:algorithm=tree allreduce:algorithm=ring:fanout=3 "
            "gather:fanout=3:root=4 split:size=70k:overlap -n 6 --warmup 0 --set timeout=5s "
            "--fault firewall:2:to=5:at=8us:for=7s --fault pause:0:step=2:at=%dus:for=9s",
            at);
        assert_non_null(play->failures);
        for (const struct failure *failure = play->failures; failure; failure = failure->next)
            assert_true(failure_has_culprits(failure));
    }
}

TEST(a_cut_that_hides_a_member_from_the_round_on_its_other_group_is_named) {
    simulate(
        "bcast:size=9k:algorithm=tree:on=50-58,45 alltoall:size=0:on=51-60,37 "
        "scatter:size=1k:algorithm=tree neighbours:overlap receive:size=20k:on=51-60,37:root=1 "
        "allgather_into:algorithm=tree:fanout=3:on=50-58,45 -n 63 --warmup 0 --set timeout=5s "
        "--per-host 3 --fault partition:58:to=57");
    expect_message(5, "57-58", "unreachable");
}

TEST(the_target_of_a_call_is_not_late_just_after_a_cut_has_healed) {
    for (int seed = 1; seed <= 15; seed++) {
        const struct play *play =
            simulate("call submit call get:overlap call gather gather get receive:uneven:size=20k "
                     "gather receive:uneven:size=20k -n 7 --seed %d --warmup 0 --set timeout=5s "
                     "--close eager --per-host 3 --sim jitter=300us --sim completions=late --fault "
                     "cut:6:step=4:at=20us:for=4990ms --fault partition:0:at=84us:for=5010ms",
                     seed);
        expect_never(play, 6, CONVENE_LATE);
    }
}

TEST(a_member_that_has_met_another_rank_0_is_not_late) {
    for (int at = 240; at <= 280; at += 4) {
        const struct play *play =
            simulate("gather:size=300k:uneven:root=4 shrink -n 5 --seed %d --cold --set timeout=5s "
                     "--close eager --sim conditions=off --fault restart:0-1:step=0:at=%dus",
                     at, at);
        for (int rank = 2; rank < 5; rank++) expect_never(play, rank, CONVENE_LATE);
    }
}

TEST(a_member_that_sees_too_few_calls_does_not_guess_the_majority) {
    for (int seed = 1; seed <= 5; seed++) {
        const struct play *play = simulate(
            "scatter -n 5 --seed %d --warmup 0 --set timeout=5s --close failure --sim jitter=3ms "
            "--sim "
            "completions=late --fault mismatch:0:step=0:other=fanout --fault pause:4:at=8us:for=9s",
            seed);
        expect_never(play, 4, CONVENE_MISMATCHED);
    }
}

TEST(a_stopped_member_is_late_although_a_firewall_once_made_it_look_dead) {
    simulate(
        "allgather:size=8 shrink allgather:algorithm=ring allgather:size=9k bcast alltoall -n 9 "
        "--warmup 0 --set timeout=5s --wireup root --fault firewall:0-1:for=7s --fault "
        "pause:8:step=3:at=53us");
    expect_report(5, "8", 6, CONVENE_ETIMEDOUT, "late 8");
}

TEST(a_close_is_no_fault_in_a_call_that_ended_between_two_that_it_cut_short) {
    for (int seed = 1; seed <= 20; seed++) {
        const struct play *play = simulate(
            "neighbours gather:uneven:fanout=2:overlap alltoall:algorithm=ring:overlap "
            "allreduce_into:size=0:algorithm=ring:overlap -n 7 --seed %d --warmup 0 --set "
            "timeout=5s "
            "--wireup root --close failure --per-host 2 --sim jitter=3ms --fault leave:1-3:at=8us "
            "--fault cut:0:to=3:at=13us",
            seed);
        const struct failure *failure = outcome_of(play, 1, 0)->failure;
        if (failure && outcome_of(play, 1, 1)->status == CONVENE_OK)
            assert_int_equal(failure_fate(failure, 1), CONVENE_PRESENT);
    }
}

TEST(a_failure_that_the_host_never_saw_does_not_excuse_its_close) {
    for (int nth = 1; nth <= 8; nth++) {
        const struct play *play =
            simulate("bcast neighbours -n 4 --seed %d --warmup 0 --set timeout=5s --fault "
                     "leave:1:step=1 --fault detach:1:step=0 --fault nomem:0:nth=%d",
                     nth, nth);
        assert_non_null(outcome_of(play, 1, 2)->failure);
    }
}

TEST(one_that_closed_after_another_operation_failed_is_not_blamed_through_that) {
    for (int seed = 1; seed <= 10; seed++) {
        const struct play *play = simulate("scatter scatter:on=0-2:reverse scatter -n 5 --seed %d "
                                           "--warmup 0 --set timeout=5s --close "
                                           "eager --per-host 2 --sim placement=cyclic --sim "
                                           "jitter=300us --fault firewall:1:to=2:for=7s",
                                           seed);
        const struct failure *failure = outcome_of(play, 2, 4)->failure;
        if (failure) assert_int_not_equal(failure_fate(failure, 2), CONVENE_LEFT);
    }
}

TEST(members_that_met_different_processes_of_rank_0_do_not_hold_each_other_dead) {
    for (int seed = 1; seed <= 6; seed++) {
        const struct play *play = simulate(
            "bcast bcast bcast -n 20 --seed %d --set timeout=5s --cold --sim jitter=20us --sim "
            "completions=mixed --fault restart:0-1:step=1",
            seed);
        for (const struct failure *failure = play->failures; failure; failure = failure->next)
            assert_int_equal(rankset_next(&failure->fates[CONVENE_DEAD], 1), -1);
    }
}

TEST(a_member_that_missed_an_abort_learns_it_from_the_one_that_it_waits_for) {
    for (int at = 0; at <= 200; at += 20) {
        const struct play *play = simulate(
            "receive:root=3 -n 4 --warmup 0 --set timeout=5s --fault partition:0:to=2 --fault "
            "abort:0:step=0:at=%dus --fault late:3:step=0:for=1s",
            at);
        assert_int_equal(outcome_of(play, 0, 2)->status, CONVENE_EABORTED);
    }
}

TEST(a_host_that_comes_back_during_the_diagnosis_is_still_named) {
    for (int seed = 1; seed <= 10; seed++) {
        const struct play *play =
            simulate("bcast_into:algorithm=ring:fanout=2:root=5 "
                     "allgather_into:algorithm=ring:root=6:overlap -n 8 --seed %d --warmup 0 --set "
                     "timeout=5s --wireup root --close failure --per-host 3 --sim jitter=3ms "
                     "--fault poweroff:2-6:for=6s --fault crash:5:at=9us --fault reset:1-3:at=5us",
                     seed);
        assert_int_not_equal(failure_fate(outcome_of(play, 0, 0)->failure, 5), CONVENE_PRESENT);
    }
}

TEST(the_target_of_a_call_is_not_late_if_its_forwarder_cannot_reach_it) {
    for (int seed = 1; seed <= 3; seed++) {
        const struct play *play = simulate(
            "call call receive -n 21 --seed %d --set timeout=5s --fault partition:1:to=2", seed);
        expect_never(play, 2, CONVENE_LATE);
    }
}

TEST(a_stopped_member_is_late_although_its_channel_breaks_as_the_round_ends) {
    for (int at = 5197000; at <= 5201000; at += 250) {
        simulate("barrier -n 2 --warmup 0 --set timeout=5s --fault pause:1 --fault reset:0:at=%dus",
                 at);
        expect_report(0, "1", 1, CONVENE_ETIMEDOUT, "late 1");
    }
}

TEST(a_deadlock_is_also_reported_to_the_group_whose_deadline_is_later) {
    cluster_start(4, "timeout=5");
    convene_op *ops[] = {meet(0, "0-2", 1, false), meet(1, "0-2", 1, false),
                         meet(2, "1-3", 2, true), meet(3, "1-3", 2, true)};
    for (int rank = 2; rank < 4; rank++) assert_ok(convene_op_set_timeout(ops[rank], 20000));
    cluster_run(25 * SECOND);
    for (int rank = 0; rank < 4; rank++) {
        assert_int_equal(convene_op_fate(ops[rank], rank < 2 ? 2 : 0), CONVENE_LATE);
        expect_end(ops[rank], CONVENE_ETIMEDOUT, "deadlock");
    }
    cluster_end();
}

TEST(a_stopped_successor_does_not_make_its_predecessor_look_alive) {
    for (int seed = 1; seed <= 5; seed++) {
        const struct play *play = simulate(
            "bcast:root=6 bcast_into:size=9k:algorithm=tree:root=5:overlap "
            "alltoall:size=100:overlap -n 7 --seed %d --set timeout=5s --warmup 0 --close failure "
            "--per-host 3 --sim placement=cyclic --sim jitter=300us --fault "
            "pause:6,0:step=1:at=62us:for=6s --fault restart:0,4:at=25us",
            seed);
        assert_int_not_equal(failure_fate(outcome_of(play, 2, 1)->failure, 0), CONVENE_PRESENT);
    }
}

TEST(news_of_a_death_gets_past_a_stopped_uplink) {
    enum { MEMBERS = 6, DEAD = 1 };
    cluster_start(MEMBERS, "timeout=5");
    assert_ok(convene_sim_pause(cluster, 0, true));
    assert_ok(convene_sim_crash(cluster, DEAD));
    assert_ok(convene_declare_dead(convene_sim_context(cluster, MEMBERS - 1), DEAD));
    cluster_run(5 * SECOND);
    assert_int_equal(convene_member_fate(convene_sim_context(cluster, 2), DEAD), CONVENE_DEAD);
    cluster_end();
}

TEST(a_member_without_descriptors_is_unreachable_until_it_has_some_again) {
    enum { MEMBERS = 40, STARVED = 39, PEER = 20 };
    convene_op *op;
    cluster_start(MEMBERS, "timeout=5");
    assert_ok(convene_sim_starve(cluster, STARVED, true));
    assert_ok(convene_get(world_of(PEER), STARVED, "key", &op));
    cluster_run(11 * SECOND);
    assert_blames(op, MEMBERS, STARVED, CONVENE_UNREACHABLE);
    expect_end(op, CONVENE_ETIMEDOUT, "descriptors");
    assert_ok(convene_sim_starve(cluster, STARVED, false));
    cluster_run(5 * SECOND);
    assert_ok(convene_sim_pause(cluster, STARVED, true));
    assert_ok(convene_get(world_of(PEER + 1), STARVED, "key", &op));
    cluster_run(11 * SECOND);
    assert_blames(op, MEMBERS, STARVED, CONVENE_LATE);
    expect_end(op, CONVENE_ETIMEDOUT, "late");
    cluster_end();
}

TEST(every_group_of_a_long_cycle_is_told_of_the_deadlock) {
    static const char *const groups[] = {"0-1", "1-2", "2-3", "3,0"};
    convene_op *ops[4];
    cluster_start(4, "timeout=5");
    for (int rank = 0; rank < 4; rank++) {
        ops[rank] = meet(rank, groups[rank], 1, false);
        assert_ok(convene_op_set_timeout(ops[rank], 20000 - 4000 * ((rank + 3) % 4)));
    }
    cluster_run(25 * SECOND);
    for (int rank = 0; rank < 4; rank++) expect_end(ops[rank], CONVENE_ETIMEDOUT, "deadlock");
    cluster_end();
}

TEST(one_call_after_another_fails_promptly_once_a_death_is_known) {
    cluster_start(4, "timeout=5");
    assert_ok(convene_sim_crash(cluster, 0));
    cluster_run(2 * SECOND);
    int64_t start = cluster_now();
    for (int i = 0; i < 50; i++) {
        convene_op *ops[4];
        for (int rank = 1; rank < 4; rank++) assert_ok(convene_barrier(world_of(rank), &ops[rank]));
        for (int rank = 1; rank < 4; rank++) expect_end(ops[rank], CONVENE_EPEER, "dead");
    }
    assert_in_range(cluster_now() - start, 0, 2 * SECOND);
    cluster_end();
}

TEST_MAIN(CASE(every_group_of_a_long_cycle_is_told_of_the_deadlock),
          CASE(one_call_after_another_fails_promptly_once_a_death_is_known),
          CASE(a_member_without_descriptors_is_unreachable_until_it_has_some_again),
          CASE(a_deadlock_is_also_reported_to_the_group_whose_deadline_is_later),
          CASE(a_stopped_successor_does_not_make_its_predecessor_look_alive),
          CASE(news_of_a_death_gets_past_a_stopped_uplink),
          CASE(a_stopped_member_is_late_although_its_channel_breaks_as_the_round_ends),
          CASE(the_target_of_a_call_is_not_late_if_its_forwarder_cannot_reach_it),
          CASE(a_member_that_missed_an_abort_learns_it_from_the_one_that_it_waits_for),
          CASE(a_host_that_comes_back_during_the_diagnosis_is_still_named),
          CASE(a_member_that_sees_too_few_calls_does_not_guess_the_majority),
          CASE(a_stopped_member_is_late_although_a_firewall_once_made_it_look_dead),
          CASE(a_close_is_no_fault_in_a_call_that_ended_between_two_that_it_cut_short),
          CASE(a_failure_that_the_host_never_saw_does_not_excuse_its_close),
          CASE(one_that_closed_after_another_operation_failed_is_not_blamed_through_that),
          CASE(members_that_met_different_processes_of_rank_0_do_not_hold_each_other_dead),
          CASE(a_member_that_has_met_another_rank_0_is_not_late),
          CASE(the_target_of_a_call_is_not_late_just_after_a_cut_has_healed),
          CASE(a_cut_that_hides_a_member_from_the_round_on_its_other_group_is_named),
          CASE(two_that_a_firewall_parts_are_named_although_both_answer),
          CASE(one_that_has_just_begun_to_wait_for_the_dead_is_not_late),
          CASE(a_coordinator_that_stands_in_for_another_hears_of_all_operations),
          CASE(a_pause_of_the_caller_does_not_shorten_its_wait_for_a_handler),
          CASE(a_member_that_has_freed_a_group_still_tells_of_its_abort),
          CASE(calls_that_a_close_cut_short_count_for_the_majority),
          CASE(a_sender_that_closed_is_named_when_nothing_else_explains_its_missing_data),
          CASE(a_rank_0_that_is_silent_for_less_than_the_grace_is_not_blamed_for_an_unseen_member),
          CASE(a_mismatch_is_found_however_far_the_others_have_gone_on),
          CASE(a_cancel_reaches_a_slow_member_although_the_others_close),
          CASE(every_member_of_a_lost_rack_is_named_and_no_other_is_dropped),
          CASE(thousands_of_pending_operations_all_name_the_one_that_hangs),
          CASE(one_that_is_held_up_from_outside_the_group_is_present_and_the_culprit_is_named),
          CASE(groups_that_wait_for_each_other_are_reported_as_a_deadlock),
          CASE(a_member_without_descriptors_names_its_own_cause),
          CASE(a_member_whose_answers_are_lost_diagnoses_for_itself),
          CASE(a_cut_in_another_group_is_named_to_those_that_it_holds_up),
          CASE(a_wait_whose_message_is_on_its_way_is_no_deadlock))
