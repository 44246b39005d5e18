/* The base room's containers against plain models, under seeded random use. */
#include <stdlib.h>

#include "base/tally.h"
#include "base/timer.h"
#include "engine/group.h"
#include "support/test.h"
#include "topology/span.h"

enum { RANKS = 64 };

static uint64_t bits_of(const struct rankset *set) {
    uint64_t bits = 0;
    RANKSET_EACH (rank, set) bits |= UINT64_C(1) << rank;
    for (int i = 1; i < set->length; i++)
        assert_true(set->ranges[i].first > set->ranges[i - 1].last + 1);
    return bits;
}

static void change_at_random(struct rankset *set, uint64_t *bits, const struct rankset *other,
                             uint64_t *seed) {
    int first = test_random(seed, RANKS);
    int last = first + test_random(seed, MIN(8, RANKS - first));
    uint64_t range = (UINT64_MAX >> (63 - (last - first))) << first;
    switch (test_random(seed, 12)) {
    case 0: rankset_add_all(set, other), *bits |= bits_of(other); break;
    case 1: rankset_remove_all(set, other), *bits &= ~bits_of(other); break;
    case 2: rankset_keep_only(set, other), *bits &= bits_of(other); break;
    case 3:
    case 4:
    case 5: rankset_remove_range(set, first, last), *bits &= ~range; break;
    default: rankset_add_range(set, first, last), *bits |= range; break;
    }
}

static void assert_survives_text_and_wire(const struct rankset *set) {
    struct rankset copy = {.pool = set->pool};
    struct writer writer = {.pool = set->pool};
    write_rankset(&writer, set);
    struct reader reader = reader_of(writer.bytes.data, writer.bytes.size);
    read_rankset(&reader, &copy, RANKS);
    assert_false(reader.failed);
    assert_int_equal(bits_of(&copy), bits_of(set));
    slice_drop(&writer.bytes);
    rankset_clear(&copy);
    if (rankset_is_empty(set)) return;
    char line[200];
    struct text text = text_in(line, sizeof line);
    rankset_format(set, RANKS, &text);
    assert_ok(rankset_parse(&copy, line, RANKS, NULL));
    assert_int_equal(bits_of(&copy), bits_of(set));
    rankset_clear(&copy);
}

TEST(rank_sets_behave_as_sets_of_bits) {
    struct pool *pool = pool_new(NULL, MIB);
    struct rankset sets[2] = {{.pool = pool}, {.pool = pool}};
    uint64_t bits[2] = {0};
    uint64_t seed = 1;
    for (int step = 0; step < 20000; step++) {
        int i = test_random(&seed, 2);
        change_at_random(&sets[i], &bits[i], &sets[!i], &seed);
        assert_int_equal(bits_of(&sets[i]), bits[i]);
        assert_int_equal(rankset_count(&sets[i]), __builtin_popcountll(bits[i]));
        assert_int_equal(rankset_overlaps(&sets[0], &sets[1]), (bits[0] & bits[1]) != 0);
        int rank = test_random(&seed, RANKS);
        int index = rankset_index(&sets[i], rank);
        assert_int_equal(rankset_nth(&sets[i], index), bits[i] >> rank & 1 ? rank : -1);
        assert_survives_text_and_wire(&sets[i]);
    }
    rankset_clear(&sets[0]);
    rankset_clear(&sets[1]);
    assert_int_equal(pool_stats(pool)->used, 0);
    pool_close(pool);
}

TEST(a_bad_rank_set_is_refused_by_its_text) {
    static const char *const bad[] = {
        "", "3-1", "1,,2", "1-", "-1", "1 2", "0x1", "64", "99999999999999999999"};
    struct rankset set = {.pool = pool_new(NULL, MIB)};
    convene_error error;
    for (size_t i = 0; i < LENGTH_OF(bad); i++)
        assert_status(rankset_parse(&set, bad[i], RANKS, &error), CONVENE_EINVAL);
    assert_contains(error.text, "99999999999999999999");
    rankset_clear(&set);
    assert_ok(rankset_parse(&set, "0, 2-3,5-9,11", RANKS, NULL));
    struct text text = text_in(error.text, sizeof error.text);
    rankset_format(&set, 2, &text);
    assert_string_equal(error.text, "0,2-3 and 6 more");
    rankset_clear(&set);
    pool_close(set.pool);
}

TEST(a_tally_merges_equal_statements_and_survives_a_failed_allocation) {
    for (long fail_at = 2, has_failed = 1; has_failed; fail_at++) {
        struct test_heap heap = {.fail_at = fail_at};
        struct allocator allocator = test_allocator(&heap);
        struct pool *pool = pool_new(&allocator, 0);
        struct tally one = {.pool = pool};
        struct tally other = {.pool = pool};
        struct writer writer = {.pool = pool};
        for (int rank = 0; rank < 8; rank++)
            tally_add(rank % 2 ? &one : &other, rank == 5 ? "no" : "ok", 2, rank);
        write_tally(&writer, &other);
        struct reader reader = reader_of(writer.bytes.data, writer.bytes.size);
        has_failed = writer.failed || read_tally(&reader, &one, 8) != CONVENE_OK;
        assert_int_equal(has_failed, heap.calls >= fail_at);
        if (!has_failed) assert_int_equal(bits_of(tally_get(&one, "ok", 2)), 0xdf);
        slice_drop(&writer.bytes);
        tally_clear(&one);
        tally_clear(&other);
        pool_close(pool);
        assert_int_equal(heap.live_bytes, 0);
    }
}

