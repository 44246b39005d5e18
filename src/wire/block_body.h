/* The tag and the body of a collective's message.
 *
 * The tag names the receive that the message is for: the pass, the stage of the receiver's
 * schedule, and the index among that stage's receives.
 *
 * Blocks whose sizes the receiver does not know travel as records. A record is a 64-bit size, the
 * bytes, and zeros up to a multiple of 8. A size with its top bit set announces a large block: the
 * record ends with that word, and a later pass carries the block. In an all-to-all each record
 * follows a route, which says whose block it is and whom it is for. All else travels bare. */
#ifndef WIRE_BLOCK_BODY_H
#define WIRE_BLOCK_BODY_H

#include "base/codec.h"
#include "base/util.h"

/* These index the words of a block's tag. */
enum { BLOCK_TAG_PASS, BLOCK_TAG_STAGE, BLOCK_TAG_INDEX, BLOCK_TAG_MODE };
/* The mode says whether the sender's schedule uses the layout of hosts. BLOCK_INSISTS marks a
 * message without a body, by which a member that runs without the layout asks the receiver to do so
 * too. */
enum block_mode { BLOCK_PLAIN, BLOCK_BY_LAYOUT, BLOCK_INSISTS };
enum { BLOCK_PASSES_MAX = 256 };

enum { RECORD_HEAD = 8 };
#define RECORD_ANNOUNCED (UINT64_C(1) << 63)

static inline uint64_t record_block_size(const unsigned char *record) {
    return load64(record) & ~RECORD_ANNOUNCED;
}

static inline bool record_is_announced(const unsigned char *record) {
    return load64(record) & RECORD_ANNOUNCED;
}

static inline size_t record_length(size_t block_size) { return RECORD_HEAD + align8(block_size); }

static inline void record_announce(unsigned char *record, uint64_t block_size) {
    store64(record, block_size | RECORD_ANNOUNCED);
}

/* Returns the end of the record. */
static inline unsigned char *record_write(struct pool *pool, unsigned char *record,
                                          const void *block, size_t size) {
    store64(record + align8(size), 0); /* this zeroes the padding in the last word */
    store64(record, size);
    pool_copy(pool, record + RECORD_HEAD, block, size);
    return record + record_length(size);
}

/* Returns the length of the first record in `left` bytes, or 0 if they hold none. `left` is a
 * multiple of 8. With `is_whole`, an announced record includes its bytes. */
static inline size_t record_measure(const unsigned char *record, size_t left, bool is_whole) {
    if (left < RECORD_HEAD) return 0;
    uint64_t size = record_is_announced(record) && !is_whole ? 0 : record_block_size(record);
    return size <= left - RECORD_HEAD ? record_length((size_t)size) : 0;
}

/* A route is two 32-bit ranks. */
enum { BLOCK_ROUTE_FROM = 0, BLOCK_ROUTE_TO = 4, BLOCK_ROUTE_SIZE = 8 };

/* A member's block in a split has a 64-bit color and a 32-bit key. */
enum { SPLIT_COLOR = 0, SPLIT_KEY = 8, SPLIT_SIZE = 12 };
#define SPLIT_NO_COLOR UINT64_MAX

#endif
