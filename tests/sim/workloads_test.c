/* Without a fault every operation succeeds, whatever the order of events. All members follow one
 * seeded script of collectives on groups that come and go, each at its own pace from its own start,
 * and none waits for anything. */
#include "support/cluster.h"

enum { MEMBERS_MOST = 20, GROUPS = 3, STEPS = 30, SEEDS = 150, BLOCK_MOST = 40000 };
enum kind { BARRIER, ALLGATHER, BCAST, GATHER, KINDS };

struct started {
    convene_op *op;
    enum kind kind;
    int root, rank, size;
};

struct actor {
    int rank, step;
    uint64_t script, pace; /* the script's seed is the same on all */
    convene_group *groups[GROUPS];
    struct started started[STEPS];
};

static int members;

static size_t block_size(int step, int rank) {
    uint64_t seed = (uint64_t)step * MEMBERS_MOST + (uint64_t)rank;
    return (size_t)test_random(&seed, step % 3 ? 100 : BLOCK_MOST);
}

static const unsigned char *block_of(int step, int rank) {
    static unsigned char block[BLOCK_MOST];
    return memset(block, step + rank, block_size(step, rank));
}

/* Half of the groups are the whole world, which follows the hosts. */
static void replace_group(struct actor *actor, convene_group **group) {
    int ranks[MEMBERS_MOST], count = 0;
    bool is_whole = test_random(&actor->script, 2), is_member = false;
    for (int rank = 0; rank < members; rank++) {
        if (test_random(&actor->script, 2) && !is_whole) continue;
        ranks[count++] = rank;
        is_member |= rank == actor->rank;
    }
    uint32_t tag = (uint32_t)test_random(&actor->script, 2);
    convene_group_free(*group);
    *group = NULL;
    if (is_member) assert_ok(convene_subgroup_of(world_of(actor->rank), ranks, count, tag, group));
}

static void start_collective(struct actor *actor, convene_group *group) {
    static const char *const algorithms[] = {"auto", "auto", "auto", "tree", "ring", "doubling"};
    const char *algorithm = algorithms[test_random(&actor->script, LENGTH_OF(algorithms))];
    enum kind kind = (enum kind)test_random(&actor->script, KINDS);
    int root = test_random(&actor->script, MEMBERS_MOST);
    if (!group) return;
    struct started *started = &actor->started[actor->step];
    *started = (struct started){NULL, kind, root % convene_size(group), convene_rank(group),
                                convene_size(group)};
    const void *block = block_of(actor->step, started->rank);
    size_t size = block_size(actor->step, started->rank);
    assert_ok(convene_group_set(group, "algorithm", algorithm, NULL));
    if (kind == BARRIER) assert_ok(convene_barrier(group, &started->op));
    if (kind == ALLGATHER) assert_ok(convene_allgather(group, block, size, &started->op));
    if (kind == BCAST) assert_ok(convene_bcast(group, started->root, block, size, &started->op));
    if (kind == GATHER) assert_ok(convene_gather(group, started->root, block, size, &started->op));
}

static void take_step(void *arg) {
    struct actor *actor = arg;
    convene_group **group = &actor->groups[test_random(&actor->script, GROUPS)];
    if (group != actor->groups && (actor->step < GROUPS || !test_random(&actor->script, 3)))
        replace_group(actor, group);
    else
        start_collective(actor, *group);
    int64_t pause = test_random(&actor->pace, 1 << test_random(&actor->pace, 12)) * MICROSECOND;
    if (++actor->step < STEPS)
        assert_ok(convene_sim_after(cluster, actor->rank, pause, take_step, actor));
}

static void enter(void *arg) {
    struct actor *actor = arg;
    assert_ok(convene_sim_start(cluster, actor->rank, NULL));
    actor->groups[0] = world_of(actor->rank);
    assert_ok(convene_sim_after(cluster, actor->rank, 0, take_step, actor));
}

static void check(const struct started *started, int step, uint64_t seed) {
    if (convene_op_status(started->op) != CONVENE_OK)
        fail_msg("seed %d: %s", (int)seed, convene_op_message(started->op));
    for (int rank = 0; rank < started->size; rank++) {
        size_t size;
        const void *block = convene_result(started->op, rank, &size);
        bool is_due = started->kind == ALLGATHER ||
                      (started->kind == BCAST && rank == started->root) ||
                      (started->kind == GATHER && started->rank == started->root);
        assert_int_equal(block != NULL, is_due);
        assert_int_equal(size, is_due ? block_size(step, rank) : 0);
        if (block) assert_int_equal(memcmp(block, block_of(step, rank), size), 0);
    }
}

static void play(uint64_t seed) {
    static struct actor actors[MEMBERS_MOST];
    uint64_t dice = seed;
    members = 2 + test_random(&dice, MEMBERS_MOST - 1);
    cluster_new(members, seed, test_random(&dice, 2) ? "memory_limit=0" : "");
    assert_ok(convene_sim_set(cluster, "per_host", test_random(&dice, 2) ? "1" : "3", NULL));
    assert_ok(convene_sim_set(cluster, "wireup", seed % 2 ? "root" : "resolver", NULL));
    assert_ok(convene_sim_set(cluster, "jitter", "2ms", NULL));
    for (int rank = 0; rank < members; rank++) {
        actors[rank] = (struct actor){rank, .script = seed, .pace = hash_mix(dice, (uint64_t)rank)};
        assert_ok(convene_sim_after(cluster, CONVENE_SIM_ANY,
                                    test_random(&dice, 2000) * MICROSECOND, enter, &actors[rank]));
    }
    assert_ok(convene_sim_run(cluster, CONVENE_SIM_FOREVER));
    for (struct actor *actor = actors; actor < actors + members; actor++) {
        assert_int_equal(actor->step, STEPS);
        for (int step = 0; step < STEPS; step++) {
            if (actor->started[step].op) check(&actor->started[step], step, seed);
            convene_op_free(actor->started[step].op);
        }
        for (int i = 1; i < GROUPS; i++) convene_group_free(actor->groups[i]);
    }
    cluster_end();
}

TEST(seeded_workloads_succeed) {
    for (uint64_t seed = 1; seed <= SEEDS; seed++) play(seed);
}

TEST_MAIN(CASE(seeded_workloads_succeed))
