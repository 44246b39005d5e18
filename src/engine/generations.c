/* A group that is freed and made again must not see its predecessor's messages, so each identity's
 * makings are counted, and the count is never forgotten. Consecutive tags with the same count share
 * a run, so a daemon that numbers its groups needs little memory. The runs are kept in blocks of
 * tags, so that scattered tags cost constant time each. */
#include "engine/group.h"

enum { BLOCK_BITS = 12 };

struct generation_run {
    uint32_t first, last; /* tags */
    uint32_t made;
};

struct generation_block {
    uint64_t key[2]; /* the base, and the high bits of the tags */
    UT_hash_handle hh;
    struct generation_run *runs;
    size_t count;
};

static struct generation_block *find_block(const convene_context *context, uint64_t base,
                                           uint32_t tag) {
    const uint64_t key[2] = {base, tag >> BLOCK_BITS};
    struct generation_block *block;
    HASH_FIND(hh, context->groups.generations, key, sizeof key, block);
    return block;
}

/* The index of the first run that is not wholly below that tag. */
static size_t first_reaching(const struct generation_block *block, uint32_t tag) {
    size_t low = 0;
    for (size_t high = block->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (block->runs[middle].last < tag)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool holds(const struct generation_block *block, size_t index, uint32_t tag) {
    return index < block->count && block->runs[index].first <= tag;
}

uint32_t generation_next(const convene_context *context, uint64_t base, uint32_t tag) {
    const struct generation_block *block = find_block(context, base, tag);
    size_t index = block ? first_reaching(block, tag) : 0;
    return block && holds(block, index, tag) ? block->runs[index].made : 0;
}

static void insert(struct generation_block *block, size_t index, struct generation_run run) {
    struct generation_run *at = block->runs + index;
    memmove(at + 1, at, (block->count++ - index) * sizeof *at);
    *at = run;
}

static void join_with_next(struct generation_block *block, size_t index) {
    struct generation_run *at = block->runs + index;
    if (index + 1 >= block->count || at[0].made != at[1].made || at[0].last + 1 != at[1].first)
        return;
    at[0].last = at[1].last;
    memmove(at + 1, at + 2, (--block->count - index - 1) * sizeof *at);
}

static struct generation_block *block_for(convene_context *context, uint64_t base, uint32_t tag) {
    struct pool *pool = context_pool(context);
    struct generation_block *block = find_block(context, base, tag);
    if (block || !(block = pool_alloc(pool, sizeof *block))) return block;
    *block = (struct generation_block){.key = {base, tag >> BLOCK_BITS}};
    HASH_ADD(hh, context->groups.generations, key, sizeof block->key, block);
    if (!TABLE_ADD_FAILED(block)) return block;
    pool_free(block);
    return NULL;
}

int generation_advance(convene_context *context, uint64_t base, uint32_t tag) {
    struct generation_block *block = block_for(context, base, tag);
    struct generation_run *runs =
        block ? pool_grow(context_pool(context), block->runs, (block->count + 2) * sizeof *runs)
              : NULL;
    if (!runs) return CONVENE_ENOMEM;
    block->runs = runs;
    size_t index = first_reaching(block, tag);
    if (holds(block, index, tag)) {
        struct generation_run old = runs[index];
        runs[index] = (struct generation_run){tag, tag, old.made + 1};
        if (tag < old.last)
            insert(block, index + 1, (struct generation_run){tag + 1, old.last, old.made});
        if (tag > old.first)
            insert(block, index++, (struct generation_run){old.first, tag - 1, old.made});
    } else {
        insert(block, index, (struct generation_run){tag, tag, 1});
    }
    join_with_next(block, index);
    if (index > 0) join_with_next(block, index - 1);
    return CONVENE_OK;
}

void generations_free(convene_context *context) {
    struct generation_block *block = context->groups.generations;
    HASH_CLEAR(hh, context->groups.generations);
    for (struct generation_block *next; block; block = next) {
        next = block->hh.next;
        pool_free(block->runs);
        pool_free(block);
    }
}
