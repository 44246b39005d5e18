/* Real processes under the faults of a real cluster. Rank i runs on host i. */
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "support/hosts.h"
#include "support/outsider.h"
#include "support/services.h"

#define PATIENT_ROOT "root=10.7.0.1:7000"
#define ROOT PATIENT_ROOT " linger=0.5"

enum { READY, BROKEN, ENDED, SHRUNK, CLOSING };

static void go_to_host(struct member *member) { hosts_enter(member->rank); }

static void run_on_hosts(int size, void (*body)(struct member *), const char *settings) {
    job_run((struct job){size, body, go_to_host, .settings = settings});
}

static void warm_up(struct member *member) {
    member_barrier(member->world);
    member_meet(member, READY, member->size);
}

/* Returns the new group, or NULL if the shrink had no quorum or left this member out. */
static convene_group *shrink(struct member *member, int callers, int *status, const char *fates) {
    convene_op *op;
    assert_ok(convene_shrink(member->world, &op));
    member_time_out(member, op, callers, 1500);
    *status = convene_wait(op);
    if (*status != CONVENE_OK && *status != CONVENE_ETIMEDOUT) op_expect(op, CONVENE_EQUORUM);
    assert_fates(op, fates);
    convene_group *group = convene_op_group(op);
    convene_op_free(op);
    return group;
}

static void go_on_in(convene_group *group, int size) {
    assert_non_null(group);
    assert_int_equal(convene_size(group), size);
    member_barrier(group);
    convene_group_free(group);
}

/* Six members share each of four hosts. */
static void go_to_rack(struct member *member) { hosts_enter(member->rank / 6); }

static void lose_a_rack(struct member *member) {
    static const char fates[] = "PPPPPPUUUUUUUUUUUUPPPPPP";
    warm_up(member);
    if (member->rank == 0) {
        hosts_run(HOSTS_SWITCH, "ip link set eth0-1 nomaster; ip link set eth0-2 nomaster");
        member_raise(member, BROKEN);
    }
    member_serve_until(member, BROKEN, 1);
    if (fates[member->rank] == 'U') member_die(member);
    barrier_times_out(member, 12, 1000, CONVENE_ETIMEDOUT, fates, "ranks 6-17");
    member_meet(member, ENDED, 12);
    int status;
    go_on_in(shrink(member, 12, &status, fates), 12);
}

TEST(a_lost_rack_is_named_in_full_and_the_rest_go_on) {
    hosts_make(4);
    job_run((struct job){24, lose_a_rack, go_to_rack, .settings = ROOT LONG_GRACE});
}

static void break_links(struct member *member, int first, int last, const char *others) {
    char rule[80];
    warm_up(member);
    snprintf(rule, sizeof rule, "ip saddr { %s } drop", others);
    if (member->rank >= first && member->rank <= last) hosts_filter(member->rank, rule);
    member_meet(member, BROKEN, member->size);
}

/* Two groups that overlap would hold four members between them, and their barriers would fail. */
static void shrink_across_a_broken_link(struct member *member) {
    break_links(member, 0, 1, member->rank ? "10.7.0.1" : "10.7.0.2");
    int status;
    convene_group *group = shrink(member, member->size, &status, "");
    if (group) member_raise(member, SHRUNK);
    member_meet(member, ENDED, member->size);
    if (group && convene_size(group) == 2) {
        go_on_in(group, 2);
    } else {
        convene_group_free(group);
    }
    member_serve_until(member, SHRUNK, 2);
    member_meet(member, CLOSING, member->size);
}

TEST(a_broken_link_leaves_one_group) {
    hosts_make(3);
    run_on_hosts(3, shrink_across_a_broken_link, ROOT LONG_GRACE);
}

static void shrink_across_a_partition(struct member *member) {
    bool is_few = member->rank < 2;
    break_links(member, 0, 4, is_few ? "10.7.0.3-10.7.0.5" : "10.7.0.1-10.7.0.2");
    int status;
    convene_group *group = shrink(member, member->size, &status, is_few ? "PPUUU" : "UUPPP");
    assert_status(status, is_few ? CONVENE_EQUORUM : CONVENE_OK);
    if (!is_few) go_on_in(group, 3);
    member_meet(member, ENDED, member->size);
}

TEST(the_smaller_side_of_a_partition_has_no_quorum) {
    hosts_make(5);
    run_on_hosts(5, shrink_across_a_partition, ROOT LONG_GRACE);
}

static void outlast_a_reload(struct member *member) {
    warm_up(member);
    if (member->rank == 1)
        hosts_filter(1, "meta l4proto tcp tcp flags & rst == 0 reject with tcp reset");
    member_meet(member, BROKEN, member->size);
    convene_op *op;
    assert_ok(convene_barrier(member->world, &op));
    if (member->rank == 1) {
        member_serve_for(member, 300);
        hosts_filter(1, NULL);
    }
    op_expect(op, CONVENE_OK);
    convene_op_free(op);
    for (int round = 0; round < 20; round++) member_allgather(member->world, uneven_size, round);
    /* A death after that is still certain, since `dead_after` is beyond the deadline. */
    member_serve_for(member, 2500);
    member_meet(member, ENDED, member->size);
    if (member->rank == 1) member_die(member);
    barrier_fails(member, CONVENE_EPEER, "PDPP", "dead");
}