static int64_t last_fired;

static void fire(struct timer *timer) {
    assert_false(timer_is_armed(timer));
    assert_true(timer->due >= last_fired);
    last_fired = timer->due;
}

TEST(timers_fire_in_order) {
    static struct timer all[200];
    struct timers timers = {0};
    uint64_t seed = 2;
    for (int64_t now = 0; now < 20000; now++) {
        struct timer *timer = &all[test_random(&seed, LENGTH_OF(all))];
        timer->fire = fire;
        if (test_random(&seed, 4))
            timer_set(&timers, timer, now + test_random(&seed, 500));
        else
            timer_stop(timer);
        timers_fire(&timers, now, INT32_MAX);
        int64_t next = INT64_MAX;
        for (size_t i = 0; i < LENGTH_OF(all); i++)
            if (timer_is_armed(&all[i])) next = MIN(next, all[i].due);
        assert_true(next > now);
        assert_int_equal(timers_next(&timers), next);
    }
}

TEST(a_large_buffer_is_hardly_larger_than_asked_for) {
    struct pool *pool = pool_new(NULL, 64 * MIB);
    for (size_t size = 256 * KIB; size < 3 * MIB; size += size / 100) {
        void *memory = pool_alloc(pool, size);
        assert_in_range(pool_stats(pool)->used, size, size + size / 25);
        pool_free(memory);
    }
    pool_close(pool);
}

TEST(a_copy_is_whole_at_any_distance_within_a_page) {
    static unsigned char bytes[32 * KIB];
    struct pool *pool = pool_new(NULL, 0);
    uint64_t seed = 4;
    for (size_t i = 0; i < 16 * KIB; i++) bytes[i] = (unsigned char)(1 + test_random(&seed, 255));
    for (size_t distance = 0; distance < 40; distance++) {
        size_t size = 2040 + distance * 257;
        unsigned char *into = (unsigned char *)memset(bytes + 16 * KIB, 0, 16 * KIB) + distance;
        pool_copy(pool, into, bytes, size);
        assert_memory_equal(into, bytes, size);
        assert_int_equal(into[size], 0);
    }
    pool_close(pool);
}

TEST(the_pool_reuses_buffers_within_its_limit_and_outlives_its_close) {
    struct test_heap heap = {0};
    struct allocator allocator = test_allocator(&heap);
    struct pool *pool = pool_new(&allocator, 4 * MIB);
    uint64_t seed = 3;
    for (int step = 0; step < 500; step++) {
        size_t size = (size_t)test_random(&seed, 1 << test_random(&seed, 22));
        pool_free(memset(pool_alloc(pool, size), 1, size));
        long calls = heap.calls;
        pool_free(pool_alloc(pool, size));
        assert_int_equal(heap.calls, calls);
        assert_in_range(pool_stats(pool)->idle, 0, 4 * MIB);
    }
    pool_charge(pool, 3 * MIB);
    assert_in_range(pool_stats(pool)->idle, 0, MIB);
    assert_null(pool_alloc(pool, SIZE_MAX));
    convene_slice kept;
    assert_ok(slice_copy(pool, "kept", 5, &kept));
    pool_close(pool);
    assert_string_equal(kept.data, "kept");
    slice_drop(&kept);
    assert_int_equal(heap.live_bytes, 0);
}

TEST(every_position_has_a_parent_whose_span_holds_it) {
    for (int count = 1; count < 700; count += 23) {
        for (int position = 1; position < count; position++) {
            struct lineage own = span_lineage(position, count);
            struct lineage parent = span_lineage(own.ancestors[0], count);
            assert_int_equal(own.depth, parent.depth + 1);
            assert_in_range(position + own.own.count, parent.own.first + 2,
                            parent.own.first + parent.own.count);
        }
    }
    assert_in_range(span_lineage(CONVENE_MEMBERS_MAX - 1, CONVENE_MEMBERS_MAX).depth, 1,
                    SPAN_DEPTH_MAX - 1);
}

TEST(generations_are_counted_in_runs) {
    static convene_context context;
    context.loop.pool = pool_new(NULL, MIB);
    uint32_t made[2][16] = {{0}};
    uint64_t seed = 4;
    for (int step = 0; step < 5000; step++) {
        int base = test_random(&seed, 2);
        int tag = test_random(&seed, 16);
        assert_int_equal(generation_next(&context, (uint64_t)base, (uint32_t)tag),
                         made[base][tag]++);
        assert_ok(generation_advance(&context, (uint64_t)base, (uint32_t)tag));
    }
    size_t used = pool_stats(context.loop.pool)->used;
    for (uint32_t tag = 0; tag < 4000; tag++) assert_ok(generation_advance(&context, 9, tag));
    assert_in_range(pool_stats(context.loop.pool)->used, used, used + KIB);
    generations_free(&context);
    pool_close(context.loop.pool);
}

TEST_MAIN(CASE(rank_sets_behave_as_sets_of_bits), CASE(a_bad_rank_set_is_refused_by_its_text),
          CASE(a_tally_merges_equal_statements_and_survives_a_failed_allocation),
          CASE(timers_fire_in_order), CASE(a_large_buffer_is_hardly_larger_than_asked_for),
          CASE(a_copy_is_whole_at_any_distance_within_a_page),
          CASE(the_pool_reuses_buffers_within_its_limit_and_outlives_its_close),
          CASE(every_position_has_a_parent_whose_span_holds_it),
          CASE(generations_are_counted_in_runs))
