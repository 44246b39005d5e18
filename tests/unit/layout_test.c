#include "support/machines.h"

#include <stdlib.h>

static size_t written_size(struct pool *pool, const uint64_t *hosts, int members) {
    struct writer writer = {.pool = pool};
    write_layout(&writer, hosts, members);
    size_t size = writer.bytes.size;
    slice_drop(&writer.bytes);
    return size;
}

static void check_ranges(struct pool *pool, const struct layout *layout, int members,
                         uint64_t *seed) {
    for (int i = 0; i < 8; i++) {
        int first = test_random(seed, members + 1);
        int end = first + test_random(seed, members + 1 - first);
        struct rankset ranks = {.pool = pool};
        layout_add_ranks(layout, first, end, &ranks);
        assert_int_equal(rankset_count(&ranks), end - first);
        for (int at = first; at < end; at++)
            assert_true(rankset_has(&ranks, layout_rank(layout, at)));
        rankset_clear(&ranks);
    }
}

/* Checks against the definition. Hosts are in the order of their lowest ranks, and ranks in order
 * within each. */
static void check_positions(const struct layout *layout, const uint64_t *hosts, int members) {
    bool *placed = calloc((size_t)members, sizeof *placed), in_order = true;
    int position = 0, host = 0, per_host = layout_sharing(layout, 0);
    for (int lowest = 0; lowest < members; lowest++) {
        if (placed[lowest]) continue;
        int start = position;
        assert_int_equal(layout_host_start(layout, host), start);
        for (int rank = lowest; rank < members; rank++) {
            if (hosts[rank] != hosts[lowest]) continue;
            placed[rank] = true;
            in_order &= rank == position;
            assert_int_equal(layout_position(layout, rank), position);
            assert_int_equal(layout_rank(layout, position), rank);
            assert_int_equal(layout_host_at(layout, position++), host);
        }
        for (int at = start; at < position; at++)
            assert_int_equal(layout_sharing(layout, layout_rank(layout, at)), position - start);
        if (position - start != per_host) per_host = 0;
        host++;
    }
    assert_int_equal(layout_per_host(layout), per_host);
    assert_int_equal(layout_hosts(layout), host);
    assert_int_equal(layout_host_start(layout, host), members);
    assert_int_equal(layout_is_in_order(layout), in_order);
    free(placed);
}

TEST(any_small_placement_comes_back_exactly) {
    struct pool *pool = pool_new(NULL, MIB);
    uint64_t seed = 1, hosts[256];
    for (int members = 1; members <= 256; members++)
        for (enum placement placement = ONE_HOST; placement < PLACEMENTS; placement++) {
            place_ranks(placement, hosts, members, &seed);
            struct layout *layout = layout_of(pool, hosts, members);
            check_positions(layout, hosts, members);
            check_ranges(pool, layout, members, &seed);
            pool_free(layout);
        }
    pool_close(pool);
}

TEST(regular_placements_stay_short) {
    enum { MEMBERS = 65533 };
    struct pool *pool = pool_new(NULL, MIB);
    uint64_t *hosts = calloc(MEMBERS, sizeof *hosts);
    for (int way = 0; way < 4; way++) {
        for (uint64_t rank = 0; rank < MEMBERS; rank++) {
            const uint64_t two_sizes = rank < 6400 ? rank / 64 : 100 + (rank - 6400) / 128;
            const uint64_t ways[] = {rank / 96, rank % 1000, rank / 4 % 300, two_sizes};
            hosts[rank] = ways[way];
        }
        assert_true(written_size(pool, hosts, MEMBERS) < 64);
        struct layout *layout = layout_of(pool, hosts, MEMBERS);
        check_positions(layout, hosts, MEMBERS);
        pool_free(layout);
    }
    free(hosts);
    pool_close(pool);
}

TEST(large_irregular_placements_come_back_exactly) {
    enum { MEMBERS = 3000 };
    struct pool *pool = pool_new(NULL, MIB);
    uint64_t seed = 4, hosts[MEMBERS] = {0};
    for (int is_in_order = 0; is_in_order < 2; is_in_order++) {
        for (int rank = 1; rank < MEMBERS; rank++)
            hosts[rank] = is_in_order ? hosts[rank - 1] + !test_random(&seed, 4)
                                      : (uint64_t)test_random(&seed, 200);
        struct layout *layout = layout_of(pool, hosts, MEMBERS);
        check_positions(layout, hosts, MEMBERS);
        check_ranges(pool, layout, MEMBERS, &seed);
        pool_free(layout);
    }
    pool_close(pool);
}

