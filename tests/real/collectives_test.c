/* Collectives among real processes. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "support/outsider.h"

static const char *const algorithms[] = {"algorithm=auto", "algorithm=tree fanout=2",
                                         "algorithm=ring", "algorithm=doubling"};

static size_t tiny(int rank) { return (size_t)rank % 3; }
static size_t uneven(int rank) { return (size_t)(rank * 7919 % 5) * 9001; }
static size_t one_huge(int rank) { return rank == 1 ? 100 * 1000 * 1000 : 0; }

static void rooted(struct member *member, int root, size_t size) {
    unsigned char *block = malloc(size + 1);
    convene_op *op;
    block_fill(block, size, member->rank, 1);
    assert_ok(convene_bcast(member->world, root, block, size, &op));
    op_expect(op, CONVENE_OK);
    assert_block(op, root, size, 1);
    convene_op_free(op);

    assert_ok(convene_gather(member->world, root, block, size, &op));
    op_expect(op, CONVENE_OK);
    for (int rank = 0; rank < member->size && member->rank == root; rank++)
        assert_block(op, rank, size, 1);
    convene_op_free(op);
    free(block);
}

static void scatter(struct member *member, int root) {
    void *blocks[32];
    size_t sizes[32];
    for (int rank = 0; rank < member->size; rank++) {
        sizes[rank] = uneven(rank);
        blocks[rank] = malloc(sizes[rank] + 1);
        block_fill(blocks[rank], sizes[rank], rank, 2);
    }
    convene_op *op;
    assert_ok(convene_scatter(member->world, root, (const void *const *)blocks, sizes, &op));
    for (int rank = 0; rank < member->size; rank++) free(blocks[rank]);
    op_expect(op, CONVENE_OK);
    assert_block(op, member->rank, uneven(member->rank), 2);
    convene_op_free(op);
}

static void alltoall(struct member *member) {
    void *blocks[32];
    size_t sizes[32];
    for (int rank = 0; rank < member->size; rank++) {
        sizes[rank] = uneven(member->rank + 2 * rank) / (size_t)(1 + rank % 2 * 99);
        blocks[rank] = malloc(sizes[rank] + 1);
        block_fill(blocks[rank], sizes[rank], member->rank, rank);
    }
    convene_op *op;
    assert_ok(convene_alltoall(member->world, (const void *const *)blocks, sizes, &op));
    for (int rank = 0; rank < member->size; rank++) free(blocks[rank]);
    op_expect(op, CONVENE_OK);
    for (int rank = 0, own = member->rank; rank < member->size; rank++)
        assert_block(op, rank, uneven(rank + 2 * own) / (size_t)(1 + own % 2 * 99), own);
    convene_op_free(op);
}

static void every_kind(struct member *member) {
    member_barrier(member->world);
    member_allgather(member->world, tiny, 0);
    member_allgather(member->world, uneven, 1);
    rooted(member, 0, 10);
    rooted(member, member->size - 1, 300000);
    scatter(member, member->size / 2);
    alltoall(member);
    convene_op *op;
    int64_t own[] = {member->rank, 1};
    assert_ok(convene_allreduce(member->world, own, 2, CONVENE_INT64, CONVENE_SUM, &op));
    op_expect(op, CONVENE_OK);
    const int64_t *sums = convene_result(op, member->rank, NULL);
    assert_int_equal(sums[0], member->size * (member->size - 1) / 2);
    assert_int_equal(sums[1], member->size);
    convene_op_free(op);
}

TEST(every_kind_works_under_every_algorithm) {
    static const int sizes[] = {1, 2, 5, 20};
    for (size_t a = 0; a < LENGTH_OF(algorithms); a++)
        for (size_t s = 0; s < LENGTH_OF(sizes); s++)
            job_run((struct job){.size = sizes[s],
                                 .body = every_kind,
                                 .settings = algorithms[a],
                                 .by_peers = (a + s) % 2});
}

TEST(every_kind_works_sealed) {
    job_run((struct job){.size = 4, .body = every_kind, .settings = "encrypt=on"});
}

TEST(every_kind_works_with_hardly_any_memory_limit) {
    job_run((struct job){.size = 5, .body = every_kind, .settings = "memory_limit=64k"});
}

static void huge(struct member *member) { member_allgather(member->world, one_huge, 0); }

TEST(nothing_goes_beside_100_megabytes) {
    for (size_t a = 0; a < LENGTH_OF(algorithms); a++)
        job_run((struct job){.size = 3, .body = huge, .settings = algorithms[a]});
}

enum { IN_FLIGHT = 300 };

static void many_in_flight(struct member *member) {
    const int reversed[] = {3, 2, 1, 0};
    convene_group *groups[2] = {member->world};
    convene_op *ops[IN_FLIGHT];
    if (member->rank == 2) usleep(100 * 1000); /* messages come for a group that is not made yet */
    assert_ok(convene_subgroup_of(member->world, reversed, 4, 7, &groups[1]));
    assert_int_equal(convene_rank(groups[1]), 3 - member->rank);
    assert_int_equal(convene_world_rank(groups[1], 0), 3);
    assert_int_equal(convene_group_rank(groups[1], 1), 2);
    assert_status(convene_group_rank(groups[1], 4), CONVENE_ENOTFOUND);
    for (int i = 0; i < IN_FLIGHT; i++) {
        unsigned char block[IN_FLIGHT * 8];
        block_fill(block, (size_t)i * 8, convene_rank(groups[i % 2]), i);
        assert_ok(convene_allgather(groups[i % 2], block, (size_t)i * 8, &ops[i]));
    }
    convene_group_free(groups[1]);
    for (int i = IN_FLIGHT; i-- > 0;) {
        op_expect(ops[i], CONVENE_OK);
        for (int rank = 0; rank < 4; rank++) assert_block(ops[i], rank, (size_t)i * 8, i);
        convene_op_free(ops[i]);
    }
}

