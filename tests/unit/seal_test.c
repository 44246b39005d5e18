/* Sealed frames, and the proofs from which their keys come. */
#include "link/proof.h"
#include "support/test.h"
#include "wire/frame.h"

enum { HEAD = 48, MOST = 20000 };

static struct loop loop;
static struct seal *dialer, *acceptor;
static unsigned char hello[GREETING_SIZE] = {FRAME_HELLO};
static unsigned char challenge[GREETING_SIZE] = {FRAME_CHALLENGE};
static const struct keyring keys = {1, {{7}}};

struct sealed {
    unsigned char head[SEALED_SIZE], body[HEAD + MOST];
    size_t size;
};

static unsigned char plain[HEAD + MOST];

/* `changed` is a byte of the CHALLENGE's head that is altered on the way, or negative. */
static int shake_hands(int changed) {
    convene_slice first = {0}, second = {0};
    struct proof *proof;
    struct answered answered;
    seal_free(dialer);
    seal_free(acceptor);
    dialer = NULL;
    assert_ok(proof_begin(&loop, &keys, hello, &first, &proof));
    assert_ok(proof_answer(&loop, &keys, hello, &first, challenge, &second, &answered));
    acceptor = answered.seal;
    unsigned char arrived[GREETING_SIZE];
    memcpy(arrived, challenge, sizeof arrived);
    if (changed >= 0) arrived[changed] ^= 1;
    int status = proof_finish(&loop, proof, arrived, &second, &dialer);
    proof_free(proof);
    slice_drop(&first);
    slice_drop(&second);
    return status;
}

static int set_up(void **state) {
    (void)state;
    uint64_t seed = 1;
    for (size_t i = 0; i < sizeof plain; i++) plain[i] = (unsigned char)test_random(&seed, 256);
    return loop_open(&loop, &(struct platform){0}, pool_new(NULL, 0), NULL) || shake_hands(-1);
}

static int tear_down(void **state) {
    (void)state;
    struct pool *pool = loop.pool;
    seal_free(dialer);
    seal_free(acceptor);
    dialer = acceptor = NULL;
    loop_close(&loop);
    size_t used = pool_stats(pool)->used;
    pool_close(pool);
    return used != 0;
}

static void seal_slices(struct seal *seal, const size_t *sizes, size_t count, struct sealed *out) {
    convene_slice slices[8];
    convene_frame frame = {
        .head = plain, .head_size = HEAD, .slices = slices, .slice_count = count};
    for (size_t i = 0; i < count; frame.body_size += sizes[i++])
        slices[i] = (convene_slice){NULL, plain + HEAD + frame.body_size, sizes[i]};
    out->size = HEAD + frame.body_size;
    assert_true(seal_frame(seal, &frame, out->head, out->body));
}

static void seal_small(struct seal *seal, struct sealed *out) {
    seal_slices(seal, (size_t[]){24}, 1, out);
}

static bool opens(struct seal *seal, const struct sealed *frame) {
    static struct sealed copy;
    copy = *frame;
    size_t inner =
        seal_open(seal, copy.head, SEALED_SIZE, &(convene_slice){NULL, copy.body, copy.size});
    if (inner) assert_int_equal(inner, HEAD);
    if (inner) assert_memory_equal(copy.body, plain, copy.size);
    return inner;
}

static struct sealed first, second;

static bool has_ocb(void) {
    struct aead *aead = aead_new_ocb(plain, true);
    bool is_offered = aead;
    aead_free(aead);
    return is_offered;
}

static void seal_by_ocb(struct sealed *out) {
    dialer->uses_ocb = true;
    seal_slices(dialer, (size_t[]){5003}, 1, out);
    assert_true(out->head[SEALED_BY_OCB]);
}

