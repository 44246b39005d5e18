/* Every collective of every group sends as few frames between hosts as with one member a host. */
#include <convene/service.h>
#include <stdio.h>

#include "support/cluster.h"

enum { HOSTS = 4, MEMBERS_MOST = 640 };
enum kind {
    BARRIER,
    BCAST,
    BCAST_INTO,
    GATHER,
    SCATTER,
    ALLGATHER,
    ALLGATHER_INTO,
    ALLREDUCE,
    ALLREDUCE_INTO,
    ALLTOALL,
    SPLIT,
    FENCE,
    KINDS
};

/* These are indexed by the ranks of the group under test. */
static convene_group *groups[MEMBERS_MOST];
static int group_size;

static convene_op *call(enum kind kind, int rank) {
    static const void *blocks[MEMBERS_MOST];
    static size_t sizes[MEMBERS_MOST];
    static char all[MEMBERS_MOST][MEMBERS_MOST];
    static const char one = 1;
    convene_group *group = groups[rank];
    convene_op *op = NULL;
    int root = 2;
    switch (kind) {
    case BARRIER: convene_barrier(group, &op); break;
    case BCAST: convene_bcast(group, root, &one, 1, &op); break;
    case BCAST_INTO: convene_bcast_into(group, root, all[rank], 1, &op); break;
    case GATHER: convene_gather(group, root, &one, 1, &op); break;
    case SCATTER: convene_scatter(group, root, blocks, sizes, &op); break;
    case ALLGATHER: convene_allgather(group, &one, 1, &op); break;
    case ALLGATHER_INTO: convene_allgather_into(group, &one, all[rank], 1, &op); break;
    case ALLREDUCE: convene_allreduce(group, &one, 1, CONVENE_INT8, CONVENE_MAX, &op); break;
    case ALLREDUCE_INTO:
        convene_allreduce_into(group, &one, all[rank], 1, CONVENE_INT8, CONVENE_MAX, &op);
        break;
    case ALLTOALL: convene_alltoall(group, blocks, sizes, &op); break;
    case SPLIT: convene_split(group, 0, 0, &op); break;
    default: convene_fence(group, true, &op); break;
    }
    assert_non_null(op);
    return op;
}

static uint64_t remote_frames(void) {
    return convene_sim_count(cluster, CONVENE_SIM_ANY, CONVENE_SIM_REMOTE_FRAMES);
}

/* Counts the frames between hosts. It stops before the acknowledgements, which are delayed. */
static uint64_t crossings(enum kind kind) {
    convene_op *ops[MEMBERS_MOST] = {0};
    cluster_run(CONVENE_SIM_FOREVER);
    uint64_t before = remote_frames();
    for (int rank = 0; rank < group_size; rank++) ops[rank] = call(kind, rank);
    for (int rank = 0; rank < group_size; rank++) expect_end(ops[rank], CONVENE_OK, "");
    return remote_frames() - before;
}

static uint64_t warm_crossings(enum kind kind) {
    crossings(kind);
    return crossings(kind);
}

static const char *mode; /* a setting that is switched on, or NULL */

static void new_cluster(int members, int per_host, const char *placement) {
    char text[16];
    snprintf(text, sizeof text, "%d", per_host);
    cluster_new(members, 1, "timeout=20 heartbeat=0");
    if (mode) assert_ok(convene_sim_configure(cluster, mode, "on", NULL));
    assert_ok(convene_sim_set(cluster, "per_host", text, NULL));
    assert_ok(convene_sim_set(cluster, "placement", placement, NULL));
}

static void start_world(int per_host, const char *placement) {
    new_cluster(group_size = HOSTS * per_host, per_host, placement);
    assert_ok(convene_sim_start(cluster, CONVENE_SIM_ANY, NULL));
    cluster_run(CONVENE_SIM_FOREVER);
    for (int rank = 0; rank < group_size; rank++) groups[rank] = world_of(rank);
}

static void make_subgroup(const int *ranks, int count) {
    for (int rank = 0; rank < count; rank++)
        assert_ok(convene_subgroup_of(world_of(ranks[rank]), ranks, count, 1, &groups[rank]));
    group_size = count;
}

static void end_with_group(void) {
    for (int rank = 0; rank < group_size; rank++) convene_group_free(groups[rank]);
    cluster_end();
}

static uint64_t least[KINDS];

static void find_least(void) {
    start_world(1, "block");
    for (enum kind kind = 0; kind < KINDS; kind++) least[kind] = warm_crossings(kind);
    assert_int_equal(least[GATHER], HOSTS - 1);
    cluster_end();
}

static void check_kinds(enum kind first, enum kind last) {
    for (enum kind kind = first; kind <= last; kind++) {
        uint64_t count = warm_crossings(kind);
        if (count != least[kind]) fail_msg("kind %d: %d frames", kind, (int)count);
    }
}

TEST(the_world_follows_the_hosts) {
    find_least();
    start_world(8, "block");
    check_kinds(0, KINDS - 1);
    cluster_end();
    start_world(8, "cyclic");
    check_kinds(0, KINDS - 1);
    cluster_end();
}