TEST(many_operations_are_in_flight_on_several_groups) {
    for (size_t a = 0; a < LENGTH_OF(algorithms); a++)
        job_run((struct job){.size = 4, .body = many_in_flight, .settings = algorithms[a]});
}

static void remade(struct member *member) {
    for (int round = 0; round < 2; round++) {
        convene_group *group;
        convene_op *op;
        assert_ok(convene_subgroup(member->world, "0-1", 5, &group));
        if (member->rank == 0 || round == 1) {
            unsigned char block[16];
            block_fill(block, sizeof block, 0, round);
            assert_ok(convene_bcast(group, 0, block, sizeof block, &op));
            op_expect(op, CONVENE_OK);
            assert_block(op, 0, sizeof block, round);
            convene_op_free(op);
        }
        member_barrier(member->world);
        convene_group_free(group);
    }
    assert_int_equal(convene_count(member->context, CONVENE_COUNT_EARLY_BYTES), 0);
}

TEST(a_group_made_again_sees_nothing_of_its_predecessor) {
    job_run((struct job){.size = 2, .body = remade});
}

static void pair_alone(struct member *member) {
    if (member->rank == 1) return;
    member_open(member);
    convene_group *pair;
    if (member->rank > 1) {
        assert_ok(convene_subgroup(member->world, "2-3", 0, &pair));
        member_allgather(pair, uneven, 0);
        convene_group_free(pair);
        member_raise(member, 0);
    }
    member_serve_until(member, 0, 2);
}

TEST(a_group_needs_only_its_own_members) {
    job_run((struct job){.size = 4, .body = pair_alone, .opens_itself = true});
    job_run((struct job){.size = 4, .body = pair_alone, .opens_itself = true, .by_peers = true});
}

static void run_ahead(struct member *member) {
    enum { ROUNDS = 400, SIZE = 20000 };
    static unsigned char block[SIZE];
    convene_op *ops[ROUNDS];
    member_barrier(member->world);
    if (member->rank == 1) {
        while (!convene_count(member->context, CONVENE_COUNT_EARLY_BYTES))
            member_serve_for(member, 1);
        member_serve_until(member, 0, 1);
        assert_in_range(convene_count(member->context, CONVENE_COUNT_EARLY_BYTES), 1, 1024 * 1024);
    }
    for (int round = 0; round < ROUNDS; round++) {
        block_fill(block, SIZE, 0, round);
        assert_ok(convene_bcast(member->world, 0, block, SIZE, &ops[round]));
    }
    if (member->rank == 0) {
        op_expect(ops[0], CONVENE_OK);
        assert_status(convene_op_status(ops[ROUNDS - 1]), CONVENE_EPENDING);
        usleep(50 * 1000);
        member_raise(member, 0);
    }
    for (int round = 0; round < ROUNDS; round++) {
        op_expect(ops[round], CONVENE_OK);
        assert_block(ops[round], 0, SIZE, round);
        convene_op_free(ops[round]);
    }
}