TEST(a_damaged_layout_is_refused_or_whole) {
    struct pool *pool = pool_new(NULL, MIB);
    uint64_t seed = 3, hosts[40];
    int refused = 0;
    for (int i = 0; i < 5000; i++) {
        int members = 1 + test_random(&seed, 40);
        place_ranks((enum placement)test_random(&seed, PLACEMENTS), hosts, members, &seed);
        struct writer writer = {.pool = pool};
        write_layout(&writer, hosts, members);
        int size = (int)writer.bytes.size;
        struct reader reader = reader_of(writer.bytes.data, (size_t)test_random(&seed, size));
        assert_null(read_layout(&reader, pool, members));
        assert_true(reader.failed);

        uint32_t word = i % 2 ? (uint32_t)test_random(&seed, 8) : (uint32_t)seed;
        store32(writer.bytes.data + 4 * test_random(&seed, size / 4), word);
        reader = reader_of(writer.bytes.data, writer.bytes.size);
        struct layout *layout = read_layout(&reader, pool, members);
        assert_int_equal(layout == NULL, reader.failed);
        refused += reader.failed;
        for (int rank = 0; layout && rank < members; rank++)
            hosts[rank] = (uint64_t)layout_host_at(layout, layout_position(layout, rank));
        if (layout) check_positions(layout, hosts, members);
        pool_free(layout);
        slice_drop(&writer.bytes);
    }
    assert_in_range(refused, 2500, 4999);
    assert_int_equal(pool_stats(pool)->used, 0);
    pool_close(pool);
}

TEST(memory_runs_out) {
    const uint64_t hosts[] = {5, 9, 5};
    for (long fail_at = 2; fail_at <= 4; fail_at++) {
        struct test_heap heap = {.fail_at = fail_at};
        struct allocator allocator = test_allocator(&heap);
        struct writer writer = {.pool = pool_new(&allocator, 0)};
        write_layout(&writer, hosts, 3);
        if (!writer.failed) {
            struct reader reader = reader_of(writer.bytes.data, writer.bytes.size);
            assert_null(read_layout(&reader, writer.pool, 3));
            assert_false(reader.failed);
        }
        slice_drop(&writer.bytes);
        pool_close(writer.pool);
        assert_int_equal(heap.live_bytes, 0);
    }
}

TEST(a_part_has_the_layout_of_its_own_ranks) {
    enum { MEMBERS = 90 };
    struct pool *pool = pool_new(NULL, 0);
    uint64_t seed = 5, hosts[MEMBERS], own_hosts[MEMBERS];
    for (int i = 0; i < 600; i++) {
        place_ranks((enum placement)(1 + i % (PLACEMENTS - 1)), hosts, MEMBERS, &seed);
        struct rank_run runs[MEMBERS];
        int count = 0, members = 0, turn = i % 5 ? 0 : test_random(&seed, MEMBERS);
        for (int at = test_random(&seed, 9); at < MEMBERS; at += test_random(&seed, 9)) {
            int world = (at + turn) % MEMBERS, length = 1 + test_random(&seed, 30);
            length = MIN(length, MEMBERS - MAX(at, world));
            runs[count++] = (struct rank_run){members, world, length};
            for (at += length; length-- > 0;) own_hosts[members++] = hosts[world++];
        }
        struct layout *whole = layout_of(pool, hosts, MEMBERS);
        struct layout *wanted = layout_of(pool, own_hosts, members);
        struct layout *part = layout_of_part(pool, whole, runs, count);
        assert_int_equal(layout_hosts(part), layout_hosts(wanted));
        assert_int_equal(layout_per_host(part), layout_per_host(wanted));
        for (int rank = 0; rank < members; rank++) {
            assert_int_equal(layout_position(part, rank), layout_position(wanted, rank));
            assert_int_equal(layout_host_at(part, rank), layout_host_at(wanted, rank));
        }
        pool_free(whole);
        pool_free(wanted);
        pool_free(part);
    }
    pool_close(pool);
}

TEST_MAIN(CASE(a_part_has_the_layout_of_its_own_ranks),
          CASE(any_small_placement_comes_back_exactly),
          CASE(large_irregular_placements_come_back_exactly), CASE(regular_placements_stay_short),
          CASE(a_damaged_layout_is_refused_or_whole), CASE(memory_runs_out))
