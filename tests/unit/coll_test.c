/* The collectives give the right results in any order of events, and survive what goes wrong. */
#include "support/machines.h"
#include "wire/block_body.h"

enum { MOST = 70 };

struct sample {
    struct trial trial;
    size_t sizes[MOST];
    uint64_t hosts[MOST];
};

/* Makes small uneven blocks, and about two of the size `large`. */
static void make_sample(struct sample *sample, struct coll_call call, int members, size_t large,
                        uint64_t *seed) {
    if (!coll_synchronizes(&call)) call.root = test_random(seed, members);
    if (call.kind == COLL_ALLREDUCE) {
        call.reduction = test_random(seed, 3) ? CONVENE_SUM : COLL_OWN_FUNCTION;
        bool floats = call.reduction == CONVENE_SUM && test_random(seed, 2);
        call.type = floats ? CONVENE_DOUBLE : CONVENE_UINT64;
        call.size = 8 * (uint64_t)test_random(seed, 4) + large / 8 * 8;
    } else if (has_one_size(&call)) {
        call.size = (uint64_t)test_random(seed, 30) +
                    large / (call.kind == COLL_BCAST_INTO ? 1 : (size_t)(members + 3) / 4);
    }
    if (call.kind == COLL_ALLTOALL) large /= 8;
    for (int rank = 0; rank < members; rank++)
        sample->sizes[rank] = (size_t)test_random(seed, 4) * (size_t)test_random(seed, 20);
    if (large) {
        sample->sizes[call.kind == COLL_BCAST ? call.root : test_random(seed, members)] = large;
        sample->sizes[test_random(seed, members)] += large / 2 + 1;
    }
    enum placement placement = (enum placement)test_random(seed, PLACEMENTS);
    place_ranks(placement, sample->hosts, members, seed);
    sample->trial = (struct trial){call,
                                   members,
                                   .seed = *seed,
                                   .sizes = sample->sizes,
                                   .hosts = placement == NO_LAYOUT ? NULL : sample->hosts,
                                   .repeats = true,
                                   .into = call.reduction == CONVENE_SUM && test_random(seed, 2),
                                   .detaches = test_random(seed, 3) == 0};
}

static void try_call(struct coll_call call, int members, size_t large, uint64_t *seed) {
    struct sample sample;
    make_sample(&sample, call, members, large, seed);
    assert_ok(run_trial(&sample.trial).status);
}

static struct coll_call any_call(uint64_t *seed) {
    struct coll_call call = {.kind = (uint8_t)test_random(seed, LAST_KIND + 1)};
    if (test_random(seed, 4) == 0) call.kind = COLL_ALLGATHER;
    if (test_random(seed, 2)) call.algorithm = (uint8_t)test_random(seed, COLL_DOUBLING + 1);
    if (test_random(seed, 3) == 0) call.fanout = 1 + test_random(seed, 5);
    return call;
}

TEST(every_kind_by_every_algorithm) {
    uint64_t seed = 1;
    for (int members = 1; members <= MOST; members++)
        for (uint8_t kind = 0; kind <= LAST_KIND; kind++)
            for (uint8_t algorithm = 0; algorithm <= LAST_ALGORITHM; algorithm++)
                try_call((struct coll_call){.kind = kind, .algorithm = algorithm}, members, 0,
                         &seed);
}

TEST(trees_of_every_width_and_root) {
    uint64_t seed = 2;
    for (int members = 1; members <= MOST; members += members < 12 ? 1 : 29)
        for (uint8_t kind = 0; kind <= LAST_KIND; kind++)
            for (int width = 1; width <= members + 1; width++) {
                struct sample sample;
                struct coll_call call = {kind, COLL_TREE,
                                         .fanout = width > members ? INT32_MAX : width};
                make_sample(&sample, call, members, 0, &seed);
                int roots = coll_synchronizes(&call) || members > 12 ? 1 : members;
                for (int i = 0; i < roots; i++) {
                    assert_ok(run_trial(&sample.trial).status);
                    sample.trial.call.root = (sample.trial.call.root + 1) % members;
                }
            }
}

TEST(auto_on_any_placement) {
    uint64_t seed = 3;
    for (int i = 0; i < 1600; i++)
        try_call(
            (struct coll_call){(uint8_t)(i % (LAST_KIND + 1)), .fanout = test_random(&seed, 4)},
            1 + test_random(&seed, MOST), 0, &seed);
}

TEST(large_blocks_beside_small_ones) {
    uint64_t seed = 4;
    for (int i = 0; i < 280; i++)
        try_call(any_call(&seed), 1 + i % MOST, i % 9 ? 40 * KIB + 3 : 600 * KIB + 5, &seed);
}

