/* The cryptographic primitives, all of them libcrypto's. A call that fails, as when memory runs
 * out or the site's policy forbids an algorithm, leaves nothing in libcrypto's error queue. */
#ifndef BASE_CRYPTO_H
#define BASE_CRYPTO_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    KEY_SIZE = 32, /* is the size of every key, public or secret, and of a digest */
    OCB_KEY_SIZE = 16,
    CIPHER_BLOCK = 16,
    TAG_SIZE = 16
};

bool sha256(unsigned char digest[KEY_SIZE], const void *data, size_t size);
bool hmac_sha256(unsigned char digest[KEY_SIZE], const unsigned char key[KEY_SIZE],
                 const void *data, size_t size);

/* Compares in constant time. */
bool digests_equal(const unsigned char a[KEY_SIZE], const unsigned char b[KEY_SIZE]);

/* Makes an X25519 pair from any random bytes. Returns NULL on failure. */
struct keypair *keypair_new(const unsigned char secret[KEY_SIZE],
                            unsigned char public_key[KEY_SIZE]);
/* Also fails for a public key that would make the result zero. */
bool keypair_agree(struct keypair *own, const unsigned char public_key[KEY_SIZE],
                   unsigned char shared[KEY_SIZE]);
/* The key pair may be NULL. */
void keypair_free(struct keypair *keypair);

/* Makes an AES-256-GCM cipher that either encrypts or decrypts. Later calls allocate nothing. For
 * each message, call aead_begin, aead_add for the associated data and each part, and an end. */
struct aead *aead_new(const unsigned char key[KEY_SIZE], bool encrypts);
/* Makes an AES-128-OCB cipher (RFC 7253). Every part but the last must be a multiple of
 * CIPHER_BLOCK, and the last one's output is complete only after the end. */
struct aead *aead_new_ocb(const unsigned char key[OCB_KEY_SIZE], bool encrypts);
/* Tells whether libcrypto offers OCB, and runs it faster than GCM on this kind of processor. */
bool aead_ocb_is_faster(void);
bool aead_set_key(struct aead *aead, const unsigned char key[KEY_SIZE]);
/* No number may be used twice under a key. */
bool aead_begin(struct aead *aead, uint64_t number);
/* `into` must equal `from` or not overlap it. With NULL the data is only authenticated. */
bool aead_add(struct aead *aead, void *into, const void *from, size_t size);
bool aead_end_encrypt(struct aead *aead, unsigned char tag[TAG_SIZE]);
/* Tells whether the message is authentic. If it is not, discard what was decrypted. */
bool aead_end_decrypt(struct aead *aead, const unsigned char tag[TAG_SIZE]);
/* The cipher may be NULL. */
void aead_free(struct aead *aead);

#endif
