/* An operation's peak memory, in bytes taken from the allocator, against the size of its result. */
#include <stdlib.h>

#include "support/cluster.h"

enum { MEMBERS_MOST = 7 };
enum form { BCAST, ALLREDUCE, ALLGATHER, FORMS };

static convene_op *start(enum form form, int rank, int members, const void *data, size_t size) {
    convene_op *op;
    if (form == BCAST)
        assert_ok(convene_bcast(world_of(rank), 1, data, size, &op));
    else if (form == ALLGATHER)
        assert_ok(convene_allgather(world_of(rank), data, size / (size_t)members, &op));
    else
        assert_ok(
            convene_allreduce(world_of(rank), data, size / 8, CONVENE_UINT64, CONVENE_SUM, &op));
    return op;
}

static void check_peak(enum form form, int members, size_t size) {
    void *data = calloc(size, 1);
    convene_op *ops[MEMBERS_MOST];
    uint64_t peak = 0;
    cluster_start(members, "");
    for (int rank = 0; rank < members; rank++) ops[rank] = start(form, rank, members, data, size);
    cluster_run(10 * SECOND);
    for (int rank = 0; rank < members; rank++) {
        expect_end(ops[rank], CONVENE_OK, "");
        peak = MAX(peak, convene_sim_count(cluster, rank, CONVENE_SIM_PEAK_MEMORY));
    }
    assert_in_range(peak, size * 3 / 4, size + size / 4);
    cluster_end();
    free(data);
}

TEST(a_result_just_above_a_size_class_needs_at_most_a_quarter_more) {
    static const int counts[] = {2, 4, MEMBERS_MOST};
    for (enum form form = 0; form < FORMS; form++)
        for (size_t i = 0; i < LENGTH_OF(counts); i++)
            for (size_t size = 4 * MIB; size <= 8 * MIB; size *= 2)
                check_peak(form, counts[i], size + 16 * KIB);
}

TEST_MAIN(CASE(a_result_just_above_a_size_class_needs_at_most_a_quarter_more))
