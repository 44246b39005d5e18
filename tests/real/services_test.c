/* The services among real processes. From 18 members on, rank 1 forwards and collects for rank 2.
 */
#include "support/services.h"

#include <convene/platform.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/outsider.h"

enum { WITH_COLLECTOR = 20 };
enum { READY, FAULTY, SERVED, DONE, BACK };

static void use_all(struct member *member) { use_all_services(member->world); }

TEST(all_services_work) {
    job_run((struct job){.size = 1, .body = use_all});
    job_run((struct job){.size = 4, .body = use_all, .by_peers = true, .settings = "encrypt=on"});
    job_run((struct job){.size = WITH_COLLECTOR, .body = use_all});
}

static void use_all_reversed(struct member *member) {
    convene_group *group;
    if (member->rank > 0) {
        assert_ok(convene_subgroup_of(member->world, (int[]){4, 2, 3, 1}, 4, 7, &group));
        use_all_services(group);
        convene_group_free(group);
    }
    member_barrier(member->world);
}

TEST(they_work_on_a_subgroup) { job_run((struct job){.size = 5, .body = use_all_reversed}); }

static void submit(struct member *member, const char *text) {
    convene_op *op;
    assert_ok(convene_submit(member->world, "echo", text, strlen(text), &op));
    op_expect(op, CONVENE_OK);
    assert_result(op, 0, text);
    convene_op_free(op);
}

static void expect_call(struct member *member, int status, const char *lines) {
    convene_op *op;
    assert_ok(convene_call(member->world, NULL, "echo", "hi", 2, &op));
    if (status == CONVENE_ETIMEDOUT) {
        member_serve_until(member, SERVED, member->size - 2);
        assert_ok(convene_op_set_timeout(op, 1000));
    }
    op_expect(op, status);
    assert_folded(op, lines);
    convene_op_free(op);
}

static void serve_until_count(struct member *member, const int *count, int wanted) {
    while (*count < wanted) {
        assert_ok(convene_progress(member->context));
        usleep(1000);
    }
}

static void lose_rank_1(struct member *member) {
    bool dies = member->arg;
    int served = 0;
    assert_ok(convene_serve(member->world, "echo", serve_echo, &served));
    member_barrier(member->world);
    member_meet(member, READY, member->size);
    if (member->rank == 1) {
        member_raise(member, FAULTY);
        if (dies) member_die(member);
        member_stop(member);
    }
    member_serve_until(member, FAULTY, 1);
    if (member->rank == 2) submit(member, "around");
    if (member->rank > 1) {
        serve_until_count(member, &served, 1);
        member_raise(member, SERVED);
    }
    if (member->rank == 0 && dies) expect_call(member, CONVENE_EPEER, "0,2-19: hi\n1: dead\n");
    if (member->rank == 0 && !dies) expect_call(member, CONVENE_ETIMEDOUT, "0,2-19: hi\n1: late\n");
    if (member->rank != 1) member_raise(member, DONE);
    member_serve_until(member, DONE, member->size - 1);
    if (member->rank == 0 && !dies) member_resume(member, 1);
    if (member->rank == 1) submit(member, "behind what it still held");
    if (member->rank == 1) member_raise(member, BACK);
    member_serve_until(member, BACK, !dies);
    if (member->rank != 1) assert_int_equal(served, member->rank == 0 ? 2 + !dies : 1);
}

TEST(a_dead_forwarder_and_collector_is_routed_around) {
    job_run((struct job){.size = WITH_COLLECTOR, .body = lose_rank_1, .arg = "dies"});
}

TEST(a_stopped_one_is_too_and_repeats_nothing_when_it_resumes) {
    job_run((struct job){.size = WITH_COLLECTOR, .body = lose_rank_1, .settings = LONG_GRACE});
}

static void reply_and_quit(convene_request *request, void *arg) {
    assert_ok(convene_reply(request, 0, NULL, 0));
    ++*(int *)arg;
}

static void close_after_replying(struct member *member) {
    int served = 0;
    convene_op *op;
    bool calls = member->arg;
    assert_ok(convene_serve(member->world, "quit", reply_and_quit, &served));
    member_barrier(member->world);
    if (calls == (member->rank == 0)) {
        assert_ok(calls ? convene_call(member->world, NULL, "quit", NULL, 0, &op)
                        : convene_submit(member->world, "quit", NULL, 0, &op));
        op_expect(op, CONVENE_OK);
        convene_op_free(op);
    } else {
        serve_until_count(member, &served, calls ? 1 : member->size - 1);
    }
}

TEST(replies_survive_a_close_right_after_them) {
    job_run((struct job){.size = WITH_COLLECTOR,
                         .body = close_after_replying,
                         .arg = "calls",
                         .settings = "grace=10"});
    job_run(
        (struct job){.size = WITH_COLLECTOR, .body = close_after_replying, .settings = "grace=10"});
}

