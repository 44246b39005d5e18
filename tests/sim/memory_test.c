/* Compares an operation's peak memory, in bytes taken from the allocator, with the size of its
 * result. */
#include <convene/service.h>
#include <stdlib.h>
#include <string.h>

#include "support/cluster.h"

enum { MEMBERS_MOST = 17 };
enum form { BCAST, ALLREDUCE, ALLGATHER, FORMS };

struct shape {
    const char *per_host, *settings;
    int members;
    bool is_subgroup;
};

static convene_op *start(enum form form, convene_group *group, const void *data, size_t size) {
    convene_op *op;
    if (form == BCAST)
        assert_ok(convene_bcast(group, 1, data, size, &op));
    else if (form == ALLGATHER)
        assert_ok(convene_allgather(group, data, size / (size_t)convene_size(group), &op));
    else
        assert_ok(convene_allreduce(group, data, size / 8, CONVENE_DOUBLE, CONVENE_SUM, &op));
    return op;
}

static uint64_t peak_of(enum form form, struct shape shape, size_t size) {
    void *data = calloc(size, 1);
    convene_group *groups[MEMBERS_MOST];
    convene_op *ops[MEMBERS_MOST];
    int ranks[MEMBERS_MOST];
    uint64_t peak = 0;
    cluster_new(shape.members + shape.is_subgroup, 1, shape.settings);
    assert_ok(convene_sim_set(cluster, "per_host", shape.per_host, NULL));
    assert_ok(convene_sim_start(cluster, CONVENE_SIM_ANY, NULL));
    cluster_run(SECOND);
    for (int rank = 0; rank < shape.members; rank++) ranks[rank] = rank;
    for (int rank = 0; rank < shape.members; rank++) {
        assert_ok(convene_subgroup_of(world_of(rank), ranks, shape.members, 1, &groups[rank]));
        ops[rank] = start(form, groups[rank], data, size);
    }
    cluster_run(10 * SECOND);
    for (int rank = 0; rank < shape.members; rank++) {
        expect_end(ops[rank], CONVENE_OK, "");
        convene_group_free(groups[rank]);
        peak = MAX(peak, convene_sim_count(cluster, rank, CONVENE_SIM_PEAK_MEMORY));
    }
    cluster_end();
    free(data);
    return peak;
}

static void check_peak(enum form form, struct shape shape, size_t size) {
    uint64_t peak = peak_of(form, shape, size);
    assert_in_range(peak, size * 3 / 4, size + size / 4);
}

TEST(a_result_just_above_a_size_class_needs_at_most_a_quarter_more) {
    static const int counts[] = {2, 4, 7};
    for (enum form form = 0; form < FORMS; form++)
        for (size_t i = 0; i < LENGTH_OF(counts); i++)
            for (size_t size = 4 * MIB; size <= 8 * MIB; size *= 2)
                check_peak(form, (struct shape){"1", "", counts[i], false}, size + 16 * KIB);
}

/* By halving, with a fold, through the hosts' leaders, and in the order that shared memory has. */
TEST(an_allreduce_of_one_mib_needs_at_most_a_quarter_more) {
    static const struct shape shapes[] = {{"1", "", 2, false},
                                          {"4", "", 16, false},
                                          {"1", "", 17, false},
                                          {"4", "", 14, false},
                                          {"9", "shared_memory=on", 8, false}};
    for (size_t i = 0; i < 2 * LENGTH_OF(shapes); i++) {
        struct shape shape = shapes[i / 2];
        shape.is_subgroup = i % 2;
        check_peak(ALLREDUCE, shape, MIB);
    }
}

/* Rank 0 combines all the values, to keep the order that shared memory has. */
TEST(a_small_allreduce_on_one_host_holds_at_most_two_mib_of_operands) {
    struct shape shape = {"17", "shared_memory=on", 17, false};
    uint64_t peak = peak_of(ALLREDUCE, shape, MIB / 2);
    assert_in_range(peak, MIB / 2, MIB / 2 + 2 * MIB + MIB / 4);
}

