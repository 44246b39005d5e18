/* The checker rejects wrong reports. Each case takes the record of a right run and spoils it. */
#include <stdlib.h>

#include "sim/expect.h"

static struct scenario *run;

static struct play *record(const char *arguments) {
    char command[COMMAND_MAX];
    snprintf(command, sizeof command, "%s --set timeout=5s", arguments);
    scenario_free(run);
    run = scenario_run(command);
    assert_non_null(run);
    assert_string_equal(run->error.text, "");
    return &run->play;
}

__attribute__((destructor)) static void forget(void) { scenario_free(run); }

static struct outcome *outcome(int call, int rank) { return outcome_of(&run->play, call, rank); }

static void set_fate(struct failure *failure, int rank, convene_fate fate) {
    for (size_t each = 0; each < LENGTH_OF(failure->fates); each++)
        rankset_remove(&failure->fates[each], rank);
    if (fate != CONVENE_PRESENT) rankset_add(&failure->fates[fate], rank);
}

/* Every report of that call gives that rank that fate. */
static void say(int call, int rank, convene_fate fate) {
    for (struct failure *failure = run->play.failures; failure; failure = failure->next)
        if (failure->call == call) set_fate(failure, rank, fate);
}

/* The call fails on that member alone, at that time after the call, and blames nobody so far. */
static struct failure *fail_on(int call, int rank, int status, int64_t after) {
    struct failure *failure = calloc(1, sizeof *failure);
    assert_non_null(failure);
    *failure = (struct failure){.next = run->play.failures,
                                .call = call,
                                .status = status,
                                .first = outcome(call, rank),
                                .message = strdup("spoilt")};
    for (size_t fate = 0; fate < LENGTH_OF(failure->fates); fate++)
        failure->fates[fate].pool = run->plan.pool;
    outcome(call, rank)->failure = run->play.failures = failure;
    outcome(call, rank)->status = status;
    outcome(call, rank)->made = NULL;
    outcome(call, rank)->ended = outcome(call, rank)->called + after;
    /* Those that closed once all was over would have done so later. */
    for (int each = 0; each < run->plan.members && run->plan.closing == CLOSE_TOGETHER; each++) {
        struct actor *actor = &run->play.actors[each];
        if (actor->closing != NEVER) actor->closing = actor->stopped = NEVER - 1;
    }
    return failure;
}

static void expect_broken(enum promise promise) {
    oracle_check_round(&run->play);
    if (!run->play.violations) fail_msg("accepted: %s", run->command);
    assert_contains(run->play.violation, promise_name(promise));
}

static void expect_accepted(void) {
    oracle_check_round(&run->play);
    assert_string_equal(run->play.violation, "");
}

TEST(each_fault_allows_its_own_fate_and_unknown) {
    static const struct {
        const char *fault;
        const char *fates; /* as for assert_fates */
    } rows[] = {{"crash:2", "DK"},        {"late:2", "LK"},     {"pause:2", "LK"},
                {"leave:2:step=0", "FK"}, {"mismatch:2", "MK"}, {"absent:2", "SK"},
                {"poweroff:2", "UK"},     {"restart:2", "DK"}};
    for (size_t i = 0; i < LENGTH_OF(rows); i++) {
        for (convene_fate fate = CONVENE_UNSEEN; fate <= CONVENE_UNKNOWN; fate++) {
            char arguments[64];
            snprintf(arguments, sizeof arguments, "barrier -n 5 --fault %s", rows[i].fault);
            record(arguments);
            say(0, 2, fate);
            if (strchr(rows[i].fates, "PSLUDFMK"[fate]))
                expect_accepted();
            else
                expect_broken(PROMISE_FATE);
        }
    }
}

TEST(no_fate_fits_an_innocent) {
    static const char *const runs[] = {"barrier -n 5 --fault late:2",
                                       "barrier -n 5 --fault partition:2",
                                       "barrier -n 5 --fault late:2 --fault pause:3:for=1s",
                                       "barrier -n 5 --fault late:2 --close failure"};
    for (size_t i = 0; i < LENGTH_OF(runs); i++) {
        for (convene_fate fate = CONVENE_UNSEEN; fate <= CONVENE_UNKNOWN; fate++) {
            record(runs[i]);
            say(0, 3, fate);
            expect_broken(PROMISE_INNOCENT);
        }
    }
}

TEST(one_that_waits_in_another_group_is_innocent) {
    record("barrier:on=2-3 barrier -n 5 --fault late:2");
    say(1, 3, CONVENE_LATE);
    expect_broken(PROMISE_INNOCENT);
}

TEST(one_that_finished_and_closed_has_not_left) {
    record("gather:fanout=8 -n 5 --close eager --fault late:2");
    say(0, 3, CONVENE_LEFT);
    expect_broken(PROMISE_INNOCENT);
}

TEST(on_a_tie_the_lowest_ranks_call_counts) {
    record("barrier -n 4 --fault mismatch:2-3");
    say(0, 0, CONVENE_MISMATCHED);
    expect_broken(PROMISE_INNOCENT);
}

TEST(a_report_must_name_every_culprit) {
    static const char *const runs[] = {
        "barrier -n 9 --fault poweroff:2-5", "barrier -n 9 --fault late:2-5",
        "barrier -n 9 --fault crash:2-5", "barrier -n 9 --fault partition:2-5",
        "call -n 9 --fault pause:2-5"};
    for (size_t i = 0; i < LENGTH_OF(runs); i++) {
        record(runs[i]);
        say(0, 4, CONVENE_PRESENT);
        expect_broken(PROMISE_COMPLETE);
    }
}

