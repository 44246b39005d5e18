/* The counts behind the speed of the collectives: messages, bytes, copies and memory. */
#include "support/machines.h"

#include <sys/mman.h>

static struct outcome count(uint8_t kind, uint8_t algorithm, int members, size_t size,
                            const uint64_t *hosts) {
    struct trial trial = {.call = {.kind = kind, .algorithm = algorithm},
                          .members = members,
                          .size = size,
                          .hosts = hosts,
                          .quick = true};
    if (kind == COLL_ALLREDUCE) trial.call.type = CONVENE_UINT64;
    if (has_one_size(&trial.call)) trial.call.size = size;
    if (!coll_synchronizes(&trial.call)) trial.call.root = members / 3;
    trial.into = size >= MIB;
    struct outcome outcome = run_trial(&trial);
    assert_ok(outcome.status);
    return outcome;
}

TEST(each_algorithm_sends_its_stated_number_of_messages) {
    for (int n = 2, steps = 1; n <= 70; n++) {
        if (n > 1 << steps) steps++;
        for (uint8_t kind = 0; kind <= LAST_KIND; kind++) {
            struct outcome tree = count(kind, COLL_TREE, n, 8, NULL);
            int down = coll_synchronizes(&(struct coll_call){.kind = kind}) ? n - 1 : 0;
            assert_int_equal(tree.messages, n - 1 + down);
            assert_int_equal(tree.expected, down);
        }
        assert_int_equal(count(COLL_BARRIER, COLL_DOUBLING, n, 0, NULL).messages, n * steps);
        assert_int_equal(count(COLL_ALLGATHER, COLL_DOUBLING, n, 8, NULL).messages, n * steps);
        assert_int_equal(count(COLL_BARRIER, COLL_RING, n, 0, NULL).messages, 2 * (n - 1));
        assert_int_equal(count(COLL_ALLGATHER, COLL_RING, n, 8, NULL).messages, n * (n - 1));
    }
}

TEST(auto_sends_the_fewest_messages_on_one_host) {
    const uint64_t hosts[70] = {0};
    for (int n = 2; n <= 70; n++) {
        assert_int_equal(count(COLL_BARRIER, COLL_AUTO, n, 0, hosts).messages, 2 * (n - 1));
        assert_int_equal(count(COLL_ALLGATHER, COLL_AUTO, n, KIB, hosts).messages, 2 * (n - 1));
    }
    assert_int_equal(count(COLL_ALLGATHER, COLL_AUTO, 2, 2 * MIB, hosts).messages, 2);
}

TEST(a_block_is_copied_once_and_reaches_each_member_once) {
    for (uint8_t algorithm = 0; algorithm <= LAST_ALGORITHM; algorithm++)
        for (int n = 2; n <= 70; n += 17) {
            struct outcome all = count(COLL_ALLGATHER, algorithm, n, 1000, NULL);
            assert_int_equal(all.copied, n * 1000);
            assert_int_equal(all.bytes, n * (n - 1) * 1008);
            assert_true(all.most_slices <= 17);
            assert_int_equal(count(COLL_BCAST, algorithm, n, 1000, NULL).copied, 1000);
            assert_int_equal(count(COLL_SCATTER, algorithm, n, 1000, NULL).copied, n * 1000);
        }
}

TEST(a_large_allreduce_sends_twice_its_value_and_copies_nothing) {
    for (int n = 2; n <= 9; n++) {
        struct outcome sum = count(COLL_ALLREDUCE, COLL_AUTO, n, 2 * MIB, NULL);
        assert_int_equal(sum.bytes, 2 * (size_t)(n - 1) * 2 * MIB);
        assert_int_equal(sum.placed + sum.copied, sum.bytes / 2);
        assert_int_equal(sum.copied, 0);
        assert_true(sum.memory < (size_t)n * 8 * KIB);
    }
}