/* The simulated network copies each frame once. The value takes 20 ms to cross it. */
TEST(a_bcast_into_waits_for_a_slow_network_instead_of_copying_its_buffer) {
    enum { MEMBERS = 2 };
    size_t size = 4 * MIB;
    unsigned char *data = calloc(MEMBERS, size);
    convene_op *ops[MEMBERS];
    cluster_new(MEMBERS, 1, "");
    assert_ok(convene_sim_set(cluster, "bandwidth", "200000000", NULL));
    assert_ok(convene_sim_start(cluster, CONVENE_SIM_ANY, NULL));
    cluster_run(SECOND);
    for (int rank = 0; rank < MEMBERS; rank++)
        assert_ok(
            convene_bcast_into(world_of(rank), 0, data + (size_t)rank * size, size, &ops[rank]));
    for (int rank = 0; rank < MEMBERS; rank++) expect_end(ops[rank], CONVENE_OK, "");
    assert_in_range(count_of(0, CONVENE_COUNT_BYTES_COPIED), size, size + 64 * KIB);
    cluster_end();
    free(data);
}

/* A forced algorithm goes by messages, and so through the rings of shared memory. */
static void start_pair_with_rings(void) {
    cluster_new(2, 1, "shared_memory=on algorithm=ring");
    assert_ok(convene_sim_set(cluster, "per_host", "2", NULL));
    assert_ok(convene_sim_start(cluster, CONVENE_SIM_ANY, NULL));
}

/* The first rounds get the ring and the credit, with which a send leaves from the caller's memory.
 */
TEST(a_send_that_outgrows_its_ring_is_copied_once) {
    unsigned char *data = malloc(MIB);
    start_pair_with_rings();
    for (int round = 0; round < 4; round++) {
        convene_op *send, *receive;
        cluster_run(SECOND);
        memset(data, round + 1, MIB);
        uint64_t copied = count_of(0, CONVENE_COUNT_BYTES_COPIED);
        assert_ok(convene_send(world_of(0), 1, 0, data, MIB, &send));
        assert_in_range(count_of(0, CONVENE_COUNT_BYTES_COPIED) - copied, MIB, MIB + KIB);
        memset(data, 0, MIB);
        assert_ok(convene_receive(world_of(1), 0, 0, &receive));
        op_expect(receive, CONVENE_OK);
        memset(data, round + 1, MIB);
        assert_memory_equal(convene_result(receive, 0, NULL), data, MIB);
        convene_op_free(receive);
        expect_end(send, CONVENE_OK, "");
    }
    cluster_end();
    free(data);
}

TEST(a_ring_carries_the_callers_buffers_without_a_copy) {
    enum { MEMBERS = 2 };
    unsigned char *all[MEMBERS];
    convene_op *ops[MEMBERS];
    start_pair_with_rings();
    for (int rank = 0; rank < MEMBERS; rank++) all[rank] = calloc(MEMBERS, MIB);
    for (int round = 0; round < 2; round++) {
        cluster_run(SECOND);
        uint64_t copied = count_of(0, CONVENE_COUNT_BYTES_COPIED);
        for (int rank = 0; rank < MEMBERS; rank++)
            assert_ok(convene_allgather_into(world_of(rank), all[rank] + (size_t)rank * MIB,
                                             all[rank], MIB, &ops[rank]));
        for (int rank = 0; rank < MEMBERS; rank++) expect_end(ops[rank], CONVENE_OK, "");
        /* The first round sets the rings up. */
        if (round) assert_in_range(count_of(0, CONVENE_COUNT_BYTES_COPIED) - copied, 0, KIB);
    }
    cluster_end();
    for (int rank = 0; rank < MEMBERS; rank++) free(all[rank]);
}

TEST_MAIN(CASE(a_send_that_outgrows_its_ring_is_copied_once),
          CASE(a_ring_carries_the_callers_buffers_without_a_copy),
          CASE(a_bcast_into_waits_for_a_slow_network_instead_of_copying_its_buffer),
          CASE(a_small_allreduce_on_one_host_holds_at_most_two_mib_of_operands),
          CASE(an_allreduce_of_one_mib_needs_at_most_a_quarter_more),
          CASE(a_result_just_above_a_size_class_needs_at_most_a_quarter_more))
