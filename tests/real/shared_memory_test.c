/* Members of one host, which share memory, or cannot and get by without. */
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/shared.h"
#include "transport/shm/local.h"

enum { NOBODY = 65534 };
enum { DONE };

static void run(int size, void (*body)(struct member *), const char *settings) {
    job_run((struct job){.size = size, .body = body, .settings = settings});
}

static uint64_t shared_frames(const struct member *member) {
    return convene_count(member->context, CONVENE_COUNT_SHARED_FRAMES);
}

static void run_every_kind(struct member *member) {
    static const size_t sizes[] = {0, 1, 24, 25, 5000, 70001, MIB + 300 * KIB + 3};
    member_share(member, member->world);
    uint64_t before = shared_ops(member);
    int count = SHARED_KINDS * (int)LENGTH_OF(sizes);
    for (int i = 0; i < count; i++)
        member_run_kind(member->world, i % SHARED_KINDS, sizes[i / SHARED_KINDS], i);
    assert_int_equal(shared_ops(member) - before, count);
}

TEST(collectives_run_in_shared_memory) {
    run(2, run_every_kind, "host=one");
    run(5, run_every_kind, "host=one spin=0");
}

/* The block from one rank to another has `unit` bytes for each step between them. */
static void exchange_all(struct member *member, size_t unit) {
    void *blocks[4];
    size_t sizes[4];
    for (int rank = 0; rank < 4; rank++) {
        sizes[rank] = unit * (size_t)((rank + 4 - member->rank) % 4);
        blocks[rank] = malloc(sizes[rank] + 1);
        block_fill(blocks[rank], sizes[rank], member->rank, rank);
    }
    convene_op *op;
    assert_ok(convene_alltoall(member->world, (const void *const *)blocks, sizes, &op));
    for (int rank = 0; rank < 4; rank++) free(blocks[rank]);
    op_expect(op, CONVENE_OK);
    for (int rank = 0; rank < 4; rank++)
        assert_block(op, rank, unit * (size_t)((member->rank + 4 - rank) % 4), member->rank);
    convene_op_free(op);
}

static void exchange_small_and_large(struct member *member) {
    member_share(member, member->world);
    uint64_t before = shared_ops(member);
    for (size_t unit = 0; unit < 3000; unit = 13 * unit + 1) exchange_all(member, unit);
    assert_int_equal(shared_ops(member) - before, 5);
    exchange_all(member, MIB);
    assert_int_equal(shared_ops(member) - before, 5);
}

TEST(an_alltoall_runs_in_shared_memory_while_it_has_room) {
    run(4, exchange_small_and_large, "host=one memory_limit=8M");
}

static void gather_once(struct member *member) {
    static unsigned char block[200 * KIB];
    convene_op *op;
    block_fill(block, sizeof block, member->rank, 0);
    assert_ok(convene_gather(member->world, 0, block, sizeof block, &op));
    op_expect(op, CONVENE_OK);
    for (int rank = 0; rank < member->size && member->rank == 0; rank++)
        assert_block(op, rank, sizeof block, 0);
    convene_op_free(op);
}

static void gather_until_shared(struct member *member) {
    for (uint8_t has_shared = 0; !has_shared;) {
        convene_op *op;
        gather_once(member);
        has_shared = member->rank == 0 || shared_frames(member) > 0;
        assert_ok(
            convene_allreduce(member->world, &has_shared, 1, CONVENE_UINT8, CONVENE_MIN, &op));
        op_expect(op, CONVENE_OK);
        has_shared = *(const uint8_t *)convene_result(op, 0, NULL);
        convene_op_free(op);
    }
    gather_once(member);
}

TEST(other_messages_go_through_shared_memory_too) {
    run(3, gather_until_shared, "host=one");
    run(3, gather_until_shared, "host=one transport=tcp shared_memory=on");
}

static void share_nothing(struct member *member) {
    for (int round = 0; round < 6 * SHARED_KINDS; round++)
        member_run_kind(member->world, round % SHARED_KINDS, 3000, round);
    assert_int_equal(shared_ops(member), 0);
    assert_int_equal(shared_frames(member), 0);
}