TEST(a_large_bcast_goes_in_segments) {
    for (uint8_t algorithm = 0; algorithm <= LAST_ALGORITHM; algorithm++) {
        assert_int_equal(count(COLL_BCAST_INTO, algorithm, 7, 4 * MIB, NULL).messages, 6 * 16);
        struct outcome bcast = count(COLL_BCAST, algorithm, 7, 4 * MIB, NULL);
        assert_int_equal(bcast.messages, 6 * (1 + 16));
        assert_true(bcast.memory < 7 * (4 * MIB + 8 * KIB));
    }
}

TEST(a_large_block_takes_little_more_than_its_size) {
    assert_true(count(COLL_GATHER, COLL_AUTO, 1, MIB, NULL).memory < MIB + 8 * KIB);
}

TEST(equal_blocks_land_in_their_places) {
    struct outcome all = count(COLL_ALLGATHER_INTO, COLL_AUTO, 5, MIB, NULL);
    assert_int_equal(all.placed, 5 * 4 * MIB);
    assert_true(all.copied <= 5 * MIB && all.memory < 5 * 8 * KIB);
}

TEST(an_alltoall_bundles_small_blocks_and_sends_large_ones_straight) {
    assert_int_equal(count(COLL_ALLTOALL, COLL_AUTO, 16, 64, NULL).messages, 2 * 15);
    assert_int_equal(count(COLL_ALLTOALL, COLL_AUTO, 256, 64, NULL).messages, 256 * 12);
    struct outcome large = count(COLL_ALLTOALL, COLL_AUTO, 16, 16 * KIB, NULL);
    assert_int_equal(large.messages, 2 * 15 + 16 * 15);
    assert_true(large.bytes < 16 * 15 * (16 * KIB + 64));
    assert_true(large.memory < 16 * (16 + 8) * KIB); /* its own block, and none that it sent */
}

TEST(large_blocks_follow_without_credit) {
    struct outcome all = count(COLL_ALLGATHER, COLL_AUTO, 8, 512 * KIB, NULL);
    assert_int_equal(all.bytes, 8 * 7 * (8 + 8 + 512 * KIB));
    assert_int_equal(all.messages - all.expected, 7); /* the first fan-in */
}

TEST(traffic_crosses_once_per_host) {
    enum { MEMBERS = 60 };
    uint64_t seed = 1, hosts[MEMBERS], own[MEMBERS];
    place_ranks(OWN_HOSTS, own, MEMBERS, &seed);
    struct pool *pool = pool_new(NULL, 0);
    for (int i = 0; i < 12; i++) {
        place_ranks((enum placement)(BLOCKS + i % 4), hosts, MEMBERS, &seed);
        struct layout *layout = layout_of(pool, hosts, MEMBERS);
        int others = layout_hosts(layout) - 1;
        pool_free(layout);
        /* It takes as many messages as with one member a host, and each block goes once to each
         * other host. */
        long alone = count(COLL_BARRIER, COLL_AUTO, others + 1, 0, own).messages;
        assert_int_equal(count(COLL_BARRIER, COLL_AUTO, MEMBERS, 0, hosts).crossings, alone);
        struct outcome all = count(COLL_ALLGATHER, COLL_AUTO, MEMBERS, 64, hosts);
        assert_int_equal(all.crossings, alone);
        assert_int_equal(all.crossed_bytes, others * MEMBERS * 72);
        for (int kind = COLL_BCAST; kind <= COLL_SCATTER; kind++)
            assert_int_equal(count((uint8_t)kind, COLL_AUTO, MEMBERS, 8, hosts).crossings, others);
        assert_int_equal(count(COLL_ALLTOALL, COLL_AUTO, MEMBERS, 8, hosts).crossings, alone);
        assert_int_equal(count(COLL_ALLREDUCE, COLL_AUTO, MEMBERS, 8, hosts).crossings,
                         count(COLL_ALLREDUCE, COLL_AUTO, others + 1, 8, own).crossings);
        size_t size = i % 3 ? 2 * KIB : 8 * KIB;
        all = count(COLL_ALLGATHER, COLL_AUTO, MEMBERS, size, hosts);
        /* A ring may come back to the host where it began. */
        size_t once = MEMBERS * (8 + 8 + size);
        assert_in_range(all.crossed_bytes, (size_t)others * once, (size_t)(others + 1) * once);
    }
    pool_close(pool);
}

