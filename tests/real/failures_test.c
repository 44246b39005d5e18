/* Members that die, leave, stop, never start or disagree, as real processes. */
#include <stdio.h>
#include <unistd.h>

#include "engine/collective.h"
#include "support/job.h"

enum { READY, CALLED, DONE };

/* Each member's part is a letter, as in assert_fates. Late members are stopped. */
struct plot {
    const char *fates;
    int status;
    const char *message;
};

static void expect_failure(convene_op *op, const struct plot *plot) {
    op_expect(op, plot->status);
    assert_fates(op, plot->fates);
    assert_contains(convene_op_message(op), plot->message);
    assert_null(convene_result(op, 0, NULL));
}

static int count_of(const struct plot *plot, char part) {
    int count = 0;
    for (const char *fate = plot->fates; *fate; fate++) count += *fate == part;
    return count;
}

static void play(struct member *member) {
    const struct plot *plot = member->arg;
    char part = plot->fates[member->rank];
    if (part == 'S') return;
    member_open(member);
    if (!strchr(plot->fates, 'S')) {
        member_barrier(member->world);
        member_meet(member, READY, member->size);
    }
    if (part == 'D') member_die(member);
    if (part == 'F') return;
    if (part == 'L') member_stop(member);
    /* The report of one death does not wait for another. */
    for (int rank = 0; count_of(plot, 'D') > 1 && rank < member->size; rank++)
        if (plot->fates[rank] == 'D') member_await_end(member, rank);
    convene_op *op;
    assert_ok(convene_allgather(member->world, "x", 1, &op));
    /* A death must not wait for the deadline, which is beyond the job's own. */
    if (plot->status == CONVENE_ETIMEDOUT)
        member_time_out(member, op, count_of(plot, 'P'), 500);
    else
        assert_ok(convene_op_set_timeout(op, 600000));
    expect_failure(op, plot);
    convene_op_free(op);
}

static void stage(const char *settings, bool by_peers, struct plot plot) {
    job_run((struct job){.size = (int)strlen(plot.fates),
                         .body = play,
                         .settings = settings,
                         .arg = &plot,
                         .by_peers = by_peers,
                         .opens_itself = true});
}

TEST(a_death_is_reported_at_once) {
    stage("algorithm=tree fanout=2", false,
          (struct plot){"PPPPPDP", CONVENE_EPEER, "allgather 2 on world failed after"});
    stage("algorithm=ring", true, (struct plot){"DPPPP", CONVENE_EPEER, "rank 0 (node0) dead"});
    stage("algorithm=doubling", false,
          (struct plot){"PPDDPP", CONVENE_EPEER, "ranks 2-3 (node[2-3]) dead"});
}

TEST(a_member_that_left_is_not_taken_for_dead) {
    stage("algorithm=ring", false, (struct plot){"PPFP", CONVENE_EPEER, "rank 2 (node2) left"});
    stage(NULL, true, (struct plot){"FPPP", CONVENE_EPEER, "rank 0 (node0) left"});
}

TEST(stopped_members_are_late) {
    stage("algorithm=tree fanout=2" LONG_GRACE, false,
          (struct plot){"LLPPPPP", CONVENE_ETIMEDOUT, "ranks 0-1 (node[0-1]) late"});
}

TEST(a_member_that_never_starts_is_unseen) {
    stage(LONG_GRACE, false, (struct plot){"PPSP", CONVENE_ETIMEDOUT, "rank 2 unseen"});
    stage(LONG_GRACE, true, (struct plot){"SPPP", CONVENE_ETIMEDOUT, "rank 0 (127.0.0.1) unseen"});
}

static void disagree(struct member *member) {
    convene_op *op;
    assert_ok(member->rank == 2 ? convene_barrier(member->world, &op)
                                : convene_allgather(member->world, "x", 1, &op));
    expect_failure(op, &(struct plot){"PPMP", CONVENE_EMISMATCH, "rank 2 called barrier"});
    assert_contains(convene_op_message(op), "3 of 4 called allgather");
    convene_op_free(op);
    member_barrier(member->world);
}

TEST(a_different_call_is_named_with_both_calls) {
    job_run((struct job){.size = 4, .body = disagree, .settings = LONG_GRACE});
}

static void straggle(struct member *member) {
    convene_op *op;
    member_barrier(member->world);
    if (member->rank == 1) member_await(member, DONE, 2);
    assert_ok(convene_barrier(member->world, &op));
    if (member->rank == 1) assert_status(convene_op_status(op), CONVENE_ETIMEDOUT);
    if (member->rank != 1) member_time_out(member, op, 2, 300);
    expect_failure(op, &(struct plot){"PLP", CONVENE_ETIMEDOUT, "rank 1 (node1) late"});
    convene_op_free(op);
    member_raise(member, DONE);
    member_barrier(member->world);
}

TEST(a_late_call_fails_at_once_and_the_group_goes_on) {
    job_run((struct job){.size = 3, .body = straggle, .settings = LONG_GRACE});
}

