/* All members of a floating-point sum combine in one order, whenever they begin it. */
#include <stdlib.h>
#include <string.h>

#include "support/cluster.h"

enum { MEMBERS = 8 };

struct shape {
    const char *per_host, *placement, *settings;
};

/* Each rank's value is its own result's buffer. */
static void start_sum(int rank, float *values, size_t count, convene_op **op) {
    static const int ranks[MEMBERS] = {5, 0, 1, 7, 2, 3, 6, 4};
    float *own = values + (size_t)rank * count;
    convene_group *group;
    for (size_t i = 0; i < count; i++) own[i] = 1 / (float)(3 + i % 101 + 7 * (size_t)rank);
    assert_ok(convene_subgroup_of(world_of(rank), ranks, MEMBERS, 1, &group));
    assert_ok(convene_allreduce_into(group, own, own, count, CONVENE_FLOAT, CONVENE_SUM, op));
    convene_group_free(group);
}

/* The world has one member more than the group. The ranks below `early` begin before it joins. */
static float *sum_with(struct shape shape, size_t count, int early) {
    float *values = calloc(MEMBERS * count, sizeof *values);
    convene_op *ops[MEMBERS];
    cluster_new(MEMBERS + 1, 1, shape.settings);
    assert_ok(convene_sim_set(cluster, "per_host", shape.per_host, NULL));
    assert_ok(convene_sim_set(cluster, "placement", shape.placement, NULL));
    for (int rank = 0; rank < MEMBERS; rank++) assert_ok(convene_sim_start(cluster, rank, NULL));
    for (int rank = 0; rank < early; rank++) start_sum(rank, values, count, &ops[rank]);
    if (early < MEMBERS) {
        assert_ok(convene_sim_start(cluster, MEMBERS, NULL));
        cluster_run(SECOND);
    }
    for (int rank = early; rank < MEMBERS; rank++) start_sum(rank, values, count, &ops[rank]);
    for (int rank = 0; rank < MEMBERS; rank++) expect_end(ops[rank], CONVENE_OK, "");
    cluster_end();
    return values;
}

TEST(a_subgroups_sum_does_not_depend_on_when_the_world_joins) {
    static const struct shape shapes[] = {{"9", "block", "shared_memory=on"},
                                          {"1", "block", ""},
                                          {"4", "block", "shared_memory=on"},
                                          {"3", "cyclic", ""}};
    static const size_t counts[] = {100, 10000, 140000};
    for (size_t i = 0; i < LENGTH_OF(shapes) * LENGTH_OF(counts); i++) {
        struct shape shape = shapes[i / LENGTH_OF(counts)];
        size_t count = counts[i % LENGTH_OF(counts)];
        float *late = sum_with(shape, count, 0);
        for (int early = 1; early <= MEMBERS; early += MEMBERS - 1) {
            float *sum = sum_with(shape, count, early);
            assert_int_equal(memcmp((void *)sum, (void *)late, MEMBERS * count * sizeof *sum), 0);
            free(sum);
        }
        free(late);
    }
}

TEST(a_member_may_come_back_without_shared_memory) {
    enum { COUNT = 70000 };
    float *values = calloc((size_t)MEMBERS * COUNT, sizeof *values);
    convene_op *ops[MEMBERS];
    cluster_new(MEMBERS, 1, "rejoin=on shared_memory=on");
    assert_ok(convene_sim_set(cluster, "per_host", "8", NULL));
    assert_ok(convene_sim_start(cluster, CONVENE_SIM_ANY, NULL));
    cluster_run(SECOND);
    assert_ok(convene_sim_configure(cluster, "shared_memory", "off", NULL));
    cluster_restart(2);
    for (int rank = 0; rank < MEMBERS; rank++) start_sum(rank, values, COUNT, &ops[rank]);
    for (int rank = 0; rank < MEMBERS; rank++) expect_end(ops[rank], CONVENE_OK, "");
    for (size_t rank = 1; rank < MEMBERS; rank++)
        assert_memory_equal(values + rank * COUNT, values, COUNT * sizeof *values);
    cluster_end();
    free(values);
}

TEST_MAIN(CASE(a_member_may_come_back_without_shared_memory),
          CASE(a_subgroups_sum_does_not_depend_on_when_the_world_joins))
