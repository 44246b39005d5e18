/* A group that is freed and made again must not see its predecessor's messages, so this counts how
 * often each identity was made. Consecutive tags with the same count share a run, so a daemon that
 * numbers its groups needs little memory. The runs are kept in blocks of tags, so that scattered
 * tags cost constant time each.
 *
 * A daemon makes groups without end, so with `rejoin` a block is forgotten once it has been out of
 * use for GROUP_MEMORY. Only time decides that, so the members of a group forget it together. */
#include "engine/group.h"

enum { BLOCK_BITS = 12 };

struct generation_run {
    uint32_t first, last; /* are the first and the last tag */
    uint32_t made;
};

struct generation_block {
    uint64_t key[2]; /* the base, and the high bits of the tags */
    UT_hash_handle hh;
    struct generation_run *runs;
    size_t count;
    uint64_t used_at;
    struct generation_block *prev, *next; /* these list the blocks in the order of their last use */
};

static unsigned hash_of(const uint64_t key[2]) { return (unsigned)hash_mix(key[0], key[1]); }

static struct generation_block *find_block(const convene_context *context, uint64_t base,
                                           uint32_t tag) {
    const uint64_t key[2] = {base, tag >> BLOCK_BITS};
    struct generation_block *block;
    HASH_FIND_BYHASHVALUE(hh, context->groups.generations, key, sizeof key, hash_of(key), block);
    return block;
}

/* Returns the index of the first run that is not wholly below that tag. */
static size_t first_reaching(const struct generation_block *block, uint32_t tag) {
    size_t at;
    BINARY_SEARCH(at, block->count, block->runs[at].last >= tag);
    return at;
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
    HASH_ADD_BYHASHVALUE(hh, context->groups.generations, key, sizeof block->key,
                         hash_of(block->key), block);
    if (TABLE_ADD_FAILED(block)) {
        pool_free(block);
        return NULL;
    }
    DL_APPEND(context->groups.least_used, block);
    return block;
}

/* An idle loop's time is old, so this reads the clock. */
static uint64_t now_of(const convene_context *context) {
    return (uint64_t)(loop_clock(&context->loop) + context->loop.stalled);
}

static void touch(convene_context *context, struct generation_block *block) {
    if (!block || !context->settings.rejoin) return;
    block->used_at = now_of(context);
    DL_DELETE(context->groups.least_used, block);
    DL_APPEND(context->groups.least_used, block);
}

void generation_touch(convene_context *context, const struct group_id *id) {
    touch(context, find_block(context, id->base, id->tag));
}

static void block_free(convene_context *context, struct generation_block *block) {
    HASH_DEL(context->groups.generations, block);
    DL_DELETE(context->groups.least_used, block);
    pool_free(block->runs);
    pool_free(block);
}

static bool is_in_use(const convene_context *context, const struct generation_block *block) {
    for (const convene_group *group = context->groups.table; group; group = group->hh.next)
        if (group->id.base == block->key[0] && group->id.tag >> BLOCK_BITS == block->key[1] &&
            group->is_made && !group->is_freed)
            return true;
    return false;
}

void generations_forget(convene_context *context) {
    for (struct generation_block *block;
         context->settings.rejoin && (block = context->groups.least_used) &&
         now_of(context) - block->used_at >= (uint64_t)GROUP_MEMORY;) {
        if (is_in_use(context, block))
            touch(context, block);
        else
            block_free(context, block);
    }
}

int generation_advance(convene_context *context, uint64_t base, uint32_t tag) {
    struct generation_block *block = block_for(context, base, tag);
    touch(context, block);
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
    while (context->groups.least_used) block_free(context, context->groups.least_used);
}