TEST(a_member_needs_little_memory_and_few_allocations) {
    for (uint8_t algorithm = 0; algorithm <= LAST_ALGORITHM; algorithm++) {
        struct outcome barrier = count(COLL_BARRIER, algorithm, 5000, 0, NULL);
        assert_true(barrier.memory / 5000 < 3 * KIB);
        assert_true(barrier.allocations <= 7 * 5000);
    }
    struct outcome all = count(COLL_ALLGATHER, COLL_AUTO, 512, 0, NULL);
    assert_true(all.memory / 512 < 8 * 512 + 3 * KIB);
    assert_true(all.allocations <= 7 * 512);
}

struct last_send {
    struct coll_tag tag;
    uint64_t size;
};

static void note_send(void *arg, const struct coll_send *send) {
    struct last_send *last = arg;
    *last = (struct last_send){.tag = send->tag};
    for (size_t i = 0; i < send->slice_count; i++) last->size += send->slices[i].size;
}

TEST(a_barrier_of_the_most_members_is_as_cheap) {
    for (uint8_t algorithm = 0; algorithm <= LAST_ALGORITHM; algorithm++) {
        struct pool *pool = pool_new(NULL, 0);
        struct coll *coll =
            coll_new(pool, &(struct coll_call){.algorithm = algorithm},
                     &(struct coll_input){.rank = 1 << 23, .members = CONVENE_MEMBERS_MAX});
        struct last_send last;
        assert_ok(coll_on_start(coll, NULL, &(struct coll_actions){note_send, &last}));
        assert_true(pool_stats(pool)->used < 6 * KIB);
        coll_free(coll);
        pool_close(pool);
    }
}

TEST(sizes_pass_4_gib) {
    const size_t huge = 4096 * MIB + 24;
    /* Pages that nobody touches cost nothing. */
    unsigned char *bytes = mmap(NULL, huge + 8, PROT_READ | PROT_WRITE,
                                MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    assert_true(bytes != MAP_FAILED);
    struct pool *pool = pool_new(NULL, 0);
    struct coll *coll =
        coll_new(pool, &(struct coll_call){.kind = COLL_ALLGATHER, .algorithm = COLL_RING},
                 &(struct coll_input){.members = 3});
    struct last_send last;
    const struct coll_actions out = {note_send, &last};
    assert_ok(coll_on_start(coll, NULL, &out));

    /* In a ring, each member's messages bear the same tags as its neighbour's. */
    struct coll_tag tag = last.tag;
    convene_slice body = {NULL, bytes, huge + 8};
    store64(bytes, huge);
    assert_ok(coll_on_message(coll, 1, &tag, &body, &out));
    assert_int_equal(last.size, huge + 8);
    assert_ok(coll_on_message(coll, 1, &last.tag, &body, &out));
    size_t size;
    assert_ptr_equal(coll_result(coll, 2, &size), bytes + 8);
    assert_int_equal(size, huge);
    coll_free(coll);
    pool_close(pool);
    munmap(bytes, huge + 8);
}

TEST_MAIN(CASE(each_algorithm_sends_its_stated_number_of_messages),
          CASE(auto_sends_the_fewest_messages_on_one_host),
          CASE(a_block_is_copied_once_and_reaches_each_member_once),
          CASE(a_large_allreduce_sends_twice_its_value_and_copies_nothing),
          CASE(a_large_bcast_goes_in_segments), CASE(a_large_block_takes_little_more_than_its_size),
          CASE(equal_blocks_land_in_their_places),
          CASE(an_alltoall_bundles_small_blocks_and_sends_large_ones_straight),
          CASE(large_blocks_follow_without_credit), CASE(traffic_crosses_once_per_host),
          CASE(a_member_needs_little_memory_and_few_allocations),
          CASE(a_barrier_of_the_most_members_is_as_cheap), CASE(sizes_pass_4_gib))