static void get_from_the_dead(struct member *member) {
    convene_op *op;
    member_barrier(member->world);
    member_meet(member, READY, member->size);
    if (member->rank == 2) member_die(member);
    assert_ok(convene_get(member->world, 2, "never", &op));
    op_expect(op, CONVENE_EPEER);
    assert_fates(op, "PPD");
    convene_op_free(op);
    member_meet(member, DONE, 2);
}

TEST(a_get_names_a_dead_owner) { job_run((struct job){.size = 3, .body = get_from_the_dead}); }

static int64_t leap;

/* This clock is so slow that only a leap looks like a stall. */
static int64_t read_slow_clock(void *arg) {
    (void)arg;
    return milliseconds_now() * MILLISECOND / 10 + leap;
}

static void take_slow_clock(struct member *member) {
    assert_ok(convene_config_set_clock(member->config, read_slow_clock, NULL));
}

/* Rank 2 dies with a request of rank 1 unread. Rank 1 is refused before rank 0 has noticed. */
static void get_after_a_stall(struct member *member) {
    convene_op *op;
    assert_ok(convene_put(member->world, "key", "x", 1));
    member_barrier(member->world);
    if (member->rank == 1) expect_stored(member->world, 2, "key", "x");
    member_meet(member, READY, member->size);
    member_raise(member, SERVED);
    if (member->rank == 2) {
        member_await(member, FAULTY, 1);
        member_die(member);
    }
    if (member->rank == 0) {
        member_await(member, BACK, 1);
        member_serve_until(member, DONE, 1);
        return;
    }
    member_await(member, SERVED, member->size);
    assert_ok(convene_receive(member->world, 1, 0, &op));
    assert_ok(convene_op_set_timeout(op, 1));
    leap = SECOND;
    op_expect(op, CONVENE_ETIMEDOUT);
    convene_op_free(op);

    assert_ok(convene_get(member->world, 2, "never", &op));
    member_serve_for(member, 1);
    member_raise(member, FAULTY);
    while (!strstr(member_log, "rank 2: cannot connect")) member_serve_for(member, 1);
    member_raise(member, BACK);
    op_expect(op, CONVENE_EPEER);
    assert_fates(op, "PPD");
    convene_op_free(op);
    member_raise(member, DONE);
}

TEST(a_member_that_was_stalled_waits_for_a_neighbours_word_of_a_death) {
    job_run_with((struct job){3, get_after_a_stall, take_slow_clock, .settings = "linger=0"}, 3,
                 NULL);
}

static void run_first_process(struct member *member) {
    member_barrier(member->world);
    member_meet(member, READY, member->size);
}

static void note_event(convene_event event, int rank, void *arg) {
    (void)rank;
    if (event == CONVENE_EVENT_DEAD || event == CONVENE_EVENT_REJOINED) ++*(int *)arg;
}

/* The victim's first process is a child of its process, and its second the process itself. */
static void restart(struct member *member) {
    int victim = *(int *)member->arg;
    int events = 0;
    if (member->rank == victim) {
        pid_t first = fork();
        if (first == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            member_open(member);
            run_first_process(member);
            raise(SIGKILL);
        }
        assert_int_equal(waitpid(first, NULL, 0), first);
        member_await(member, FAULTY, member->size - 1);
        member_open(member);
    } else {
        member_open(member);
        assert_ok(convene_on_event(member->context, note_event, &events));
        run_first_process(member);
    }
    assert_ok(convene_serve(member->world, "echo", serve_echo, NULL));
    if (member->rank != victim) {
        serve_until_count(member, &events, 1);
        member_raise(member, FAULTY);
        serve_until_count(member, &events, 2);
        member_raise(member, BACK);
    }
    member_serve_until(member, BACK, member->size - 1);
    submit(member, "again");
    if (member->rank == 0) expect_call(member, CONVENE_OK, "0-19: hi\n");
    if (member->rank == 1) expect_call(member, CONVENE_OK, "0-19: code 1: hi\n");
    member_meet(member, DONE, member->size);
}

TEST(a_restarted_member_is_reached_again) {
    for (int variant = 0; variant < 4; variant++)
        job_run((struct job){.size = WITH_COLLECTOR,
                             .body = restart,
                             .arg = &(int){variant % 2},
                             .by_peers = variant / 2,
                             .opens_itself = true,
                             .settings = "rejoin=on"});
}

TEST_MAIN(CASE(all_services_work), CASE(they_work_on_a_subgroup),
          CASE(a_dead_forwarder_and_collector_is_routed_around),
          CASE(a_stopped_one_is_too_and_repeats_nothing_when_it_resumes),
          CASE(replies_survive_a_close_right_after_them), CASE(a_get_names_a_dead_owner),
          CASE(a_member_that_was_stalled_waits_for_a_neighbours_word_of_a_death),
          CASE(a_restarted_member_is_reached_again))
