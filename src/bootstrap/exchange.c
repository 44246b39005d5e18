/* Every task puts an X25519 public key, and rank 0 its address too. After a barrier, rank 0 puts
 * the secret once for each task, sealed under the key that only those two can agree on. After a
 * second barrier each task opens its copy. Invariant: the store never holds a secret in clear. */
#include "bootstrap/exchange.h"

#include <stdio.h>
#include <string.h>

#include "base/util.h"

#define ROOT "convene-root"

enum { SEALED_SIZE = KEY_SIZE + TAG_SIZE, NAME_SIZE = 32 };

static const char *name_of(char name[NAME_SIZE], const char *what, int rank) {
    snprintf(name, NAME_SIZE, "convene-%s-%d", what, rank);
    return name;
}

static int crypto_failed(convene_error *error) {
    return error_set(error, CONVENE_ESYSTEM, "libcrypto failed in the launcher's key exchange");
}

static int put_public_key(struct exchange *exchange, const unsigned char *private_key,
                          convene_error *error) {
    const struct launcher_store *store = exchange->store;
    unsigned char public_key[KEY_SIZE];
    char name[NAME_SIZE];
    exchange->keypair = keypair_new(private_key, public_key);
    if (!exchange->keypair) return crypto_failed(error);
    int status = store->open(exchange->self, error);
    if (status == CONVENE_OK && exchange->rank == 0)
        status = store->put(exchange->self, ROOT, exchange->root, sizeof exchange->root, error);
    if (status != CONVENE_OK) return status;
    return store->put(exchange->self, name_of(name, "public", exchange->rank), public_key, KEY_SIZE,
                      error);
}

/* Makes and begins a cipher for one message between this task and `peer`. */
static int cipher_with(struct exchange *exchange, int peer, struct aead **aead,
                       convene_error *error) {
    static const char label[] = "convene launcher exchange";
    unsigned char public_key[KEY_SIZE], shared[KEY_SIZE], key[KEY_SIZE];
    char name[NAME_SIZE];
    *aead = NULL;
    int status = exchange->store->get(exchange->self, peer, name_of(name, "public", peer),
                                      public_key, KEY_SIZE, error);
    if (status != CONVENE_OK) return status;
    if (keypair_agree(exchange->keypair, public_key, shared) &&
        hmac_sha256(key, shared, label, sizeof label))
        *aead = aead_new(key, exchange->rank == 0);
    explicit_bzero(shared, sizeof shared);
    explicit_bzero(key, sizeof key);
    if (*aead && aead_begin(*aead, (uint64_t)MAX(peer, exchange->rank))) return CONVENE_OK;
    return crypto_failed(error);
}

static int put_secret_for(struct exchange *exchange, int rank, convene_error *error) {
    unsigned char sealed[SEALED_SIZE];
    char name[NAME_SIZE];
    struct aead *aead;
    int status = cipher_with(exchange, rank, &aead, error);
    if (status == CONVENE_OK && !(aead_add(aead, sealed, exchange->secret, KEY_SIZE) &&
                                  aead_end_encrypt(aead, sealed + KEY_SIZE)))
        status = crypto_failed(error);
    aead_free(aead);
    if (status != CONVENE_OK) return status;
    return exchange->store->put(exchange->self, name_of(name, "sealed", rank), sealed,
                                sizeof sealed, error);
}

static int get_secret(struct exchange *exchange, convene_error *error) {
    const struct launcher_store *store = exchange->store;
    unsigned char sealed[SEALED_SIZE];
    char name[NAME_SIZE];
    struct aead *aead = NULL;
    int status = store->get(exchange->self, 0, ROOT, exchange->root, sizeof exchange->root, error);
    exchange->root[sizeof exchange->root - 1] = '\0';
    if (status == CONVENE_OK)
        status = store->get(exchange->self, 0, name_of(name, "sealed", exchange->rank), sealed,
                            sizeof sealed, error);
    if (status == CONVENE_OK) status = cipher_with(exchange, 0, &aead, error);
    if (status == CONVENE_OK && !(aead_add(aead, exchange->secret, sealed, KEY_SIZE) &&
                                  aead_end_decrypt(aead, sealed + KEY_SIZE)))
        status = error_set(error, CONVENE_EPROTOCOL,
                           "the job's key was changed in the launcher's store");
    aead_free(aead);
    return status;
}

static void end(struct exchange *exchange, int status) {
    exchange->state = status == CONVENE_OK ? EXCHANGE_DONE : EXCHANGE_FAILED;
    keypair_free(exchange->keypair);
    exchange->keypair = NULL;
}

void exchange_begin(struct exchange *exchange, const struct launcher_store *store, void *self,
                    int rank, int size, const char *own_address,
                    const unsigned char random[EXCHANGE_RANDOM_SIZE]) {
    *exchange = (struct exchange){EXCHANGE_KEYS, store, self, rank, .size = size};
    if (rank == 0) {
        snprintf(exchange->root, sizeof exchange->root, "%s", own_address);
        memcpy(exchange->secret, random + KEY_SIZE, KEY_SIZE);
    }
    int status = put_public_key(exchange, random, &exchange->failure);
    if (status == CONVENE_OK) status = store->enter_barrier(self, &exchange->failure);
    if (status != CONVENE_OK) end(exchange, status);
}

static int leave_barrier(struct exchange *exchange, convene_error *error) {
    int status = exchange->store->test_barrier(exchange->self, error);
    if (status != CONVENE_OK) return status;
    if (exchange->state == EXCHANGE_SECRETS)
        return exchange->rank == 0 ? CONVENE_OK : get_secret(exchange, error);
    for (int rank = 1; exchange->rank == 0 && rank < exchange->size && status == CONVENE_OK; rank++)
        status = put_secret_for(exchange, rank, error);
    if (status == CONVENE_OK) status = exchange->store->enter_barrier(exchange->self, error);
    exchange->state = EXCHANGE_SECRETS;
    return status == CONVENE_OK ? CONVENE_EPENDING : status;
}

int exchange_advance(struct exchange *exchange, convene_error *error) {
    if (exchange->state < EXCHANGE_DONE) {
        int status = leave_barrier(exchange, &exchange->failure);
        if (status == CONVENE_EPENDING) return status;
        end(exchange, status);
    }
    if (exchange->state == EXCHANGE_DONE) return CONVENE_OK;
    return error_set(error, exchange->failure.status, "%s", exchange->failure.text);
}