TEST(an_allreduce_gives_the_same_bits_in_any_order_of_events) {
    uint64_t seed = 10;
    for (int i = 0; i < 90; i++) {
        struct sample sample;
        make_sample(&sample, (struct coll_call){.kind = COLL_ALLREDUCE}, 2 + i % 18, 0, &seed);
        static const size_t sizes[] = {24, 8 * KIB, 136 * KIB, 24, 600 * KIB + 8};
        sample.trial.call = (struct coll_call){COLL_ALLREDUCE, (uint8_t)(i % 7 % 4), CONVENE_DOUBLE,
                                               .size = sizes[i % 5]};
        struct outcome first = run_trial(&sample.trial);
        sample.trial.seed++;
        sample.trial.into = !sample.trial.into;
        assert_ok(first.status);
        assert_true(first.digest != 0 && run_trial(&sample.trial).digest == first.digest);
    }
}

TEST(members_that_begin_without_the_layout_take_the_others_along) {
    uint64_t seed = 11;
    for (int i = 0; i < 900; i++) {
        struct coll_call call = {.kind = (uint8_t)(i % (LAST_KIND + 1))};
        struct sample sample;
        size_t large = i % 3 ? 0 : i % 39 ? 40 * KIB : 600 * KIB;
        make_sample(&sample, call, 2 + test_random(&seed, large ? 15 : MOST - 1), large, &seed);
        if (!coll_synchronizes(&call) || !sample.trial.hosts) continue;
        sample.trial.unaware = 1 + test_random(&seed, sample.trial.members);
        assert_ok(run_trial(&sample.trial).status);
    }
}

TEST(an_allgather_of_only_large_blocks_is_right) {
    uint64_t seed = 5, hosts[7];
    for (enum placement placement = ONE_HOST; placement < PLACEMENTS; placement++) {
        int members = 3 + (int)placement % 5;
        place_ranks(placement, hosts, members, &seed);
        struct trial trial = {{.kind = COLL_ALLGATHER}, members,        seed,
                              .size = MIB + 1,          .hosts = hosts, .repeats = true};
        assert_ok(run_trial(&trial).status);
    }
}

TEST(large_blocks_on_hosts_of_one_size) {
    uint64_t seed = 9;
    for (int hosts = 2; hosts <= 17; hosts++)
        for (int each = 2; each <= 6 && hosts * each <= MOST; each++) {
            struct sample sample;
            make_sample(&sample, (struct coll_call){.kind = COLL_ALLGATHER}, hosts * each, 70 * KIB,
                        &seed);
            for (int rank = 0; rank < hosts * each; rank++)
                sample.hosts[rank] = (uint64_t)((hosts + each) % 2 ? rank % hosts : rank / each);
            sample.trial.hosts = sample.hosts;
            struct outcome outcome = run_trial(&sample.trial);
            assert_ok(outcome.status);
            assert_true(outcome.crossed_bytes < (size_t)hosts * 110 * KIB);
            if (hosts * each > 9) continue;
            sample.trial.fail_at = 1;
            for (; sample.trial.fail_at <= outcome.allocations; sample.trial.fail_at++)
                assert_status(run_trial(&sample.trial).status, CONVENE_ENOMEM);
        }
}

TEST(nothing_beside_100_megabytes) {
    const size_t sizes[] = {0, 100000000};
    for (uint8_t algorithm = 0; algorithm <= LAST_ALGORITHM; algorithm++) {
        struct trial trial = {{.kind = COLL_ALLGATHER, .algorithm = algorithm}, 2, .sizes = sizes};
        assert_ok(run_trial(&trial).status);
    }
}

TEST(each_allocation_fails_in_turn) {
    uint64_t seed = 6;
    for (int i = 0; i < 80; i++) {
        struct sample sample;
        make_sample(&sample, any_call(&seed), i % 10 ? 1 + i % 7 : 20, i % 3 ? 40 * KIB : 0, &seed);
        sample.trial.quick = true;
        sample.trial.detaches = i % 2;
        long allocations = run_trial(&sample.trial).allocations;
        assert_true(allocations > 0);
        for (sample.trial.fail_at = 1; sample.trial.fail_at <= allocations; sample.trial.fail_at++)
            assert_status(run_trial(&sample.trial).status, CONVENE_ENOMEM);
    }
}

static void resize(struct letter *letter, size_t size) {
    struct pool *pool = pool_new(NULL, 0);
    convene_slice body;
    assert_ok(slice_new(pool, size, &body));
    memset(body.data, 0, size);
    if (letter->body.size) memcpy(body.data, letter->body.data, MIN(size, letter->body.size));
    slice_drop(&letter->body);
    letter->body = body;
    pool_close(pool);
}

