#include "link/seal.h"

#include <sodium.h>

#include "link/link.h"

enum { MAC_SIZE = GREETING_SIZE - GREETING_MAC };

/* The size of the result is part of BLAKE2b's input, which keeps MACs and keys apart. */
static void digest(unsigned char *into, size_t size, const unsigned char *greeting,
                   const unsigned char *hello, const unsigned char *key) {
    unsigned char transcript[2 * GREETING_MAC];
    memcpy(transcript, greeting, GREETING_MAC);
    if (hello) memcpy(transcript + GREETING_MAC, hello, GREETING_MAC);
    crypto_generichash(into, size, transcript, hello ? sizeof transcript : GREETING_MAC, key,
                       LINK_KEY_SIZE);
}

void greeting_sign(unsigned char *greeting, const unsigned char *hello, const unsigned char *key) {
    digest(greeting + GREETING_MAC, MAC_SIZE, greeting, hello, key);
}

bool greeting_verify(const unsigned char *greeting, const unsigned char *hello,
                     const unsigned char *key) {
    unsigned char mac[MAC_SIZE];
    digest(mac, sizeof mac, greeting, hello, key);
    return crypto_verify_16(mac, greeting + GREETING_MAC) == 0;
}

void seal_init(struct seal *seal, const unsigned char *hello, const unsigned char *challenge,
               const unsigned char *key, bool is_dialer) {
    *seal = (struct seal){.is_dialer = is_dialer};
    digest((unsigned char *)seal->keys, sizeof seal->keys, challenge, hello, key);
}

void seal_frame(struct seal *seal, unsigned char *head, unsigned char *body, size_t size) {
    unsigned char nonce[crypto_aead_chacha20poly1305_ietf_NPUBBYTES] = {0};
    store64(nonce, seal->sealed++);
    crypto_aead_chacha20poly1305_ietf_encrypt_detached(body, head + SEALED_TAG, NULL, body, size,
                                                       head, SEALED_TAG, NULL, nonce,
                                                       seal->keys[seal->is_dialer]);
}

bool unseal_frame(struct seal *seal, const unsigned char *head, unsigned char *body, size_t size) {
    unsigned char nonce[crypto_aead_chacha20poly1305_ietf_NPUBBYTES] = {0};
    store64(nonce, seal->opened++);
    return crypto_aead_chacha20poly1305_ietf_decrypt_detached(
               body, NULL, body, size, head + SEALED_TAG, head, SEALED_TAG, nonce,
               seal->keys[!seal->is_dialer]) == 0;
}

void seal_free(struct seal *seal) {
    if (seal) sodium_memzero(seal, sizeof *seal);
    pool_free(seal);
}