TEST(a_member_that_runs_ahead_is_held_back) {
    job_run((struct job){.size = 2, .body = run_ahead, .settings = "memory_limit=1M"});
}

static void root_leaves_first(struct member *member) {
    unsigned char block[4000];
    convene_op *op;
    block_fill(block, sizeof block, 0, 0);
    member_barrier(member->world);
    if (member->rank > 0) member_await(member, 0, 1);
    assert_ok(convene_bcast(member->world, 0, block, sizeof block, &op));
    op_expect(op, CONVENE_OK);
    member_close(member);
    member_raise(member, 0);
    assert_block(op, 0, sizeof block, 0); /* results outlive the close */
    convene_op_free(op);
}

TEST(slow_members_get_their_data_after_the_root_has_left) {
    job_run((struct job){.size = 4, .body = root_leaves_first, .settings = "linger=100ms"});
}

static void detach(struct member *member) {
    convene_op *op;
    assert_ok(convene_allgather(member->world, "x", 1, &op));
    if (member->rank > 0) op_expect(op, CONVENE_OK);
    convene_op_free(op);
    member_barrier(member->world);
}

TEST(peers_complete_an_operation_that_was_freed) {
    job_run((struct job){.size = 3, .body = detach});
}

static void far_apart(struct member *member) {
    member_barrier(member->world);
    assert_ok(convene_group_set(member->world, "algorithm", "doubling", NULL));
    member_allgather(member->world, tiny, 0);
    member_barrier(member->world);
}

TEST(a_job_too_large_for_one_table_fetches_addresses) {
    job_run((struct job){.size = 140, .body = far_apart, .settings = "timeout=110"});
}

static void on_two_hosts(struct member *member) {
    member_set(member, member->rank % 3 ? "host=one" : "host=other");
}

static convene_group *group_of(convene_op *op) {
    op_expect(op, CONVENE_OK);
    assert_null(convene_result(op, 0, NULL));
    convene_group *group = convene_op_group(op);
    assert_null(convene_op_group(op));
    convene_op_free(op);
    return group;
}

static void assert_members(convene_group *group, const char *world_ranks) {
    assert_int_equal(convene_size(group), strlen(world_ranks));
    for (int rank = 0; world_ranks[rank]; rank++)
        assert_int_equal(convene_world_rank(group, rank), world_ranks[rank] - '0');
    member_barrier(group);
    convene_group_free(group);
}

static void split(struct member *member) {
    static const int colors[] = {7, 0, 7, -1, 7, 0, 7}, keys[] = {5, 1, -3, 0, 5, 0, INT32_MIN};
    convene_op *by_color, *by_host, *again;
    assert_ok(convene_split(member->world, colors[member->rank], keys[member->rank], &by_color));
    assert_ok(convene_split_by_host(member->world, &by_host));
    assert_members(group_of(by_host), member->rank % 3 ? "1245" : "036");
    convene_group *group = group_of(by_color);
    assert_int_equal(group == NULL, member->rank == 3);
    if (!group) return;
    assert_ok(convene_split_by_host(group, &again));
    bool is_first = colors[member->rank] == 7;
    assert_members(group_of(again), !is_first ? "51" : member->rank % 3 ? "24" : "60");
    assert_members(group, is_first ? "6204" : "51");
}

TEST(a_split_orders_each_color_by_key_and_rank) {
    job_run((struct job){.size = 7, .body = split, .prepare = on_two_hosts});
}

TEST_MAIN(CASE(a_split_orders_each_color_by_key_and_rank),
          CASE(every_kind_works_under_every_algorithm), CASE(every_kind_works_sealed),
          CASE(every_kind_works_with_hardly_any_memory_limit),
          CASE(nothing_goes_beside_100_megabytes),
          CASE(many_operations_are_in_flight_on_several_groups),
          CASE(a_group_made_again_sees_nothing_of_its_predecessor),
          CASE(a_group_needs_only_its_own_members), CASE(a_member_that_runs_ahead_is_held_back),
          CASE(slow_members_get_their_data_after_the_root_has_left),
          CASE(peers_complete_an_operation_that_was_freed),
          CASE(a_job_too_large_for_one_table_fetches_addresses))
