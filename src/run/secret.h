/* Keeps a job's keys from whoever reads the stream to a daemon, which srun does not encrypt.
 * Both ends make an X25519 key pair for the job, and AES-256-GCM seals one message between them. */
#ifndef RUN_SECRET_H
#define RUN_SECRET_H

#include "base/crypto.h"
#include "run/queue.h"

struct exchange {
    struct keypair *pair; /* is NULL before the begin and after the end */
    unsigned char public_key[KEY_SIZE];
};

void exchange_begin(struct exchange *exchange);
void exchange_end(struct exchange *exchange);
/* Both append to `into`, and fail on a bad public key or an altered message. Only one message may
 * be sealed for each peer, since the nonce is fixed. */
bool exchange_seal(const struct exchange *own, const void *peer, const void *bytes, size_t size,
                   struct queue *into);
bool exchange_open(const struct exchange *own, const void *peer, const void *bytes, size_t size,
                   struct queue *into);

/* Returns `size` random bytes, at most 32, in hexadecimal. The caller frees the text. */
char *random_hex(size_t size);

#endif
