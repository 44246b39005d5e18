/* Seals frames with AES-256-GCM, under a key for each direction. A frame's nonce is its number, so
 * one that is replayed, reordered or follows a dropped one does not open. Where both ends run
 * AES-128-OCB faster, large frames use that, under a key that is derived from the direction's. */
#ifndef LINK_SEAL_H
#define LINK_SEAL_H

#include "base/crypto.h"
#include "base/pool.h"

/* Both ends replace a key after this many bytes, far within what GCM allows for one. */
#define SEAL_KEY_BYTES_MAX (UINT64_C(1) << 34)

struct seal {
    struct direction {
        struct aead *gcm, *ocb; /* the second is made once a frame needs it */
        uint64_t frames, bytes; /* count all frames, and the bytes under the present key */
    } out, in;
    bool uses_ocb; /* applies to sending; either kind of frame is opened */
};

/* Returns NULL if memory runs out. */
struct seal *seal_new(struct pool *pool, const unsigned char out[KEY_SIZE],
                      const unsigned char in[KEY_SIZE]);
/* The seal may be NULL. */
void seal_free(struct seal *seal);

/* Makes a SEALED frame of `inner`. `body` has room for the inner head and body. */
bool seal_frame(struct seal *seal, const convene_frame *inner, unsigned char *head,
                unsigned char *body);
/* Decrypts the body in place. Returns the size of the inner head, with which the body begins, or 0
 * if the frame is not authentic. The seal is of no more use then. */
size_t seal_open(struct seal *seal, const unsigned char *head, size_t head_size,
                 const convene_slice *body);

#endif
