/* Two jobs run in turn with the same name, key and addresses. Members of the first are still
 * there. */
#include "support/cluster.h"

static void start(int first, int last) {
    for (int rank = first; rank <= last; rank++) {
        assert_ok(convene_sim_start(cluster, rank, NULL));
        cluster_run(10 * MILLISECOND);
    }
}

/* Ranks 1 to `left` of the first job sleep through the end of their rank 0, and wake when the
 * second job has all other ranks. */
static void run_two_jobs(int members, int left, const char *wireup) {
    convene_op *ops[64];
    cluster_new(members, 1, "timeout=20");
    assert_ok(convene_sim_set(cluster, "wireup", wireup, NULL));
    start(0, left);
    for (int rank = 1; rank <= left; rank++) assert_ok(convene_barrier(world_of(rank), &ops[rank]));
    for (int rank = 1; rank <= left; rank++) convene_sim_pause(cluster, rank, true);
    convene_sim_crash(cluster, 0);
    start(0, 0);
    start(left + 1, members - 1);
    cluster_run(SECOND);
    for (int rank = 1; rank <= left; rank++) convene_sim_pause(cluster, rank, false);
    cluster_run(3 * SECOND);
    for (int rank = 1; rank <= left; rank++) {
        assert_int_equal(convene_op_fate(ops[rank], 0), CONVENE_DEAD);
        convene_op_free(ops[rank]);
    }
    for (int rank = 1; rank <= left; rank++) convene_sim_crash(cluster, rank);
    start(1, left);
    for (int rank = 0; rank < members; rank++)
        assert_ok(convene_barrier(world_of(rank), &ops[rank]));
    for (int rank = 0; rank < members; rank++) expect_end(ops[rank], CONVENE_OK, "");
    cluster_end();
}

TEST(leftovers_neither_join_nor_fail_the_next_job) {
    static const char *const wireups[] = {"root", "resolver"};
    for (size_t i = 0; i < LENGTH_OF(wireups); i++) {
        run_two_jobs(3, 1, wireups[i]);
        run_two_jobs(8, 3, wireups[i]);
    }
}

TEST_MAIN(CASE(leftovers_neither_join_nor_fail_the_next_job))
