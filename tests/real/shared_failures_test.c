/* Members that are killed, stopped, late or in disagreement while they share memory. */
#include <signal.h>
#include <stdlib.h>
#include <sys/time.h>

#include "support/shared.h"

enum { READY, DONE };

struct plot {
    int victim;
    bool dies;
    bool strikes_early; /* it may strike while the segment is handed out */
    size_t size;
    int microseconds;
};

static struct member *struck;

static void strike(int number) {
    (void)number;
    (((struct plot *)struck->arg)->dies ? member_die : member_stop)(struck);
}

static void run_until_struck(struct member *member) {
    const struct plot *plot = member->arg;
    unsigned char *buffer = calloc((size_t)member->size + 1, plot->size);
    member_barrier(member->world);
    if (!plot->strikes_early) member_share(member, member->world);
    member_meet(member, READY, member->size);
    if (member->rank == plot->victim) {
        struck = member;
        signal(SIGALRM, strike);
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = plot->microseconds}, NULL);
    }
    /* A death must not wait for the deadline, which is beyond the job's own. */
    assert_ok(convene_group_set(member->world, "timeout", plot->dies ? "600" : "1", NULL));
    convene_op *op = NULL;
    for (int round = 0; !op || convene_wait(op) == CONVENE_OK; round++) {
        convene_op_free(op);
        op = start_kind(member->world, round % SHARED_KINDS, buffer, plot->size,
                        round % member->size);
    }
    op_expect(op, plot->dies ? CONVENE_EPEER : CONVENE_ETIMEDOUT);
    char fates[] = "PPPP";
    fates[plot->victim] = plot->dies ? 'D' : 'L';
    fates[member->size] = '\0';
    assert_fates(op, fates);
    convene_op_free(op);
    free(buffer);
    member_meet(member, DONE, member->size - 1);
}

static void stage(int run, bool dies) {
    uint64_t seed = (uint64_t)run;
    int size = 2 + run % 3;
    struct plot plot = {run / 3 % size, dies, run % 4 == 3, run % 2 ? 1000 : 2 * MIB,
                        1 + test_random(&seed, run % 2 ? 1500 : 20000)};
    job_run((struct job){.size = size,
                         .body = run_until_struck,
                         .settings = "host=one linger=0.1" LONG_GRACE,
                         .arg = &plot});
}

static int runs(int usual) {
    const char *wanted = getenv("RUNS");
    return wanted ? (int)strtol(wanted, NULL, 10) : usual;
}

TEST(a_member_that_is_killed_at_any_point_is_named_at_once) {
    for (int run = 0; run < runs(8); run++) stage(run, true);
}

TEST(a_member_that_is_stopped_at_any_point_is_named_at_the_deadline) {
    for (int run = 0; run < runs(1); run++) stage(run + 4, false);
}

static void straggle(struct member *member) {
    convene_op *op;
    member_share(member, member->world);
    if (member->rank == 1) member_serve_until(member, DONE, 2);
    assert_ok(convene_allgather(member->world, "x", 1, &op));
    if (member->rank != 1) member_time_out(member, op, 2, 200);
    op_expect(op, CONVENE_ETIMEDOUT);
    assert_fates(op, "PLP");
    convene_op_free(op);
    member_raise(member, DONE);
    for (int round = 0; round < 40; round++) member_run_kind(member->world, round % 7, 99, round);
    member_share(member, member->world);
}

TEST(a_late_member_is_named_and_the_group_goes_on) {
    job_run((struct job){.size = 3, .body = straggle, .settings = "host=one" LONG_GRACE});
}

static void disagree(struct member *member) {
    for (int way = 0; way < 2; way++) {
        convene_op *op;
        member_share(member, member->world);
        assert_ok(member->rank != 0 ? convene_allgather(member->world, "x", 1, &op)
                  : way == 0        ? convene_barrier(member->world, &op)
                                    : convene_gather(member->world, 0, "x", 1, &op));
        op_expect(op, CONVENE_EMISMATCH);
        assert_fates(op, "MPPP");
        convene_op_free(op);
    }
    for (int round = 0; round < 40; round++) member_run_kind(member->world, round % 7, 99, round);
}

TEST(a_different_call_is_named_and_the_group_goes_on) {
    job_run((struct job){.size = 4, .body = disagree, .settings = "host=one" LONG_GRACE});
}

static void cancel_in_a_stream(struct member *member) {
    unsigned char *buffer = calloc(4, 2 * MIB);
    member_share(member, member->world);
    if (member->rank > 0) member_await(member, READY, 1);
    convene_op *op = start_kind(member->world, 2, buffer, 2 * MIB, 0);
    if (member->rank == 0) convene_cancel(op);
    member_raise(member, READY);
    op_expect(op, CONVENE_ECANCELED);
    convene_op_free(op);
    free(buffer);
    member_run_kind(member->world, 2, 100 * KIB, 0);
}

TEST(a_cancelled_stream_ends_on_every_member) {
    for (int size = 2; size <= 3; size++)
        job_run((struct job){.size = size, .body = cancel_in_a_stream, .settings = "host=one"});
}

static void shrink_and_share(struct member *member) {
    convene_op *op;
    member_share(member, member->world);
    if (member->rank == 0) member_die(member);
    assert_ok(convene_barrier(member->world, &op));
    op_expect(op, CONVENE_EPEER);
    convene_op_free(op);
    assert_ok(convene_shrink(member->world, &op));
    op_expect(op, CONVENE_OK);
    convene_group *rest = convene_op_group(op);
    convene_op_free(op);
    member_share(member, rest);
    convene_group_free(rest);
}

TEST(the_survivors_share_memory_again) {
    job_run((struct job){.size = 4, .body = shrink_and_share, .settings = "host=one"});
}

TEST_MAIN(CASE(a_member_that_is_killed_at_any_point_is_named_at_once),
          CASE(a_member_that_is_stopped_at_any_point_is_named_at_the_deadline),
          CASE(a_late_member_is_named_and_the_group_goes_on),
          CASE(a_different_call_is_named_and_the_group_goes_on),
          CASE(a_cancelled_stream_ends_on_every_member), CASE(the_survivors_share_memory_again))