TEST(members_with_different_hosts_or_a_named_transport_share_nothing) {
    run(3, share_nothing, NULL);
    run(3, share_nothing, "host=one transport=tcp");
    run(3, share_nothing, "host=one shared_memory=off");
}

static void run_pair(void (*prepare)(struct member *), int *odd_rank) {
    job_run((struct job){.size = 2,
                         .body = share_nothing,
                         .prepare = prepare,
                         .settings = "host=one",
                         .arg = odd_rank});
}

static bool is_odd(const struct member *member) { return member->rank == *(int *)member->arg; }

static void turn_it_off(struct member *member) {
    if (is_odd(member)) member_set(member, "shared_memory=off");
}

TEST(members_may_differ_in_the_setting) {
    for (int rank = 0; rank < 2; rank++) run_pair(turn_it_off, &rank);
}

static void become_another_user(struct member *member) {
    if (is_odd(member)) assert_int_equal(setuid(NOBODY), 0);
}

TEST(members_of_two_users_keep_to_the_network) {
    if (geteuid() != 0) skip();
    for (int rank = 0; rank < 2; rank++) run_pair(become_another_user, &rank);
}

TEST(both_ends_of_a_socket_refuse_another_user) {
    if (geteuid() != 0) skip();
    uint64_t name;
    struct user_cache users = {0};
    int listener = local_listen(&name), status;
    pid_t child = fork();
    if (child == 0)
        _exit(setuid(NOBODY) != 0 || local_connect(&users, name) != -1 || errno != EACCES);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    assert_int_equal(local_accept(&users, listener), -1);
    assert_int_equal(errno, EACCES);
    int own = local_connect(&users, name), accepted = local_accept(&users, listener);
    assert_true(own >= 0 && accepted >= 0);
    close(own);
    close(accepted);
    close(listener);
}

static void forbid_large_files(struct member *member) {
    (void)member;
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){64 * KIB, 64 * KIB}), 0);
}

TEST(members_that_cannot_make_a_segment_keep_to_the_network) { run_pair(forbid_large_files, NULL); }

static void outgrow_the_arena(struct member *member) {
    member_share(member, member->world);
    uint64_t before = shared_ops(member);
    for (int kind = 1; kind < SHARED_KINDS; kind++) member_run_kind(member->world, kind, MIB, kind);
    assert_in_range(shared_ops(member) - before, 0, SHARED_KINDS - 2);
    member_share(member, member->world);
}

TEST(a_block_without_room_goes_by_messages) {
    run(3, outgrow_the_arena, "host=one memory_limit=1M");
}

static void keep_results(struct member *member) {
    enum { KEPT = 60, SIZE = 9000 };
    static unsigned char block[SIZE];
    convene_op *ops[KEPT];
    member_share(member, member->world);
    for (int round = 0; round < KEPT; round++) {
        block_fill(block, SIZE, member->rank, round);
        assert_ok(convene_allgather(member->world, block, SIZE, &ops[round]));
    }
    for (int round = 0; round < KEPT; round++) {
        op_expect(ops[round], CONVENE_OK);
        if (member->rank > 0) convene_op_free(ops[round]);
    }
    for (int round = 0; round < 100; round++) member_run_kind(member->world, 1, SIZE, round);
    member_meet(member, DONE, member->size);
    if (member->rank == 1) member_die(member);
    member_close(member);
    for (int round = 0; round < KEPT && member->rank == 0; round++) {
        for (int rank = 0; rank < member->size; rank++) assert_block(ops[round], rank, SIZE, round);
        convene_op_free(ops[round]);
    }
}

TEST(results_outlive_later_calls_their_owner_and_the_context) { run(3, keep_results, "host=one"); }

static void use_many_groups(struct member *member) {
    enum { GROUPS = 24 };
    static const int ranks[] = {2, 0, 1};
    convene_group *groups[GROUPS];
    member_barrier(member->world);
    if (member->rank == 3) return;
    for (int i = 0; i < GROUPS; i++) {
        assert_ok(convene_subgroup_of(member->world, ranks, 3, (uint32_t)i, &groups[i]));
        for (int round = 0; round < 8; round++) member_run_kind(groups[i], round % 7, 100, round);
    }
    for (int i = 0; i < GROUPS - 1; i++) convene_group_free(groups[i]);
    member_share(member, groups[GROUPS - 1]);
    convene_group_free(groups[GROUPS - 1]);
}

