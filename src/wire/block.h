/* The head of a collective's messages. It is read and written in place, since every block has one.
 */
#ifndef WIRE_BLOCK_H
#define WIRE_BLOCK_H

#include "wire/codec.h"
#include "wire/types.h"

/* A group has the same id on every member. The world's is all zeros. */
struct group_id {
    uint64_t base; /* a hash of the parent's identity and the members */
    uint32_t tag;
    uint32_t generation; /* how many such groups this member made before */
};
enum { GROUP_ID_SIZE = 16 };

static inline void store_group_id(unsigned char *at, const struct group_id *id) {
    store64(at, id->base);
    store32(at + 8, id->tag);
    store32(at + 12, id->generation);
}

static inline struct group_id load_group_id(const unsigned char *at) {
    return (struct group_id){load64(at), load32(at + 8), load32(at + 12)};
}

static inline bool group_id_equal(const struct group_id *one, const struct group_id *other) {
    return memcmp(one, other, sizeof *one) == 0;
}

/* These are the offsets in a call's signature, which members compare to find a mismatch. */
enum {
    CALL_KIND = 0,
    CALL_ALGORITHM = 1,
    CALL_TYPE = 2,
    CALL_REDUCTION = 3,
    CALL_FANOUT = 4,
    CALL_ROOT = 8,
    CALL_BYTES = 16,
    CALL_SIZE = 24
};

/* These kinds of call belong to the services. Each needs every member. */
enum { KIND_FENCE = 16, KIND_COLLECTING_FENCE, KIND_NEIGHBOURS };

/* A CHECK has this in place of HEAD_IS_EXPECTED if it answers a CHECK that showed a different
 * call. */
enum { HEAD_IS_ECHO = 2 };

/* These are the offsets in the head of BLOCK, CHECK, CREDIT, OFFER and GO. */
enum {
    HEAD_IS_EXPECTED = 1, /* the receiver is known to have started the operation */
    HEAD_HOSTS = 2,       /* a digest of the layout if members might differ in it; else 0 */
    HEAD_CREDIT = 4,      /* the credit that goes back to the receiver */
    HEAD_GROUP = 8,
    HEAD_NUMBER = 24,
    HEAD_CALL = 32,
    HEAD_TAG = 56,
    HEAD_SIZE = 72
};

#endif
