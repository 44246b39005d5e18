#include "run/secret.h"

#include <errno.h>
#include <limits.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>

#include "run/program.h"

enum { TAG_SIZE = 16, NONCE_SIZE = 12, CIPHER_KEY_SIZE = 32 };

struct key_pair {
    EVP_PKEY *key;
    unsigned char public_key[PUBLIC_KEY_SIZE];
};

struct key_pair *key_pair_new(unsigned char public_key[PUBLIC_KEY_SIZE]) {
    struct key_pair *pair = must(malloc(sizeof *pair));
    pair->key = EVP_PKEY_Q_keygen(NULL, NULL, "X25519");
    size_t size = PUBLIC_KEY_SIZE;
    if (!pair->key || EVP_PKEY_get_raw_public_key(pair->key, pair->public_key, &size) != 1)
        die(STATUS_LAUNCHER, "libcrypto on %s cannot make an X25519 key", own_host_name());
    memcpy(public_key, pair->public_key, PUBLIC_KEY_SIZE);
    return pair;
}

void key_pair_free(struct key_pair *pair) {
    if (pair) EVP_PKEY_free(pair->key);
    free(pair);
}

/* Hashes the shared secret with both public keys, the sender's first, as RFC 7748 suggests. */
static bool derive(struct key_pair *own, const void *peer, bool is_sender,
                   unsigned char key[CIPHER_KEY_SIZE]) {
    unsigned char parts[3][PUBLIC_KEY_SIZE];
    memcpy(parts[1], is_sender ? own->public_key : peer, PUBLIC_KEY_SIZE);
    memcpy(parts[2], is_sender ? peer : own->public_key, PUBLIC_KEY_SIZE);
    EVP_PKEY *other = EVP_PKEY_new_raw_public_key(EVP_PKEY_X25519, NULL, peer, PUBLIC_KEY_SIZE);
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new(own->key, NULL);
    size_t size = sizeof parts[0];
    bool derived = other && context && EVP_PKEY_derive_init(context) == 1 &&
                   EVP_PKEY_derive_set_peer(context, other) == 1 &&
                   EVP_PKEY_derive(context, parts[0], &size) == 1 &&
                   EVP_Digest(parts, sizeof parts, key, NULL, EVP_sha256(), NULL) == 1;
    OPENSSL_cleanse(parts, sizeof parts);
    EVP_PKEY_CTX_free(context);
    EVP_PKEY_free(other);
    return derived;
}

/* Sealing writes `tag`, and opening checks it. */
static bool run_cipher(struct key_pair *own, const void *peer, bool seals, const void *bytes,
                       size_t size, unsigned char tag[TAG_SIZE], struct queue *into) {
    unsigned char key[CIPHER_KEY_SIZE], nonce[NONCE_SIZE] = {0};
    unsigned char *out = (unsigned char *)queue_room(into, size + TAG_SIZE);
    EVP_CIPHER_CTX *cipher = must(EVP_CIPHER_CTX_new());
    int length;
    bool done = size <= INT_MAX && derive(own, peer, seals, key) &&
                EVP_CipherInit_ex(cipher, EVP_aes_256_gcm(), NULL, key, nonce, seals) == 1 &&
                EVP_CipherUpdate(cipher, out, &length, bytes, (int)size) == 1 &&
                (seals || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_SET_TAG, TAG_SIZE, tag) == 1) &&
                EVP_CipherFinal_ex(cipher, out + size, &length) == 1 &&
                (!seals || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_GET_TAG, TAG_SIZE, tag) == 1);
    OPENSSL_cleanse(key, sizeof key);
    EVP_CIPHER_CTX_free(cipher);
    if (done) into->size += size;
    return done;
}

bool secret_seal(struct key_pair *own, const void *peer, const void *bytes, size_t size,
                 struct queue *into) {
    unsigned char tag[TAG_SIZE];
    if (!run_cipher(own, peer, true, bytes, size, tag, into)) return false;
    queue_add(into, tag, sizeof tag);
    return true;
}

bool secret_open(struct key_pair *own, const void *peer, const void *bytes, size_t size,
                 struct queue *into) {
    unsigned char tag[TAG_SIZE];
    if (size < sizeof tag) return false;
    size -= sizeof tag;
    memcpy(tag, (const char *)bytes + size, sizeof tag);
    return run_cipher(own, peer, false, bytes, size, tag, into);
}

char *random_hex(size_t size) {
    unsigned char bytes[32];
    if (getrandom(bytes, size, 0) != (ssize_t)size)
        die(STATUS_LAUNCHER, "cannot get random bytes: %s", strerror(errno));
    char *text = must(malloc(2 * size + 1));
    for (size_t i = 0; i < size; i++) snprintf(text + 2 * i, 3, "%02x", bytes[i]);
    return text;
}