TEST(the_resets_of_a_firewalls_reload_fail_nothing_and_hide_no_death) {
    hosts_make(4);
    hosts_filter(1, NULL);
    run_on_hosts(4, outlast_a_reload, ROOT " dead_after=10m");
}

static void gather(struct member *member, size_t size, int round) {
    static char block[20000];
    convene_op *op;
    block_fill(block, size, member->rank, round);
    assert_ok(convene_gather(member->world, 0, block, size, &op));
    op_expect(op, CONVENE_OK);
    if (member->rank == 0) assert_block(op, 1, size, round);
    convene_op_free(op);
}

static void shut_down(struct member *member) {
    convene_op *op;
    member_raise(member, CLOSING);
    assert_ok(convene_shutdown(member->context, &op));
    op_expect(op, CONVENE_OK);
    convene_op_free(op);
}

static void gather_ahead_of_the_root(struct member *member) {
    gather(member, 20000, 0);
    warm_up(member);
    if (member->rank == 0) {
        member_await(member, CLOSING, 1);
        sleep(3);
    }
    for (int round = 0; round < 2000; round++) gather(member, 100, round);
    if (member->rank == 1) shut_down(member);
}

TEST(gathers_that_succeeded_reach_a_busy_root_after_the_close) {
    hosts_make(2);
    run_on_hosts(2, gather_ahead_of_the_root, PATIENT_ROOT);
}

static void submit_to_a_busy_rank_0(struct member *member) {
    int served = 0;
    assert_ok(convene_serve(member->world, "done", serve_echo, &served));
    warm_up(member);
    if (member->rank == 1) {
        member_await(member, BROKEN, 1);
        for (int i = 0; i < 1000; i++)
            assert_ok(convene_submit(member->world, "done", &i, sizeof i, NULL));
        shut_down(member);
        member_raise(member, ENDED);
        return;
    }
    member_raise(member, BROKEN);
    member_await(member, CLOSING, 1);
    sleep(1);
    member_serve_until(member, ENDED, 1);
    for (int turn = 0; turn < 100 && served < 1000; turn++) member_serve_for(member, 10);
    assert_int_equal(served, 1000);
}

TEST(submissions_without_a_reply_reach_a_busy_rank_0_after_the_close) {
    hosts_make(2);
    run_on_hosts(2, submit_to_a_busy_rank_0, PATIENT_ROOT);
}

/* Rank 0 stands for the resource manager, and calls a little after the others have resumed. */
static void be_suspended(struct member *member) {
    warm_up(member);
    convene_op *op;
    assert_ok(convene_group_set(member->world, "timeout", "3", NULL));
    if (member->rank == 0) {
        member_await(member, BROKEN, member->size - 1);
        sleep(5);
        for (int rank = 1; rank < member->size; rank++) member_resume(member, rank);
        member_serve_for(member, 500);
        member_barrier(member->world);
        return;
    }
    assert_ok(convene_barrier(member->world, &op));
    member_serve_for(member, 20);
    member_raise(member, BROKEN);
    member_stop(member);
    op_expect(op, CONVENE_OK);
    convene_op_free(op);
}

TEST(a_job_that_is_suspended_for_longer_than_its_timeout_goes_on) {
    hosts_make(4);
    run_on_hosts(4, be_suspended, ROOT);
}

/* A limit below the descriptors in use frees none when the library closes idle connections. */
static void run_out_of_descriptors(struct member *member) {
    assert_ok(convene_put(member->world, "key", "value", 5));
    warm_up(member);
    if (member->rank == member->size - 1) {
        struct rlimit limit;
        assert_int_equal(getrlimit(RLIMIT_NOFILE, &limit), 0);
        assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, limit.rlim_max}), 0);
        convene_op *ops[2];
        assert_ok(convene_group_set(member->world, "timeout", "1", NULL));
        assert_ok(convene_get(member->world, 2, "key", &ops[0]));
        assert_ok(convene_call(member->world, "2", "echo", "", 0, &ops[1]));
        for (size_t i = 0; i < LENGTH_OF(ops); i++) {
            if (convene_wait(ops[i]) != CONVENE_OK)
                assert_contains(convene_op_message(ops[i]), "Too many open files");
            assert_fates(ops[i], "PPPPP");
            convene_op_free(ops[i]);
        }
        assert_int_equal(setrlimit(RLIMIT_NOFILE, &limit), 0);
    }
    assert_ok(convene_serve(member->world, "echo", serve_echo, NULL));
    member_meet(member, ENDED, member->size);
}

TEST(a_member_without_descriptors_names_its_own_cause) {
    hosts_make(6);
    run_on_hosts(6, run_out_of_descriptors, ROOT " algorithm=tree fanout=8");
}

TEST_MAIN(CASE(a_lost_rack_is_named_in_full_and_the_rest_go_on),
          CASE(a_broken_link_leaves_one_group), CASE(the_smaller_side_of_a_partition_has_no_quorum),
          CASE(the_resets_of_a_firewalls_reload_fail_nothing_and_hide_no_death),
          CASE(gathers_that_succeeded_reach_a_busy_root_after_the_close),
          CASE(submissions_without_a_reply_reach_a_busy_rank_0_after_the_close),
          CASE(a_job_that_is_suspended_for_longer_than_its_timeout_goes_on),
          CASE(a_member_without_descriptors_names_its_own_cause))