/* The blocks of so many barriers fill a socket, so that no report and no goodbye gets through. */
enum { FEW = 200, TOO_MANY = 2000 };

/* Rank 1 is away, before its calls or after, until rank 0 has closed. */
struct calls {
    int count;
    bool come_first;
};

static void wake_alone(struct member *member) {
    static convene_op *ops[TOO_MANY];
    const struct calls *calls = member->arg;
    member_barrier(member->world);
    member_meet(member, READY, member->size);
    assert_ok(convene_group_set(member->world, "timeout", "300ms", NULL));
    bool is_first = member->rank == calls->come_first;
    if (!is_first) member_await(member, member->rank ? DONE : CALLED, 1);
    for (int i = 0; i < calls->count; i++) assert_ok(convene_barrier(member->world, &ops[i]));
    member_raise(member, CALLED);
    if (member->rank == 1) member_await(member, DONE, 1);
    for (int i = 0; i < calls->count; i++) {
        bool may_succeed = calls->come_first || i + 1 < calls->count;
        if (convene_wait(ops[i]) != CONVENE_OK || !may_succeed) {
            bool is_unheard = member->rank == 1 && calls->count == TOO_MANY &&
                              convene_op_fate(ops[i], 0) == CONVENE_UNKNOWN;
            assert_fates(ops[i], is_unheard ? "KP" : "PL");
        }
        convene_op_free(ops[i]);
    }
    member_close(member);
    member_raise(member, DONE);
}

TEST(a_late_member_does_not_blame_those_who_gave_up_on_it) {
    static struct calls plans[] = {{FEW, false}, {TOO_MANY, false}, {TOO_MANY, true}};
    for (size_t i = 0; i < LENGTH_OF(plans); i++)
        job_run((struct job){.size = 2, .body = wake_alone, .arg = &plans[i]});
}

static void contribute_and_die(struct member *member) {
    convene_op *op;
    member_barrier(member->world);
    if (member->rank != 2) member_await(member, READY, 1);
    assert_ok(convene_gather(member->world, 0, "x", 1, &op));
    op_expect(op, CONVENE_OK);
    convene_op_free(op);
    member_raise(member, READY);
    if (member->rank == 2) member_die(member);
}

TEST(a_death_spares_an_operation_that_has_its_part) {
    job_run((struct job){.size = 3, .body = contribute_and_die});
}

static void cancel(struct member *member) {
    convene_op *op;
    member_barrier(member->world);
    if (member->rank == 0) member_serve_until(member, DONE, 2);
    assert_ok(convene_barrier(member->world, &op));
    if (member->rank == 2) assert_ok(convene_cancel(op));
    expect_failure(op, &(struct plot){"PPP", CONVENE_ECANCELED, "cancelled by rank 2"});
    convene_op_free(op);
    member_raise(member, DONE);
    member_barrier(member->world);
}

TEST(a_cancel_reaches_every_member) { job_run((struct job){.size = 3, .body = cancel}); }

static void abort_and_leave(struct member *member) {
    member_barrier(member->world);
    member_meet(member, READY, member->size);
    if (member->rank == 3) {
        assert_ok(convene_abort(member->world, 7, "disk 100%s full"));
        return;
    }
    convene_op *op;
    assert_ok(convene_barrier(member->world, &op));
    expect_failure(op,
                   &(struct plot){"PPPP", CONVENE_EABORTED, "rank 3 with code 7: disk 100%s full"});
    convene_op_free(op);
    int rank;
    int code;
    const char *reason;
    assert_true(convene_aborted(member->world, &rank, &code, &reason));
    assert_int_equal(rank, 3);
    assert_int_equal(code, 7);
    assert_string_equal(reason, "disk 100%s full");
}

TEST(an_abort_reaches_every_member) { job_run((struct job){.size = 4, .body = abort_and_leave}); }

static size_t own_rank(int rank) { return (size_t)rank; }

static void shrink(struct member *member) {
    convene_op *op;
    member_barrier(member->world);
    member_meet(member, READY, member->size);
    if (member->rank == 3) member_die(member);
    assert_ok(convene_barrier(member->world, &op));
    op_expect(op, CONVENE_EPEER);
    convene_op_free(op);
    if (member->rank == 0) member_die(member); /* the coordinator, while the others shrink */
    assert_ok(convene_shrink(member->world, &op));
    op_expect(op, CONVENE_OK);
    assert_fates(op, "DPPDP");
    convene_group *survivors = convene_op_group(op);
    convene_op_free(op);
    assert_int_equal(convene_size(survivors), 3);
    assert_int_equal(convene_world_rank(survivors, 2), 4);
    member_allgather(survivors, own_rank, 0);
    convene_group_free(survivors);
}

TEST(survivors_shrink_to_one_group) { job_run((struct job){.size = 5, .body = shrink}); }

