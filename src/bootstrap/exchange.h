/* Shares rank 0's address and a fresh secret through a launcher's store, which is trusted not to
 * change them but may be read by others. */
#ifndef BOOTSTRAP_EXCHANGE_H
#define BOOTSTRAP_EXCHANGE_H

#include <convene/platform.h>

#include "base/crypto.h"
#include "bootstrap/launcher_store.h"

enum { EXCHANGE_RANDOM_SIZE = 2 * KEY_SIZE };

struct exchange {
    enum { EXCHANGE_KEYS, EXCHANGE_SECRETS, EXCHANGE_DONE, EXCHANGE_FAILED } state;
    const struct launcher_store *store;
    void *self;
    int rank, size;
    struct keypair *keypair; /* exists until the exchange is done or has failed */
    convene_error failure;
    char root[CONVENE_ADDRESS_MAX]; /* these two are the result */
    unsigned char secret[KEY_SIZE];
};

/* Opens the store and enters the first barrier. exchange_advance reports a failure. */
void exchange_begin(struct exchange *exchange, const struct launcher_store *store, void *self,
                    int rank, int size, const char *own_address,
                    const unsigned char random[EXCHANGE_RANDOM_SIZE]);
/* Returns CONVENE_EPENDING while it waits in a barrier. Once it has ended, it repeats its
 * result. */
int exchange_advance(struct exchange *exchange, convene_error *error);

#endif