TEST(frames_of_every_shape_open_and_show_nothing) {
    uint64_t seed = 2;
    for (int round = 0; round < 300; round++) {
        size_t sizes[8], count = (size_t)test_random(&seed, 9);
        for (size_t i = 0; i < count; i++)
            sizes[i] = (size_t)test_random(&seed, 2) * 2030 + (size_t)test_random(&seed, 40);
        dialer->uses_ocb = acceptor->uses_ocb = round % 3 && has_ocb();
        seal_slices(round % 2 ? dialer : acceptor, sizes, count, &first);
        for (size_t at = 0; at + 8 <= first.size; at++)
            assert_true(load64(first.body + at) != load64(plain + at));
        assert_true(opens(round % 2 ? acceptor : dialer, &first));
    }
}

TEST(a_frame_opens_only_unchanged_in_turn_and_at_the_other_end) {
    for (size_t at = 0; at < SEALED_SIZE + HEAD + 24; at++) {
        assert_ok(shake_hands(-1));
        seal_small(dialer, &first);
        *(at < SEALED_SIZE ? first.head + at : first.body + at - SEALED_SIZE) ^= 8;
        assert_false(opens(acceptor, &first));
    }
    assert_ok(shake_hands(-1));
    seal_small(dialer, &first);
    assert_false(opens(dialer, &first));
    assert_true(opens(acceptor, &first));
    assert_false(opens(acceptor, &first));
    assert_ok(shake_hands(-1));
    seal_small(dialer, &first);
    seal_small(dialer, &second);
    assert_false(opens(acceptor, &second));
}

TEST(the_same_key_and_greetings_give_each_channel_its_own_keys) {
    seal_small(dialer, &first);
    assert_ok(shake_hands(-1));
    assert_false(opens(acceptor, &first));
}

TEST(both_ends_replace_a_worn_key_at_the_same_frame) {
    dialer->out.bytes = acceptor->in.bytes = SEAL_KEY_BYTES_MAX - 100;
    for (int round = 0; round < 4; round++) {
        seal_small(dialer, &first);
        assert_true(opens(acceptor, &first));
    }
    assert_true(dialer->out.bytes < KIB);
    dialer->out.bytes = SEAL_KEY_BYTES_MAX;
    seal_small(dialer, &first);
    assert_false(opens(acceptor, &first));
}

TEST(a_large_frame_by_ocb_opens_only_unchanged_and_once) {
    if (!has_ocb()) skip();
    for (size_t at = 0; at < SEALED_SIZE + 3; at++) {
        assert_ok(shake_hands(-1));
        seal_by_ocb(&first);
        *(at < SEALED_SIZE ? first.head + at : first.body + (at - SEALED_SIZE) * 2525) ^= 1;
        assert_false(opens(acceptor, &first));
    }
    assert_ok(shake_hands(-1));
    seal_by_ocb(&first);
    assert_false(opens(dialer, &first));
    assert_true(opens(acceptor, &first));
    assert_false(opens(acceptor, &first));
}

TEST(the_key_of_ocb_is_replaced_with_that_of_gcm) {
    if (!has_ocb()) skip();
    seal_by_ocb(&first);
    assert_true(opens(acceptor, &first));
    dialer->out.bytes = acceptor->in.bytes = SEAL_KEY_BYTES_MAX;
    seal_by_ocb(&first);
    assert_true(opens(acceptor, &first));
    dialer->out.bytes = SEAL_KEY_BYTES_MAX;
    seal_by_ocb(&first);
    assert_false(opens(acceptor, &first));
}

TEST(no_field_of_a_challenge_can_be_changed) {
    for (int at = 0; at < GREETING_FIELDS; at++) assert_status(shake_hands(at), CONVENE_EREFUSED);
}

#define STEP(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

TEST_MAIN(STEP(frames_of_every_shape_open_and_show_nothing),
          STEP(a_frame_opens_only_unchanged_in_turn_and_at_the_other_end),
          STEP(the_same_key_and_greetings_give_each_channel_its_own_keys),
          STEP(both_ends_replace_a_worn_key_at_the_same_frame),
          STEP(a_large_frame_by_ocb_opens_only_unchanged_and_once),
          STEP(the_key_of_ocb_is_replaced_with_that_of_gcm),
          STEP(no_field_of_a_challenge_can_be_changed))
