/* In a job with a key, the bodies of HELLO and CHALLENGE are Noise messages. With them the two ends
 * prove that they share a key, and agree on a seal.
 *
 * A HELLO has a first message for each of the dialer's keys, with its head as the prologue. The
 * CHALLENGE answers one that the acceptor can read, and repeats its own fields as the payload. */
#ifndef LINK_PROOF_H
#define LINK_PROOF_H

#include "base/loop.h"
#include "link/keyring.h"
#include "link/seal.h"

/* This is the dialer's state, from its HELLO to the CHALLENGE. */
struct proof;

struct answered {
    struct seal *seal;
    uint32_t nonce; /* comes from the message that was read, and so is the same for each replay */
};

/* Each gives CONVENE_OK, CONVENE_ENOMEM, or CONVENE_EREFUSED if no key is common. Whatever the
 * result, the caller drops the body that was made. */
int proof_begin(struct loop *loop, const struct keyring *keys, const unsigned char *hello,
                convene_slice *hello_body, struct proof **proof);
int proof_answer(struct loop *loop, const struct keyring *keys, const unsigned char *hello,
                 const convene_slice *hello_body, const unsigned char *challenge,
                 convene_slice *challenge_body, struct answered *answered);
int proof_finish(struct loop *loop, struct proof *proof, const unsigned char *challenge,
                 const convene_slice *challenge_body, struct seal **seal);
/* The proof may be NULL. */
void proof_free(struct proof *proof);

#endif