static void note_event(convene_event event, int rank, void *arg) {
    struct member *member = arg;
    if (event == CONVENE_EVENT_JOINED) member_raise(member, READY);
    if (event == CONVENE_EVENT_DEAD && rank == 2) member_raise(member, DONE);
}

static void hear_of_death(struct member *member) {
    assert_ok(convene_on_event(member->context, note_event, member));
    member_serve_until(member, READY, member->size);
    if (member->rank == 2) member_die(member);
    member_serve_until(member, DONE, member->size - 1);
}

TEST(idle_members_hear_of_a_death) { job_run((struct job){.size = 20, .body = hear_of_death}); }

static void declare(struct member *member) {
    convene_op *op;
    member_barrier(member->world);
    member_meet(member, READY, member->size);
    if (member->rank == 1) member_await_stop(member, 2);
    if (member->rank == 2) member_stop(member);
    assert_ok(convene_barrier(member->world, &op));
    if (member->rank == 1) assert_ok(convene_declare_dead(member->context, 2));
    expect_failure(op, &(struct plot){"PPD", CONVENE_EPEER, "rank 2 (node2) dead"});
    convene_op_free(op);
}

TEST(a_host_can_declare_a_member_dead) { job_run((struct job){.size = 3, .body = declare}); }

static void be_declared(struct member *member) {
    convene_op *op;
    member_barrier(member->world);
    member_meet(member, READY, member->size);
    if (member->rank == 0) {
        assert_ok(convene_declare_dead(member->context, 1));
        member_serve_until(member, DONE, 1);
        return;
    }
    assert_ok(convene_shrink(member->world, &op));
    op_expect(op, CONVENE_EREFUSED);
    assert_contains(convene_op_message(op), "holds this member dead");
    convene_op_free(op);
    member_raise(member, DONE);
}

TEST(a_member_that_is_declared_dead_does_not_go_on_alone) {
    job_run((struct job){.size = 2, .body = be_declared});
}

static void send_nonsense(struct member *member) {
    convene_op *op;
    member_barrier(member->world);
    if (member->rank == 0) {
        assert_ok(convene_allgather(member->world, "x", 1, &op));
        op_expect(op, CONVENE_EPROTOCOL);
        assert_contains(convene_op_message(op), "rank 1 sent a malformed block");
        convene_op_free(op);
        member_raise(member, DONE);
        return;
    }
    unsigned char head[HEAD_SIZE] = {MESSAGE_BLOCK};
    store64(head + HEAD_NUMBER, 1);
    store_call(head + HEAD_CALL, &(struct coll_call){.kind = COLL_ALLGATHER});
    store32(head + HEAD_TAG, 99);
    link_post(membership_link(&member->context->membership, 0), LANE_DATA,
              message_new(context_pool(member->context), head, sizeof head, NULL, 0, NULL));
    member_serve_until(member, DONE, 1);
}

TEST(a_malformed_block_fails_its_operation_by_name) {
    job_run((struct job){.size = 2, .body = send_nonsense});
}

static void call_the_wrong_key(struct member *member) {
    if (member->rank == 0) return;
    if (member->rank == 1) member_set(member, "key=another-key-altogether");
    member_open(member);
    member_meet(member, READY, 2);
    convene_group *pair;
    convene_op *op;
    if (member->rank == 2) {
        assert_ok(convene_subgroup(member->world, "1-2", 0, &pair));
        assert_ok(convene_barrier(pair, &op));
        assert_ok(convene_op_set_timeout(op, 500));
        expect_failure(op, &(struct plot){"MP", CONVENE_EMISMATCH, "the key differs"});
        convene_op_free(op);
        convene_group_free(pair);
        member_raise(member, DONE);
    }
    /* Without a rank 0 to turn it away, rank 1 stays and turns rank 2 away. */
    member_serve_until(member, DONE, 1);
}

TEST(a_peer_with_another_key_is_mismatched) {
    job_run((struct job){.size = 3,
                         .body = call_the_wrong_key,
                         .settings = LONG_GRACE,
                         .by_peers = true,
                         .opens_itself = true});
}

TEST_MAIN(CASE(a_late_member_does_not_blame_those_who_gave_up_on_it),
          CASE(a_malformed_block_fails_its_operation_by_name),
          CASE(a_peer_with_another_key_is_mismatched),
          CASE(a_member_that_is_declared_dead_does_not_go_on_alone),
          CASE(a_death_is_reported_at_once), CASE(a_member_that_left_is_not_taken_for_dead),
          CASE(stopped_members_are_late), CASE(a_member_that_never_starts_is_unseen),
          CASE(a_different_call_is_named_with_both_calls),
          CASE(a_late_call_fails_at_once_and_the_group_goes_on),
          CASE(a_death_spares_an_operation_that_has_its_part), CASE(a_cancel_reaches_every_member),
          CASE(an_abort_reaches_every_member), CASE(survivors_shrink_to_one_group),
          CASE(idle_members_hear_of_a_death), CASE(a_host_can_declare_a_member_dead))
