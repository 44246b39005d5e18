/* Blocks as they travel and rest: a record is a 64-bit size, the bytes, and zeros up to a multiple
 * of 8. A message is the records of consecutive offsets, so any part of one can be forwarded as is.
 *
 * A size with its top bit set announces a large block. The first pass carries just that word. The
 * second carries the whole records of the announced blocks, and nothing for the others. */
#ifndef COLL_BLOCKS_H
#define COLL_BLOCKS_H

#include "base/pool.h"

#define NEVER_ANNOUNCE UINT64_MAX

struct announced {
    int count;
    uint64_t total, largest;
};

/* An index into slices that someone else holds. */
struct blocks {
    const unsigned char **records; /* by offset; set for those that have been indexed */
    uint64_t small;                /* larger blocks are announced */
    bool second;                   /* which pass */
    struct announced announced;
};

/* Copies `count` blocks into records, beginning with `first` and going around the end. */
int blocks_pack(struct pool *pool, const void *const *data, const size_t *sizes, int first,
                int count, convene_slice *records);
/* What this pass carries of this member's packed records. Only a lone one can be announced. */
convene_slice blocks_to_carry(const struct blocks *blocks, convene_slice own);
/* CONVENE_EPROTOCOL unless `records` is exactly those of `count` offsets from `first`. */
int blocks_index(struct blocks *blocks, const convene_slice *records, int first, int count);
/* Where `offset` begins, in bytes, within indexed records that stop before the offset `end`. */
size_t blocks_locate(const struct blocks *blocks, const convene_slice *records, int offset,
                     int end);
const void *blocks_get(const struct blocks *blocks, int offset, size_t *size);

#endif
