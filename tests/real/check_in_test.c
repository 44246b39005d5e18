/* Real members of one host check in with rank 0 through one of them. */
#include "support/job.h"

enum { MEMBERS = 26, CHILDREN_OF_RANK_0 = 16 };
enum { OPENED, DONE };

/* The long grace keeps a guest from dialing rank 0 only because the machine is busy. */
#define PATIENT "grace=200 timeout=50 "

/* Rank 2 is the delegate, as it opens before the others do. */
static void open_after_the_delegate(struct member *member) {
    if (member->rank != 2) member_await(member, OPENED, 1);
    member_open(member);
    member_raise(member, OPENED);
}

static void count_connections(struct member *member) {
    open_after_the_delegate(member);
    member_barrier(member->world);
    if (member->rank == 0)
        assert_int_equal(convene_count(member->context, CONVENE_COUNT_CONNECTIONS),
                         *(const int *)member->arg);
    member_raise(member, DONE);
    member_serve_until(member, DONE, MEMBERS);
}

TEST(rank_0_sees_its_children_and_one_delegate) {
    job_run((struct job){.size = MEMBERS,
                         .body = count_connections,
                         .opens_itself = true,
                         .settings = PATIENT "host=one shared_memory=off",
                         .arg = &(int){CHILDREN_OF_RANK_0 + 1}});
}

TEST(members_of_different_hosts_check_in_alone) {
    job_run((struct job){.size = MEMBERS,
                         .body = count_connections,
                         .opens_itself = true,
                         .settings = PATIENT "algorithm=tree",
                         .arg = &(int){MEMBERS - 1}});
}

static void come_with_another_key(struct member *member) {
    if (member->rank == 4) member_set(member, "key=this-is-not-the-key-of-the-job");
    open_after_the_delegate(member);
    if (member->rank == 4) {
        convene_op *op;
        assert_ok(convene_barrier(member->world, &op));
        op_expect(op, CONVENE_EREFUSED);
        convene_op_free(op);
        member_raise(member, DONE);
    }
    member_serve_until(member, DONE, 1);
}

TEST(a_guest_with_another_key_is_refused) {
    job_run((struct job){.size = MEMBERS,
                         .body = come_with_another_key,
                         .settings = "host=one",
                         .opens_itself = true});
}

static void work_without_the_delegate(struct member *member) {
    open_after_the_delegate(member);
    if (member->rank == 2) {
        member_await(member, OPENED, MEMBERS);
        if (member->arg) member_die(member);
        member_stop(member);
    }
    if (member->rank == 4 || member->rank == 6) {
        convene_group *pair;
        assert_ok(convene_subgroup_of(member->world, (const int[]){4, 6}, 2, 1, &pair));
        member_barrier(pair);
        convene_group_free(pair);
        member_raise(member, DONE);
    }
    member_serve_until(member, DONE, 2);
}

TEST(guests_get_by_without_a_delegate_that_is_stopped_or_killed) {
    struct job job = {.size = MEMBERS,
                      .body = work_without_the_delegate,
                      .settings = "host=one",
                      .opens_itself = true};
    job_run(job);
    job.arg = &job;
    job_run(job);
}

TEST_MAIN(CASE(rank_0_sees_its_children_and_one_delegate),
          CASE(members_of_different_hosts_check_in_alone),
          CASE(a_guest_with_another_key_is_refused),
          CASE(guests_get_by_without_a_delegate_that_is_stopped_or_killed))