static void make_shuffled_subgroup(int left_out) {
    int ranks[MEMBERS_MOST] = {0};
    uint64_t seed = 7;
    for (int i = 0; i < group_size; i++) {
        int other = test_random(&seed, i + 1);
        ranks[i] = i;
        ranks[i] = ranks[other];
        ranks[other] = i;
    }
    make_subgroup(ranks, group_size - left_out);
}

TEST(a_subgroup_in_any_order_follows_the_hosts) {
    find_least();
    start_world(8, "block");
    make_shuffled_subgroup(5);
    check_kinds(0, KINDS - 1);
    end_with_group();
    start_world(MEMBERS_MOST / HOSTS, "cyclic");
    make_shuffled_subgroup(5);
    check_kinds(BARRIER, SCATTER);
    end_with_group();
}

TEST(a_shrunk_group_follows_the_hosts) {
    convene_op *ops[MEMBERS_MOST] = {0};
    find_least();
    start_world(8, "cyclic");
    convene_sim_crash(cluster, 0);
    group_size--;
    for (int rank = 0; rank < group_size; rank++)
        assert_ok(convene_shrink(world_of(rank + 1), &ops[rank]));
    for (int rank = 0; rank < group_size; rank++) {
        op_expect(ops[rank], CONVENE_OK);
        groups[rank] = convene_op_group(ops[rank]);
        convene_op_free(ops[rank]);
    }
    check_kinds(0, KINDS - 1);
    end_with_group();
}

static const int early_ranks[] = {1, 2, 3, 4, 5, 6, 8, 9, 10, 11, 12, 14};
enum { EARLY_WORLD = 16, LATECOMER = 15, EARLY = 8 /* a rank of the group */ };

static void start_all_but_one(void) {
    new_cluster(EARLY_WORLD, EARLY_WORLD / HOSTS, "cyclic");
    for (int rank = 0; rank < LATECOMER; rank++) assert_ok(convene_sim_start(cluster, rank, NULL));
    cluster_run(SECOND);
    make_subgroup(early_ranks, LENGTH_OF(early_ranks));
}

static void gather_without(int skipped) {
    convene_op *ops[LENGTH_OF(early_ranks)] = {0};
    for (int rank = 0; rank < group_size; rank++)
        if (rank != skipped) ops[rank] = call(GATHER, rank);
    for (int rank = 0; rank < group_size; rank++)
        if (rank != skipped) expect_end(ops[rank], CONVENE_OK, "");
}

TEST(a_group_that_began_before_all_had_joined_follows_the_hosts_later) {
    find_least();
    start_all_but_one();
    assert_true(crossings(BCAST) > HOSTS - 1);
    expect_end(call(GATHER, EARLY), CONVENE_OK, "");
    assert_ok(convene_sim_start(cluster, LATECOMER, NULL));
    cluster_run(SECOND);
    gather_without(EARLY);
    check_kinds(0, KINDS - 1);
    end_with_group();
}

TEST(a_member_that_began_early_may_be_busy_or_gone_when_the_others_begin) {
    for (int closes = 0; closes < 2; closes++) {
        start_all_but_one();
        expect_end(call(GATHER, EARLY), CONVENE_OK, "");
        if (closes)
            convene_sim_close(cluster, early_ranks[EARLY]);
        else
            convene_sim_pause(cluster, early_ranks[EARLY], true);
        cluster_run(SECOND);
        assert_ok(convene_sim_start(cluster, LATECOMER, NULL));
        cluster_run(SECOND);
        gather_without(EARLY);
        end_with_group();
    }
}

/* The stopped one has joined, but never learns that all have. */
TEST(a_stopped_member_holds_up_no_gather_of_others) {
    find_least();
    start_all_but_one();
    convene_sim_pause(cluster, 13, true);
    assert_ok(convene_sim_start(cluster, LATECOMER, NULL));
    cluster_run(SECOND);
    check_kinds(GATHER, GATHER);
    end_with_group();
}

static const char *const restart_modes[] = {"rejoin", "elastic"};

TEST(groups_follow_the_hosts_before_and_after_restarts) {
    find_least();
    for (size_t i = 0; i < LENGTH_OF(restart_modes); i++) {
        mode = restart_modes[i];
        start_world(8, "cyclic");
        check_kinds(0, KINDS - 1);
        for (int rank = 0; rank < group_size; rank += 7) cluster_restart(rank);
        make_shuffled_subgroup(5);
        check_kinds(0, KINDS - 1);
        end_with_group();
    }
    mode = NULL;
}

TEST(a_process_does_not_inherit_an_early_begin) {
    find_least();
    mode = "rejoin";
    start_all_but_one();
    cluster_run(SECOND);
    assert_true(warm_crossings(GATHER) > HOSTS - 1);
    for (int rank = 0; rank < group_size; rank++) convene_group_free(groups[rank]);
    for (int rank = 0; rank < group_size; rank++) cluster_restart(early_ranks[rank]);
    assert_ok(convene_sim_start(cluster, LATECOMER, NULL));
    cluster_run(SECOND);
    make_subgroup(early_ranks, LENGTH_OF(early_ranks));
    check_kinds(GATHER, GATHER);
    end_with_group();
    mode = NULL;
}

