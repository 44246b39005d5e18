/* The handshake against the vector that the Cacophony implementation publishes (public domain). */
#include "link/noise.h"

#include <openssl/crypto.h>
#include <openssl/err.h>

#include "support/test.h"

static const char prologue[] = "4a6f686e2047616c74";
static const char psk[] = "54686973206973206d7920417573747269616e20706572737065637469766521";
static const char *const secrets[] = {
    "893e28b9dc6ca8d611ab664754b8ceb7bac5117349a4439a6b0569da977c464a",
    "bbdb4cdbd309f1a1f2e1456967fe288cadd6f712d65dc7b7793d5e63da6b375b"};
static const char final_hash[] = "9f3b1f9afd7767767b5b9d1069844a6154fdbdcc36dfb3e31c0fffc5c973d530";

/* The two ends take turns, the initiator first. */
static const struct {
    const char *payload, *sent;
} messages[] = {
    {"4c756477696720766f6e204d69736573",
     "ca35def5ae56cec33dc2036731ab14896bc4c75dbb07a61f879f8e3afa4c7944"
     "7c37a89fc17813788d30df2d59501d6066f5f8aecc3406bbd9829f2d24a531b1"},
    {"4d757272617920526f746862617264",
     "95ebc60d2b1fa672c1f46a8aa265ef51bfe38e7ccb39ec5be34069f144808843"
     "2f29d79368ef9de4e1ae7a362fb05bf0ad668e026bf5714554497b3a720461"},
    {"462e20412e20486179656b", "7c01e898a6201f36aecee532e29cd0b7f8ffa29d3366ad0dce39a6"},
    {"4361726c204d656e676572", "a9ff535aace3db6a1da1a7fb00fe2de2622bb373abad9fb42c00e0"},
    {"4a65616e2d426170746973746520536179",
     "6cfc49a3e65472edc2d0152abe5ce950170a8a47c959f30bd48b5f0aacf29adbfd"},
    {"457567656e2042f6686d20766f6e2042617765726b",
     "9bc86e6d974ed21ba04604a94aa68de21677eb409ead070c0cd569b069ee19ba142aa4c1a9"},
};

struct bytes {
    unsigned char data[80];
    size_t size;
};

static struct bytes bytes_of(const char *hex) {
    struct bytes bytes;
    assert_true(OPENSSL_hexstr2buf_ex(bytes.data, sizeof bytes.data, &bytes.size, hex, '\0'));
    return bytes;
}

static void begin(struct noise *noise, const char *key, const char *before) {
    struct bytes given = bytes_of(before);
    assert_true(noise_begin(noise, bytes_of(key).data, given.data, given.size));
}

static void write_message(struct noise *noise, int index) {
    struct bytes payload = bytes_of(messages[index].payload), sent = bytes_of(messages[index].sent);
    unsigned char made[sizeof sent.data];
    assert_true(
        noise_write(noise, bytes_of(secrets[index]).data, payload.data, payload.size, made));
    assert_memory_equal(made, sent.data, sent.size);
}

static bool reads(struct noise *noise, const struct bytes *sent, int index) {
    struct bytes payload = bytes_of(messages[index].payload);
    unsigned char got[NOISE_PAYLOAD_MAX];
    if (!noise_read(noise, sent->data, got, payload.size)) return false;
    assert_memory_equal(got, payload.data, payload.size);
    return true;
}

static void check_transport_message(const unsigned char *key, size_t index) {
    struct bytes text = bytes_of(messages[index].payload), sent = bytes_of(messages[index].sent);
    struct aead *out = aead_new(key, true), *in = aead_new(key, false);
    unsigned char made[sizeof sent.data];
    uint64_t number = index / 2 - 1;
    assert_true(aead_begin(out, number) && aead_add(out, made, text.data, 5) &&
                aead_add(out, made + 5, text.data + 5, text.size - 5) &&
                aead_end_encrypt(out, made + text.size));
    assert_memory_equal(made, sent.data, sent.size);
    assert_true(aead_begin(in, number) && aead_add(in, made, made, text.size) &&
                aead_end_decrypt(in, made + text.size));
    assert_memory_equal(made, text.data, text.size);
    aead_free(out);
    aead_free(in);
}

TEST(both_ends_match_the_published_vector) {
    struct noise ends[2];
    for (int end = 0; end < 2; end++) begin(&ends[end], psk, prologue);
    for (int index = 0; index < 2; index++) {
        struct bytes sent = bytes_of(messages[index].sent);
        write_message(&ends[index], index);
        assert_true(reads(&ends[!index], &sent, index));
    }
    for (int end = 0; end < 2; end++) {
        unsigned char keys[2][KEY_SIZE];
        assert_memory_equal(ends[end].hash, bytes_of(final_hash).data, KEY_SIZE);
        assert_true(noise_split(&ends[end], keys));
        for (size_t i = 2; i < LENGTH_OF(messages); i++) check_transport_message(keys[i % 2], i);
        noise_end(&ends[end]);
    }
}

static void assert_refused(const char *key, const char *before, const struct bytes *sent,
                           int index) {
    struct noise noise;
    begin(&noise, key, before);
    if (index == 1) write_message(&noise, 0);
    assert_false(reads(&noise, sent, index));
    assert_int_equal(ERR_peek_error(), 0);
    noise_end(&noise);
}

TEST(another_key_or_prologue_or_any_changed_byte_is_refused) {
    for (int index = 0; index < 2; index++) {
        struct bytes sent = bytes_of(messages[index].sent);
        if (index == 0) assert_refused(secrets[0], prologue, &sent, 0);
        if (index == 0) assert_refused(psk, "4a6f686e", &sent, 0);
        for (size_t at = 0; at < sent.size; at++) {
            struct bytes changed = sent;
            changed.data[at] ^= 0x80;
            assert_refused(psk, prologue, &changed, index);
        }
    }
}

TEST(a_public_key_of_low_order_is_refused_and_leaves_no_error_for_the_host) {
    unsigned char own[KEY_SIZE], shared[KEY_SIZE], low[KEY_SIZE] = {1};
    struct keypair *pair = keypair_new(bytes_of(secrets[0]).data, own);
    assert_true(keypair_agree(pair, own, shared));
    assert_false(keypair_agree(pair, low, shared));
    assert_int_equal(ERR_peek_error(), 0);
    keypair_free(pair);
}

TEST_MAIN(CASE(both_ends_match_the_published_vector),
          CASE(another_key_or_prologue_or_any_changed_byte_is_refused),
          CASE(a_public_key_of_low_order_is_refused_and_leaves_no_error_for_the_host))
