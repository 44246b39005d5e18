#include "base/crypto.h"

#include <endian.h>
#include <limits.h>
#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <string.h>

/* libcrypto gets no exit handler, so it still works if the host closes a context in its own. */
static bool start(void) { return OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL) == 1; }

/* The host would take an error that stayed queued for that of its next TLS call. */
static bool checked(bool succeeded) {
    if (!succeeded) ERR_clear_error();
    return succeeded;
}

bool sha256(unsigned char digest[KEY_SIZE], const void *data, size_t size) {
    return checked(start() && EVP_Q_digest(NULL, "SHA256", NULL, data, size, digest, NULL));
}

bool hmac_sha256(unsigned char digest[KEY_SIZE], const unsigned char key[KEY_SIZE],
                 const void *data, size_t size) {
    return checked(start() && EVP_Q_mac(NULL, "HMAC", NULL, "SHA256", NULL, key, KEY_SIZE, data,
                                        size, digest, KEY_SIZE, NULL));
}

bool digests_equal(const unsigned char a[KEY_SIZE], const unsigned char b[KEY_SIZE]) {
    return CRYPTO_memcmp(a, b, KEY_SIZE) == 0;
}

struct keypair *keypair_new(const unsigned char secret[KEY_SIZE],
                            unsigned char public_key[KEY_SIZE]) {
    size_t size = KEY_SIZE;
    EVP_PKEY *pair =
        start() ? EVP_PKEY_new_raw_private_key_ex(NULL, "X25519", NULL, secret, KEY_SIZE) : NULL;
    if (checked(pair && EVP_PKEY_get_raw_public_key(pair, public_key, &size) == 1))
        return (struct keypair *)pair;
    EVP_PKEY_free(pair);
    return NULL;
}

bool keypair_agree(struct keypair *own, const unsigned char public_key[KEY_SIZE],
                   unsigned char shared[KEY_SIZE]) {
    size_t size = KEY_SIZE;
    EVP_PKEY *peer = EVP_PKEY_new_raw_public_key_ex(NULL, "X25519", NULL, public_key, KEY_SIZE);
    EVP_PKEY_CTX *exchange = EVP_PKEY_CTX_new_from_pkey(NULL, (EVP_PKEY *)own, NULL);
    bool agreed = peer && exchange && EVP_PKEY_derive_init(exchange) == 1 &&
                  EVP_PKEY_derive_set_peer_ex(exchange, peer, 0) == 1 &&
                  EVP_PKEY_derive(exchange, shared, &size) == 1;
    EVP_PKEY_CTX_free(exchange);
    EVP_PKEY_free(peer);
    return checked(agreed);
}

void keypair_free(struct keypair *keypair) { EVP_PKEY_free((EVP_PKEY *)keypair); }

struct aead {
    EVP_CIPHER_CTX *cipher;
    unsigned char *rest; /* is where the output continues, since OCB holds a partial block back */
};

static EVP_CIPHER *fetch_ocb(void) {
    return start() ? EVP_CIPHER_fetch(NULL, "AES-128-OCB", NULL) : NULL;
}

/* On other processors libcrypto has no fast OCB, or a GCM that is faster still. */
bool aead_ocb_is_faster(void) {
#ifdef __x86_64__
    bool has_wide_gcm = OPENSSL_version_major() * 100 + OPENSSL_version_minor() >= 301 &&
                        __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("vpclmulqdq");
    if (has_wide_gcm || !__builtin_cpu_supports("aes")) return false;
    EVP_CIPHER *ocb = fetch_ocb();
    bool is_allowed = ocb;
    EVP_CIPHER_free(ocb);
    return checked(is_allowed);
#else
    return false;
#endif
}

static struct aead *aead_of(const EVP_CIPHER *kind, const unsigned char *key, bool encrypts) {
    struct aead *aead = kind ? OPENSSL_zalloc(sizeof *aead) : NULL;
    if (checked(aead && (aead->cipher = EVP_CIPHER_CTX_new()) &&
                EVP_CipherInit_ex2(aead->cipher, kind, key, NULL, encrypts, NULL)))
        return aead;
    aead_free(aead);
    return NULL;
}

struct aead *aead_new(const unsigned char key[KEY_SIZE], bool encrypts) {
    return aead_of(start() ? EVP_aes_256_gcm() : NULL, key, encrypts);
}

struct aead *aead_new_ocb(const unsigned char key[OCB_KEY_SIZE], bool encrypts) {
    EVP_CIPHER *ocb = fetch_ocb();
    struct aead *aead = aead_of(ocb, key, encrypts);
    EVP_CIPHER_free(ocb);
    return aead;
}

bool aead_set_key(struct aead *aead, const unsigned char key[KEY_SIZE]) {
    return checked(EVP_CipherInit_ex2(aead->cipher, NULL, key, NULL, -1, NULL));
}

bool aead_begin(struct aead *aead, uint64_t number) {
    unsigned char nonce[12] = {0};
    number = htobe64(number);
    memcpy(nonce + 4, &number, sizeof number);
    aead->rest = NULL;
    return checked(EVP_CipherInit_ex2(aead->cipher, NULL, NULL, nonce, -1, NULL));
}

bool aead_add(struct aead *aead, void *into, const void *from, size_t size) {
    int written;
    if (size == 0) return true;
    if (!checked(size <= INT_MAX &&
                 EVP_CipherUpdate(aead->cipher, into, &written, from, (int)size)))
        return false;
    if (into) aead->rest = (unsigned char *)into + written;
    return true;
}

static bool finish(struct aead *aead) {
    unsigned char nothing[1];
    int written;
    return EVP_CipherFinal_ex(aead->cipher, aead->rest ? aead->rest : nothing, &written) == 1;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): it is written through the parameter list */
bool aead_end_encrypt(struct aead *aead, unsigned char tag[TAG_SIZE]) {
    OSSL_PARAM wanted[] = {OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_AEAD_TAG, tag, TAG_SIZE),
                           OSSL_PARAM_END};
    return checked(finish(aead) && EVP_CIPHER_CTX_get_params(aead->cipher, wanted));
}

bool aead_end_decrypt(struct aead *aead, const unsigned char tag[TAG_SIZE]) {
    OSSL_PARAM given[] = {
        OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_AEAD_TAG, (void *)tag, TAG_SIZE), OSSL_PARAM_END};
    return checked(EVP_CIPHER_CTX_set_params(aead->cipher, given) && finish(aead));
}

void aead_free(struct aead *aead) {
    if (aead) EVP_CIPHER_CTX_free(aead->cipher);
    OPENSSL_free(aead);
}
