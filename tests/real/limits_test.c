/* At the limits of descriptors, of the accept queue and of memory. */
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>

#include "support/outsider.h"

enum { READY, STALLED };

/* This imitates a host process that has taken most of a generous limit. */
static void have_few_descriptors(struct member *member) {
    member_set(member, "connections=500");
    descriptors_allow(28);
}

static void exchange(struct member *member) { member_allgather(member->world, uneven_size, 0); }

TEST(more_members_than_descriptors_join_through_a_short_queue) {
    job_run((struct job){40, exchange, have_few_descriptors, .settings = "backlog=8"});
}

static void have_no_descriptor_left(struct member *member) {
    int poor = *(int *)member->arg;
    if (member->rank != poor) member_await(member, READY, 1);
    member_open(member);
    if (member->rank != poor) {
        member_serve_until(member, STALLED, 1);
        return;
    }
    descriptors_allow(0);
    member_raise(member, READY);
    while (!strstr(member_log, "out of file descriptors")) member_serve_for(member, 1);
    clock_t start = clock();
    convene_op *op;
    assert_ok(convene_barrier(member->world, &op));
    assert_int_not_equal(convene_wait(op), CONVENE_OK);
    assert_contains(convene_op_message(op), "out of file descriptors");
    assert_int_equal(convene_op_fate(op, !poor), CONVENE_PRESENT);
    assert_true(clock() - start < CLOCKS_PER_SEC / 4);
    convene_op_free(op);
    descriptors_allow(-1);
    member_raise(member, STALLED);
}

TEST(running_out_of_descriptors_is_named_without_spinning) {
    for (int poor = 0; poor < 2; poor++)
        job_run_with((struct job){2, have_no_descriptor_left, .arg = &poor, .opens_itself = true,
                                  .settings = "timeout=0.4 grace=0.2 linger=0"},
                     2, NULL);
}

/* With a limit of 3, the descriptors that rank 3 closes do not help it. */
static void get_from_one_without_descriptors(struct member *member) {
    member_barrier(member->world);
    struct rlimit limit;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &limit), 0);
    if (member->rank == 3) limit.rlim_cur = 3;
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &limit), 0);
    member_meet(member, READY, member->size);
    if (member->rank == 2) {
        convene_op *op;
        assert_ok(convene_get(member->world, 3, "key", &op));
        assert_ok(convene_op_set_timeout(op, 500));
        op_expect(op, CONVENE_ETIMEDOUT);
        assert_fates(op, "PPPU");
        assert_contains(convene_op_message(op), "descriptors");
        convene_op_free(op);
    }
    member_meet(member, STALLED, member->size);
    descriptors_allow(-1);
}

TEST(a_member_without_descriptors_tells_the_others_why_it_is_silent) {
    job_run((struct job){4, get_from_one_without_descriptors,
                         .settings = "algorithm=tree fanout=4" LONG_GRACE});
}

static size_t allocated;

static void *allocate_within_cap(size_t size, void *arg) {
    (void)arg;
    assert_in_range(allocated += size, 0, 3 * MIB);
    return malloc(size);
}

static void release(void *memory, size_t size, void *arg) {
    (void)arg;
    allocated -= size;
    free(memory);
}

static void cap_the_slow_one(struct member *member) {
    if (member->rank == 1)
        assert_ok(convene_config_set_allocator(member->config, allocate_within_cap, release, NULL));
}

static void run_ahead(struct member *member) {
    enum { AHEAD = 3000 };
    static convene_op *ops[AHEAD];
    static unsigned char block[16 * KIB];
    size_t size = *(size_t *)member->arg;
    member_barrier(member->world);
    if (member->rank == 1) {
        member_serve_until(member, STALLED, 1);
        assert_in_range(convene_count(member->context, CONVENE_COUNT_EARLY_BYTES), 0, MIB);
    }
    for (int round = 0; round < AHEAD; round++) {
        if (member->rank == 0) block_fill(block, size, 0, round);
        assert_ok(convene_bcast(member->world, 0, block, size, &ops[round]));
        if (member->rank == 0) continue;
        op_expect(ops[round], CONVENE_OK);
        assert_block(ops[round], 0, size, round);
        convene_op_free(ops[round]);
    }
    if (member->rank == 1) return;
    member_serve_for(member, 100);
    assert_status(convene_op_status(ops[AHEAD - 1]), CONVENE_EPENDING);
    member_raise(member, STALLED);
    for (int round = 0; round < AHEAD; round++) {
        op_expect(ops[round], CONVENE_OK);
        convene_op_free(ops[round]);
    }
}

TEST(a_member_that_runs_ahead_is_held_back) {
    static size_t sizes[] = {0, 16 * KIB};
    for (size_t i = 0; i < LENGTH_OF(sizes); i++)
        job_run((struct job){2, run_ahead, cap_the_slow_one, .settings = "memory_limit=1M",
                             .arg = &sizes[i]});
}

TEST_MAIN(CASE(a_member_without_descriptors_tells_the_others_why_it_is_silent),
          CASE(more_members_than_descriptors_join_through_a_short_queue),
          CASE(running_out_of_descriptors_is_named_without_spinning),
          CASE(a_member_that_runs_ahead_is_held_back))
