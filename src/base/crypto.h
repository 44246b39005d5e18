/* The cryptographic primitives, all of them libcrypto's. A call that fails, as when memory runs
 * out or the site's policy forbids an algorithm, leaves nothing in libcrypto's error queue. */
#ifndef BASE_CRYPTO_H
#define BASE_CRYPTO_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    KEY_SIZE = 32, /* of every key, public or secret, and of a digest */
    OCB_KEY_SIZE = 16,
    CIPHER_BLOCK = 16,
    TAG_SIZE = 16
};

bool sha256(unsigned char digest[KEY_SIZE], const void *data, size_t size);
bool hmac_sha256(unsigned char digest[KEY_SIZE], const unsigned char key[KEY_SIZE],
                 const void *data, size_t size);

/* In constant time. */
bool digests_equal(const unsigned char a[KEY_SIZE], const unsigned char b[KEY_SIZE]);

/* X25519. The secret is any random bytes. Returns NULL on failure. */
struct keypair *keypair_new(const unsigned char secret[KEY_SIZE],
                            unsigned char public_key[KEY_SIZE]);
/* Also fails for a public key that would make the result zero. */
bool keypair_agree(struct keypair *own, const unsigned char public_key[KEY_SIZE],
                   unsigned char shared[KEY_SIZE]);
/* Takes NULL. */
void keypair_free(struct keypair *keypair);

/* AES-256-GCM under one key, either to encrypt or to decrypt. Only aead_new allocates. A message
 * is a begin, its associated data, its parts, and an end. */
struct aead *aead_new(const unsigned char key[KEY_SIZE], bool encrypts);
/* The same with AES-128-OCB, of RFC 7253. Every part but the last is a multiple of CIPHER_BLOCK,
 * and the last one's output is complete only after the end. */
struct aead *aead_new_ocb(const unsigned char key[OCB_KEY_SIZE], bool encrypts);
/* Whether libcrypto offers OCB, and runs it faster than GCM on a processor such as this one. */
bool aead_ocb_is_faster(void);
bool aead_set_key(struct aead *aead, const unsigned char key[KEY_SIZE]);
/* No number may be used twice under a key. */
bool aead_begin(struct aead *aead, uint64_t number);
/* `into` is `from` or apart from it. NULL makes it associated data, which is only authenticated. */
bool aead_add(struct aead *aead, void *into, const void *from, size_t size);
bool aead_end_encrypt(struct aead *aead, unsigned char tag[TAG_SIZE]);
/* Whether the message is authentic. What was decrypted means nothing unless it is. */
bool aead_end_decrypt(struct aead *aead, const unsigned char tag[TAG_SIZE]);
/* Takes NULL. */
void aead_free(struct aead *aead);

#endif
