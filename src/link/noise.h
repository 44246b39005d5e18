/* The handshake Noise_NNpsk0_25519_AESGCM_SHA256, of revision 34 of the Noise Protocol Framework:
 *
 *   -> psk, e
 *   <- e, ee
 *
 * The initiator writes and then reads; the responder reads and then writes. Anyone can replay the
 * first message, so it proves only that its maker once had the key. */
#ifndef LINK_NOISE_H
#define LINK_NOISE_H

#include "base/crypto.h"

/* A message is an ephemeral public key, the encrypted payload, and a tag. */
enum { NOISE_OVERHEAD = KEY_SIZE + TAG_SIZE, NOISE_PROLOGUE_MAX = 80, NOISE_PAYLOAD_MAX = 48 };

struct noise {
    unsigned char chain[KEY_SIZE], hash[KEY_SIZE], key[KEY_SIZE]; /* ck, h and k */
    struct keypair *own;                                          /* is set once it has written */
    unsigned char remote[KEY_SIZE];
    bool has_read;
};

/* Call noise_end after any of these, whether it succeeded or not. */
bool noise_begin(struct noise *noise, const unsigned char psk[KEY_SIZE], const void *prologue,
                 size_t size);
/* `secret` is fresh random bytes. The message is NOISE_OVERHEAD longer than the payload. */
bool noise_write(struct noise *noise, const unsigned char secret[KEY_SIZE], const void *payload,
                 size_t size, unsigned char *message);
/* `size` is the payload's. Fails unless the peer has the same key and prologue. */
bool noise_read(struct noise *noise, const unsigned char *message, void *payload, size_t size);
/* Call this after both messages. It gives the key for what the initiator sends, and then the
 * responder's. */
bool noise_split(const struct noise *noise, unsigned char keys[2][KEY_SIZE]);
/* Wipes the state. */
void noise_end(struct noise *noise);

#endif
