/* A whole group of collective state machines, with a seeded network between them. While it runs it
 * checks every claim that a machine makes; at the end, the results and that nothing leaked. */
#ifndef SUPPORT_MACHINES_H
#define SUPPORT_MACHINES_H

#include "coll/coll.h"
#include "support/test.h"

#define LAST_KIND ((uint8_t)COLL_ALLTOALL)
#define LAST_ALGORITHM ((uint8_t)COLL_DOUBLING)

enum placement { NO_LAYOUT, ONE_HOST, OWN_HOSTS, BLOCKS, ROUND_ROBIN, UNEVEN, RANDOM, PLACEMENTS };

/* Fills in a host for each rank. */
void place_ranks(enum placement placement, uint64_t *hosts, int members, uint64_t *seed);
/* Makes a layout through the codec. Free it with pool_free. */
struct layout *layout_of(struct pool *pool, const uint64_t *hosts, int members);

/* Tells whether the call gives the size of every block. */
bool has_one_size(const struct coll_call *call);

struct letter {
    int from, to;
    struct coll_tag tag;
    convene_slice body;
    bool repeat; /* a copy has been delivered */
};

struct trial {
    /* An allreduce is a sum of uint64 or of doubles, or else by a function that does not commute.
     */
    struct coll_call call;
    int members;
    uint64_t seed;
    const size_t *sizes; /* are by rank, or by the sum of two ranks in an all-to-all */
    size_t size;         /* applies to all if there are no `sizes` */
    const uint64_t *hosts;
    bool repeats;
    int unaware;   /* one member in so many begins without the layout, unless this is 0 */
    bool into;     /* an allreduce uses the caller's buffers too */
    bool detaches; /* some members take their buffers back, at any time */
    bool quick;    /* skips the checks that cost O(members) for each event */
    long fail_at;  /* which of the machines' allocations fails */
    /* Called once, before the delivery with that number. Results then go unchecked. */
    void (*spoil)(struct letter *letter, uint64_t *seed);
    long spoil_at;
};

struct outcome {
    int status; /* the first error, which ends the run */
    long messages, expected, crossings;
    uint64_t bytes, crossed_bytes, copied;
    size_t most_slices;
    uint64_t placed; /* bytes that landed where they belong */
    uint64_t digest; /* of an allreduce's result */
    size_t memory;   /* that the machines hold at the end, without messages */
    long allocations;
};

struct outcome run_trial(const struct trial *trial);

#endif