/* No member could have sent any of these. */
static void make_invalid(struct letter *letter, uint64_t *seed) {
    size_t size = letter->body.size, change = 1 + (size_t)test_random(seed, 16);
    switch (test_random(seed, 4)) {
    case 0: letter->tag.words[test_random(seed, 4)] |= 1U << (8 + test_random(seed, 24)); break;
    case 1: letter->from = letter->to; break;
    case 2: resize(letter, size + change); break;
    default: resize(letter, size >= change ? size - change : size + 1); break;
    }
}

/* These may be valid by chance. */
static void garble(struct letter *letter, uint64_t *seed) {
    if (letter->body.size < 8 || test_random(seed, 3) == 0) {
        letter->tag.words[test_random(seed, 3)] = (uint32_t)test_random(seed, 4);
        return;
    }
    resize(letter, letter->body.size);
    uint64_t word = load64(letter->body.data);
    const uint64_t words[] = {word ^ UINT64_C(1) << test_random(seed, 64),
                              word + 8,
                              word - 8,
                              UINT64_MAX,
                              INT64_MAX,
                              UINT64_C(1) << 63,
                              0};
    store64(letter->body.data, words[test_random(seed, LENGTH_OF(words))]);
}

static int try_spoiled(void (*spoil)(struct letter *, uint64_t *), uint64_t *seed) {
    struct sample sample;
    make_sample(&sample, any_call(seed), 2 + test_random(seed, 19),
                test_random(seed, 3) ? 0 : 40 * KIB, seed);
    sample.trial.repeats = sample.trial.detaches = false;
    sample.trial.quick = true;
    sample.trial.spoil_at = test_random(seed, (int)run_trial(&sample.trial).messages);
    sample.trial.spoil = spoil;
    sample.trial.quick = false;
    return run_trial(&sample.trial).status;
}

TEST(invalid_messages_are_refused) {
    uint64_t seed = 7;
    for (int i = 0; i < 1000; i++)
        assert_status(try_spoiled(make_invalid, &seed), CONVENE_EPROTOCOL);
}

TEST(garbled_messages_do_no_harm) {
    uint64_t seed = 8;
    int refused = 0;
    for (int i = 0; i < 1000; i++) {
        int status = try_spoiled(garble, &seed);
        /* A bcast may announce more than there is memory for. */
        assert_true(status == CONVENE_OK || status == CONVENE_EPROTOCOL ||
                    status == CONVENE_ENOMEM);
        refused += status == CONVENE_EPROTOCOL;
    }
    assert_true(refused > 300);
}

TEST(padding_shows_nothing_of_an_earlier_use) {
    struct pool *pool = pool_new(NULL, 0);
    unsigned char records[24];
    memset(records, 0xff, sizeof records);
    unsigned char *end = record_write(pool, record_write(pool, records, NULL, 0), "abc", 3);
    const unsigned char wanted[24] = {[8] = 3, [16] = 'a', 'b', 'c'};
    assert_ptr_equal(end, records + sizeof records);
    assert_memory_equal(records, wanted, sizeof wanted);
    pool_close(pool);
}

static void assert_described(struct coll_call call, const char *wanted) {
    char line[200];
    struct text text = text_in(line, sizeof line);
    coll_describe(&call, &text);
    assert_string_equal(line, wanted);
}

TEST(calls_are_described) {
    assert_described((struct coll_call){COLL_BCAST, COLL_TREE, .fanout = 4, .root = 2},
                     " from root 2 with algorithm=tree fanout=4");
    assert_described((struct coll_call){COLL_ALLREDUCE, .type = CONVENE_DOUBLE,
                                        .reduction = CONVENE_MAX, .size = 16},
                     " of 16 bytes (max of double)");
    assert_described((struct coll_call){COLL_ALLREDUCE, .type = 99, .reduction = 99},
                     " of 0 bytes (unknown reduction of unknown type)");
    assert_described((struct coll_call){.kind = 200, .algorithm = 200}, " with algorithm=unknown");
}

TEST_MAIN(CASE(every_kind_by_every_algorithm), CASE(trees_of_every_width_and_root),
          CASE(auto_on_any_placement), CASE(large_blocks_beside_small_ones),
          CASE(an_allreduce_gives_the_same_bits_in_any_order_of_events),
          CASE(members_that_begin_without_the_layout_take_the_others_along),
          CASE(an_allgather_of_only_large_blocks_is_right), CASE(large_blocks_on_hosts_of_one_size),
          CASE(nothing_beside_100_megabytes), CASE(each_allocation_fails_in_turn),
          CASE(invalid_messages_are_refused), CASE(garbled_messages_do_no_harm),
          CASE(padding_shows_nothing_of_an_earlier_use), CASE(calls_are_described))
