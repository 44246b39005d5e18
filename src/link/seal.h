/* The cryptography of a channel, all of it libsodium's. */
#ifndef LINK_SEAL_H
#define LINK_SEAL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "wire/frame.h"

/* One key each way. A frame's nonce is its number, so a replayed or dropped frame fails. */
struct seal {
    unsigned char keys[2][32];
    uint64_t sealed, opened;
    bool is_dialer;
};

/* Sets, or checks, the MAC of a greeting. `hello` is NULL unless it is the answer to one. */
void greeting_sign(unsigned char *greeting, const unsigned char *hello, const unsigned char *key);
bool greeting_verify(const unsigned char *greeting, const unsigned char *hello,
                     const unsigned char *key);

void seal_init(struct seal *seal, const unsigned char *hello, const unsigned char *challenge,
               const unsigned char *key, bool is_dialer);
/* Both work in place, with the tag in the head of the SEALED frame. */
void seal_frame(struct seal *seal, unsigned char *head, unsigned char *body, size_t size);
bool unseal_frame(struct seal *seal, const unsigned char *head, unsigned char *body, size_t size);
/* Wipes and frees it. Takes NULL. */
void seal_free(struct seal *seal);

#endif
