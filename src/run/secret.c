#include "run/secret.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "run/program.h"

static void get_random(void *bytes, size_t size) {
    if (getrandom(bytes, size, 0) != (ssize_t)size)
        die(STATUS_LAUNCHER, "cannot get random bytes: %s", strerror(errno));
}

char *random_hex(size_t size) {
    unsigned char bytes[KEY_SIZE];
    get_random(bytes, size);
    char *text = must(malloc(2 * size + 1));
    for (size_t i = 0; i < size; i++) snprintf(text + 2 * i, 3, "%02x", bytes[i]);
    return text;
}

void exchange_begin(struct exchange *exchange) {
    unsigned char secret[KEY_SIZE];
    get_random(secret, sizeof secret);
    exchange->pair = keypair_new(secret, exchange->public_key);
    explicit_bzero(secret, sizeof secret);
    if (!exchange->pair)
        die(STATUS_LAUNCHER, "libcrypto on %s cannot make an X25519 key", own_host_name());
}

void exchange_end(struct exchange *exchange) {
    keypair_free(exchange->pair);
    exchange->pair = NULL;
}

/* The key is a hash of the shared secret and both public keys, as RFC 7748 suggests. */
static struct aead *open_cipher(const struct exchange *own, const void *peer, bool seals) {
    unsigned char parts[3][KEY_SIZE], key[KEY_SIZE];
    memcpy(parts[1], seals ? own->public_key : peer, KEY_SIZE);
    memcpy(parts[2], seals ? peer : own->public_key, KEY_SIZE);
    bool agreed = keypair_agree(own->pair, peer, parts[0]) && sha256(key, parts, sizeof parts);
    struct aead *cipher = agreed ? aead_new(key, seals) : NULL;
    explicit_bzero(parts, sizeof parts);
    explicit_bzero(key, sizeof key);
    return cipher;
}

bool exchange_seal(const struct exchange *own, const void *peer, const void *bytes, size_t size,
                   struct queue *into) {
    unsigned char *sealed = (unsigned char *)queue_room(into, size + TAG_SIZE);
    struct aead *cipher = open_cipher(own, peer, true);
    bool done = cipher && aead_begin(cipher, 0) && aead_add(cipher, sealed, bytes, size) &&
                aead_end_encrypt(cipher, sealed + size);
    aead_free(cipher);
    if (done) into->size += size + TAG_SIZE;
    return done;
}

bool exchange_open(const struct exchange *own, const void *peer, const void *bytes, size_t size,
                   struct queue *into) {
    if (size < TAG_SIZE) return false;
    size -= TAG_SIZE;
    struct aead *cipher = open_cipher(own, peer, false);
    bool done = cipher && aead_begin(cipher, 0) &&
                aead_add(cipher, queue_room(into, size), bytes, size) &&
                aead_end_decrypt(cipher, (const unsigned char *)bytes + size);
    aead_free(cipher);
    if (done) into->size += size;
    return done;
}
