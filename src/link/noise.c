/* The functions have the names of the specification's section 5. */
#include "link/noise.h"

#include <assert.h>
#include <string.h>

#include "base/util.h"

static const char protocol[] = "Noise_NNpsk0_25519_AESGCM_SHA256";
_Static_assert(sizeof protocol - 1 == KEY_SIZE, "the name is the first hash as it stands");

static bool hkdf(const unsigned char *chain, const unsigned char *input, size_t size,
                 unsigned char *const *outputs, size_t count) {
    unsigned char key[KEY_SIZE], block[KEY_SIZE + 1];
    bool ok = hmac_sha256(key, chain, input, size);
    for (size_t i = 0; ok && i < count; i++) {
        size_t previous = i ? KEY_SIZE : 0;
        if (i) memcpy(block, outputs[i - 1], KEY_SIZE);
        block[previous] = (unsigned char)(i + 1);
        ok = hmac_sha256(outputs[i], key, block, previous + 1);
    }
    explicit_bzero(key, sizeof key);
    explicit_bzero(block, sizeof block);
    return ok;
}

static bool mix_hash(struct noise *noise, const void *data, size_t size) {
    unsigned char both[KEY_SIZE + MAX(NOISE_PROLOGUE_MAX, NOISE_PAYLOAD_MAX + TAG_SIZE)];
    assert(size <= sizeof both - KEY_SIZE);
    memcpy(mempcpy(both, noise->hash, KEY_SIZE), data, size);
    return sha256(noise->hash, both, KEY_SIZE + size);
}

static bool mix_key(struct noise *noise, const unsigned char *input) {
    return hkdf(noise->chain, input, KEY_SIZE, (unsigned char *[]){noise->chain, noise->key}, 2);
}

/* Processes the token "e" and, in the second message, "ee". */
static bool mix_ephemeral(struct noise *noise, const unsigned char *public_key) {
    if (!mix_hash(noise, public_key, KEY_SIZE) || !mix_key(noise, public_key)) return false;
    if (!noise->own || !noise->has_read) return true;
    unsigned char shared[KEY_SIZE];
    bool ok = keypair_agree(noise->own, noise->remote, shared) && mix_key(noise, shared);
    explicit_bzero(shared, sizeof shared);
    return ok;
}

/* Each payload follows a MixKey, so its nonce is 0. */
static struct aead *crypt_payload(const struct noise *noise, bool encrypts, void *into,
                                  const void *from, size_t size) {
    struct aead *aead = aead_new(noise->key, encrypts);
    if (aead && aead_begin(aead, 0) && aead_add(aead, NULL, noise->hash, KEY_SIZE) &&
        aead_add(aead, into, from, size))
        return aead;
    aead_free(aead);
    return NULL;
}

bool noise_begin(struct noise *noise, const unsigned char psk[KEY_SIZE], const void *prologue,
                 size_t size) {
    *noise = (struct noise){0};
    memcpy(noise->hash, protocol, KEY_SIZE);
    memcpy(noise->chain, protocol, KEY_SIZE);
    /* This is MixKeyAndHash without its third output, since the token "e" replaces that key before
     * any use. */
    unsigned char for_hash[KEY_SIZE];
    return mix_hash(noise, prologue, size) &&
           hkdf(noise->chain, psk, KEY_SIZE, (unsigned char *[]){noise->chain, for_hash}, 2) &&
           mix_hash(noise, for_hash, KEY_SIZE);
}

bool noise_write(struct noise *noise, const unsigned char secret[KEY_SIZE], const void *payload,
                 size_t size, unsigned char *message) {
    assert(!noise->own);
    noise->own = keypair_new(secret, message);
    if (!noise->own || !mix_ephemeral(noise, message)) return false;
    unsigned char *text = message + KEY_SIZE;
    struct aead *aead = crypt_payload(noise, true, text, payload, size);
    bool ok = aead && aead_end_encrypt(aead, text + size) && mix_hash(noise, text, size + TAG_SIZE);
    aead_free(aead);
    return ok;
}

bool noise_read(struct noise *noise, const unsigned char *message, void *payload, size_t size) {
    assert(!noise->has_read);
    memcpy(noise->remote, message, KEY_SIZE);
    noise->has_read = true;
    if (!mix_ephemeral(noise, message)) return false;
    const unsigned char *text = message + KEY_SIZE;
    struct aead *aead = crypt_payload(noise, false, payload, text, size);
    bool ok = aead && aead_end_decrypt(aead, text + size) && mix_hash(noise, text, size + TAG_SIZE);
    aead_free(aead);
    return ok;
}

bool noise_split(const struct noise *noise, unsigned char keys[2][KEY_SIZE]) {
    assert(noise->own && noise->has_read);
    return hkdf(noise->chain, noise->chain, 0, (unsigned char *[]){keys[0], keys[1]}, 2);
}

void noise_end(struct noise *noise) {
    keypair_free(noise->own);
    explicit_bzero(noise, sizeof *noise);
}