TEST(an_early_report_need_not_name_the_late) {
    record("barrier -n 5 --fault crash:1 --fault late:2");
    say(0, 2, CONVENE_PRESENT);
    expect_accepted();
}

TEST(somebody_is_to_blame_if_the_calls_differ) {
    record("barrier -n 5 --fault mismatch:2");
    say(0, 2, CONVENE_PRESENT);
    expect_broken(PROMISE_COMPLETE);
}

TEST(members_must_name_the_same_culprits) {
    record("barrier -n 5 --fault pause:1 --fault pause:2:step=0:at=1s");
    set_fate(fail_on(0, 4, CONVENE_ETIMEDOUT, 6 * SECOND), 1, CONVENE_LATE);
    say(0, 2, CONVENE_LATE);
    expect_accepted();
    set_fate(run->play.failures, 2, CONVENE_PRESENT);
    expect_broken(PROMISE_AGREEMENT);
}

TEST(a_service_must_read_a_fault_as_a_collective_does) {
    record("barrier get:root=2 -n 5 --warmup 0 --fault poweroff:2");
    say(1, 2, CONVENE_UNKNOWN);
    expect_broken(PROMISE_AGREEMENT);
}

TEST(a_failure_needs_a_cause) {
    static const char *const runs[] = {"barrier -n 4", "barrier -n 4 --fault pause:0-3:for=1s",
                                       "barrier -n 4 --fault reset:1:at=10us"};
    for (size_t i = 0; i < LENGTH_OF(runs); i++) {
        record(runs[i]);
        fail_on(0, 1, CONVENE_ETIMEDOUT, 7 * SECOND);
        expect_broken(PROMISE_SUCCESS);
    }
}

TEST(a_timeout_must_wait_for_the_deadline) {
    record("barrier -n 4 --fault late:2");
    set_fate(fail_on(0, 1, CONVENE_ETIMEDOUT, 4 * SECOND), 2, CONVENE_LATE);
    expect_broken(PROMISE_SUCCESS);
}

TEST(a_close_after_success_must_fail_nobody) {
    record("gather -n 4 --close eager")->actors[0].closing = NEVER;
    fail_on(0, 0, CONVENE_EPEER, SECOND);
    expect_broken(PROMISE_DELIVERY);
    record("gather -n 4 --close eager --fault pause:0:for=1s")->actors[1].lost_data = true;
    oracle_check_close(&run->play);
    assert_contains(run->play.violation, promise_name(PROMISE_DELIVERY));
}

TEST(an_end_must_come_in_time) {
    record("barrier -n 4 --fault late:2");
    set_fate(fail_on(0, 1, CONVENE_ETIMEDOUT, 11 * SECOND), 2, CONVENE_LATE);
    expect_broken(PROMISE_DEADLINE);
    record("barrier -n 4 --fault crash:2");
    set_fate(fail_on(0, 1, CONVENE_EPEER, 2 * SECOND), 2, CONVENE_DEAD);
    expect_broken(PROMISE_DEATH);
    record("barrier -n 4")->actors[1].stopped = NEVER;
    outcome(0, 1)->ended = NEVER;
    expect_broken(PROMISE_ONCE);
}

TEST(a_barrier_must_wait_for_all) {
    record("barrier -n 4 --fault late:2:for=1s");
    outcome(0, 1)->ended = outcome(0, 1)->called;
    expect_broken(PROMISE_DATA);
}

TEST(a_shrink_gives_one_group_that_keeps_the_innocent) {
    record("shrink -n 5 --fault crash:2");
    struct team other = *outcome(0, 0)->made;
    outcome(0, 4)->made = &other;
    expect_broken(PROMISE_ONE_GROUP);
    rankset_remove(&record("shrink -n 5 --fault crash:2")->teams->ranks, 3);
    expect_broken(PROMISE_INNOCENT);
}

TEST(a_shrink_must_not_fail_a_quorum) {
    record("shrink -n 5 --fault poweroff:2");
    set_fate(fail_on(0, 3, CONVENE_EQUORUM, 6 * SECOND), 2, CONVENE_UNREACHABLE);
    expect_broken(PROMISE_SHRINK);
}

TEST_MAIN(CASE(each_fault_allows_its_own_fate_and_unknown), CASE(no_fate_fits_an_innocent),
          CASE(one_that_waits_in_another_group_is_innocent),
          CASE(one_that_finished_and_closed_has_not_left),
          CASE(on_a_tie_the_lowest_ranks_call_counts), CASE(a_report_must_name_every_culprit),
          CASE(an_early_report_need_not_name_the_late),
          CASE(somebody_is_to_blame_if_the_calls_differ), CASE(members_must_name_the_same_culprits),
          CASE(a_service_must_read_a_fault_as_a_collective_does), CASE(a_failure_needs_a_cause),
          CASE(a_timeout_must_wait_for_the_deadline), CASE(a_close_after_success_must_fail_nobody),
          CASE(an_end_must_come_in_time), CASE(a_barrier_must_wait_for_all),
          CASE(a_shrink_gives_one_group_that_keeps_the_innocent),
          CASE(a_shrink_must_not_fail_a_quorum))
