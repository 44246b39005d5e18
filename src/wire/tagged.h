/* This is the head of a tagged message, and of the control messages about one. It begins like a
 * block's head, since the two share their credit. It is read and written in place. */
#ifndef WIRE_TAGGED_H
#define WIRE_TAGGED_H

#include "wire/block.h"

enum { TAGGED_TAG = 24, TAGGED_SERIAL = 28, TAGGED_SIZE = 32, TAGGED_HEAD_SIZE = 40 };

struct tagged {
    uint32_t tag;
    uint32_t serial; /* pairs an offer with its answers; 0 withdraws the offer */
    uint64_t size;   /* is the size of the offered message */
};

static inline void store_tagged(unsigned char *head, uint8_t type, const struct group_id *group,
                                const struct tagged *tagged) {
    store64(head, type);
    store_group_id(head + HEAD_GROUP, group);
    store32(head + TAGGED_TAG, tagged->tag);
    store32(head + TAGGED_SERIAL, tagged->serial);
    store64(head + TAGGED_SIZE, tagged->size);
}

static inline struct tagged load_tagged(const unsigned char *head) {
    return (struct tagged){load32(head + TAGGED_TAG), load32(head + TAGGED_SERIAL),
                           load64(head + TAGGED_SIZE)};
}

#endif