TEST(a_restarted_member_may_begin_early) {
    find_least();
    mode = "rejoin";
    start_all_but_one();
    for (int rank = 0; rank < group_size; rank++) convene_group_free(groups[rank]);
    cluster_restart(early_ranks[EARLY]);
    make_subgroup(early_ranks, LENGTH_OF(early_ranks));
    expect_end(call(GATHER, EARLY), CONVENE_OK, "");
    convene_sim_pause(cluster, early_ranks[EARLY], true);
    assert_ok(convene_sim_start(cluster, LATECOMER, NULL));
    cluster_run(SECOND);
    gather_without(EARLY);
    convene_sim_pause(cluster, early_ranks[EARLY], false);
    check_kinds(0, KINDS - 1);
    end_with_group();
    mode = NULL;
}

static void start_on(int rank, int host) {
    char name[16];
    snprintf(name, sizeof name, "node%d", host);
    assert_ok(convene_sim_configure(cluster, "host", name, NULL));
    assert_ok(convene_sim_start(cluster, rank, NULL));
}

/* An elastic world in which `moving` first runs on the host after its own. */
static void start_with_one_elsewhere(int moving) {
    mode = "elastic";
    new_cluster(group_size = EARLY_WORLD, EARLY_WORLD / HOSTS, "cyclic");
    mode = NULL;
    for (int rank = 0; rank < group_size; rank++) start_on(rank, (rank + (rank == moving)) % HOSTS);
    cluster_run(3 * SECOND);
    for (int rank = 0; rank < group_size; rank++) groups[rank] = world_of(rank);
}

static void move_home(int rank) {
    convene_sim_crash(cluster, rank);
    start_on(rank, rank % HOSTS);
    cluster_run(3 * SECOND);
    groups[rank] = world_of(rank);
}

TEST(an_elastic_group_follows_a_member_to_another_host) {
    find_least();
    start_with_one_elsewhere(5);
    move_home(5);
    check_kinds(0, KINDS - 1);
    cluster_end();
}

/* The world has no epoch that would keep the two layouts apart. */
TEST(blocks_sent_by_an_earlier_layout_are_not_taken) {
    for (int early = 0; early < EARLY_WORLD; early++) {
        convene_op *ops[EARLY_WORLD] = {0};
        if (early == 2 || early == 5) continue;
        start_with_one_elsewhere(5);
        ops[early] = call(GATHER, early);
        cluster_run(10 * MILLISECOND);
        move_home(5);
        for (int rank = 0; rank < group_size; rank++)
            if (rank != early) ops[rank] = call(GATHER, rank);
        op_expect(ops[2], CONVENE_EPEER);
        assert_blames(ops[2], group_size, 5, CONVENE_DEAD);
        for (int rank = 0; rank < group_size; rank++) convene_op_free(ops[rank]);
        cluster_end();
    }
}

TEST(an_elastic_group_waits_only_for_its_own_members_to_join) {
    convene_op *ops[LENGTH_OF(early_ranks)] = {0};
    find_least();
    mode = "elastic";
    new_cluster(EARLY_WORLD, EARLY_WORLD / HOSTS, "cyclic");
    mode = NULL;
    group_size = LENGTH_OF(early_ranks);
    assert_ok(convene_sim_start(cluster, 0, NULL));
    for (int rank = 0; rank < group_size; rank++) {
        assert_ok(convene_sim_start(cluster, early_ranks[rank], NULL));
        assert_ok(convene_subgroup_of(world_of(early_ranks[rank]), early_ranks, group_size, 1,
                                      &groups[rank]));
        ops[rank] = call(GATHER, rank);
        cluster_run(SECOND);
    }
    for (int rank = 0; rank < group_size; rank++) expect_end(ops[rank], CONVENE_OK, "");
    check_kinds(0, KINDS - 1);
    end_with_group();
}

TEST_MAIN(CASE(the_world_follows_the_hosts), CASE(a_subgroup_in_any_order_follows_the_hosts),
          CASE(a_shrunk_group_follows_the_hosts),
          CASE(a_group_that_began_before_all_had_joined_follows_the_hosts_later),
          CASE(a_member_that_began_early_may_be_busy_or_gone_when_the_others_begin),
          CASE(a_stopped_member_holds_up_no_gather_of_others),
          CASE(groups_follow_the_hosts_before_and_after_restarts),
          CASE(a_process_does_not_inherit_an_early_begin), CASE(a_restarted_member_may_begin_early),
          CASE(an_elastic_group_follows_a_member_to_another_host),
          CASE(blocks_sent_by_an_earlier_layout_are_not_taken),
          CASE(an_elastic_group_waits_only_for_its_own_members_to_join))
