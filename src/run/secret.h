/* Keeps a job's keys from whoever reads the stream to a daemon, which srun does not encrypt.
 * Both ends make an X25519 key pair for the job, and AES-256-GCM seals one message between them. */
#ifndef RUN_SECRET_H
#define RUN_SECRET_H

#include <stdbool.h>

#include "run/queue.h"

enum { PUBLIC_KEY_SIZE = 32 };

struct key_pair;

struct key_pair *key_pair_new(unsigned char public_key[PUBLIC_KEY_SIZE]);
void key_pair_free(struct key_pair *pair);

/* Both append to `into`, and fail on a bad public key or an altered message. Two key pairs must
 * seal only one message, since the nonce is fixed. */
bool secret_seal(struct key_pair *own, const void *peer, const void *bytes, size_t size,
                 struct queue *into);
bool secret_open(struct key_pair *own, const void *peer, const void *bytes, size_t size,
                 struct queue *into);

/* `size` random bytes, at most 32, in hexadecimal. The caller frees it. */
char *random_hex(size_t size);

#endif