TEST(subgroups_share_memory_up_to_a_limit) { run(4, use_many_groups, "host=one"); }

static void sum_doubles(struct member *member) {
    enum { COUNT = 40000 };
    static double values[COUNT], first[COUNT], sums[COUNT];
    uint64_t seed = (uint64_t)member->rank;
    for (int i = 0; i < COUNT; i++) values[i] = 1.0 / (1 + test_random(&seed, 1000));
    for (double *into = first; shared_ops(member) == 0; into = sums) {
        convene_op *op;
        assert_ok(convene_allreduce_into(member->world, values, into, COUNT, CONVENE_DOUBLE,
                                         CONVENE_SUM, &op));
        op_expect(op, CONVENE_OK);
        convene_op_free(op);
    }
    assert_memory_equal(first, sums, sizeof sums);
}

TEST(a_sum_has_the_same_bits_by_messages_and_in_shared_memory) { run(6, sum_doubles, "host=one"); }

static void free_while_pending(struct member *member) {
    enum { SIZE = 1500 * 1024 };
    member_share(member, member->world);
    for (int kind = 2, round = 0; kind < SHARED_KINDS; kind += 2, round += member->size) {
        if (member->rank > 0) {
            member_await(member, DONE, kind / 2);
            member_run_kind(member->world, kind, SIZE, round);
            continue;
        }
        unsigned char *buffer = malloc((size_t)(member->size + 1) * SIZE);
        block_fill(buffer, SIZE, 0, round);
        convene_op_free(start_kind(member->world, kind, buffer, SIZE, 0));
        memset(buffer, 0, SIZE);
        free(buffer);
        member_raise(member, DONE);
    }
    member_barrier(member->world);
}

TEST(a_freed_operation_gives_its_buffers_back_and_does_its_part) {
    for (int size = 2; size <= 3; size++) run(size, free_while_pending, "host=one");
}

/* Rank 0 sleeps on the descriptor alone, so only a wake-up can end its barrier. */
static void sleep_on_the_descriptor(struct member *member) {
    convene_op *op;
    member_share(member, member->world);
    if (member->rank == 1) member_await(member, DONE, 1);
    assert_ok(convene_barrier(member->world, &op));
    while (convene_op_status(op) == CONVENE_EPENDING) {
        int timeout = convene_poll_timeout(member->context);
        if (timeout != 0) member_raise(member, DONE);
        poll(&(struct pollfd){convene_fd(member->context), POLLIN, 0}, 1, timeout ? -1 : 0);
        assert_ok(convene_progress(member->context));
    }
    convene_op_free(op);
    member_raise(member, DONE + 1);
    member_await(member, DONE + 1, 2);
}

TEST(a_sleeper_is_woken_through_the_descriptor) { run(2, sleep_on_the_descriptor, "host=one"); }

TEST_MAIN(CASE(collectives_run_in_shared_memory),
          CASE(an_alltoall_runs_in_shared_memory_while_it_has_room),
          CASE(other_messages_go_through_shared_memory_too),
          CASE(members_with_different_hosts_or_a_named_transport_share_nothing),
          CASE(members_may_differ_in_the_setting), CASE(members_of_two_users_keep_to_the_network),
          CASE(both_ends_of_a_socket_refuse_another_user),
          CASE(members_that_cannot_make_a_segment_keep_to_the_network),
          CASE(a_block_without_room_goes_by_messages),
          CASE(results_outlive_later_calls_their_owner_and_the_context),
          CASE(subgroups_share_memory_up_to_a_limit),
          CASE(a_sum_has_the_same_bits_by_messages_and_in_shared_memory),
          CASE(a_freed_operation_gives_its_buffers_back_and_does_its_part),
          CASE(a_sleeper_is_woken_through_the_descriptor))
