/* A split is an allgather of every member's color and key, from which each makes its own group. */
#include <stdlib.h>

#include "engine/collective.h"
#include "wire/block_body.h"

struct entry {
    int32_t key;
    int rank;
};

static int by_key(const void *one, const void *other) {
    const struct entry *a = one, *b = other;
    return a->key != b->key ? (a->key > b->key) - (a->key < b->key) : a->rank - b->rank;
}

static const unsigned char *choice_of(const struct collective *collective, int rank) {
    size_t size;
    const unsigned char *choice = collective->class->result(collective->machine, rank, &size);
    return size >= SPLIT_SIZE ? choice : NULL;
}

/* Returns how many members have this member's color, or CONVENE_EPROTOCOL. */
static int list_members(const struct collective *collective, struct entry *entries) {
    const convene_group *parent = collective->op.group;
    uint64_t color = load64(choice_of(collective, parent->rank) + SPLIT_COLOR);
    int count = 0;
    for (int rank = 0; rank < parent->size && color != SPLIT_NO_COLOR; rank++) {
        const unsigned char *choice = choice_of(collective, rank);
        if (!choice) return CONVENE_EPROTOCOL;
        if (load64(choice + SPLIT_COLOR) == color)
            entries[count++] = (struct entry){(int32_t)load32(choice + SPLIT_KEY), rank};
    }
    qsort(entries, (size_t)count, sizeof *entries, by_key);
    return count;
}

int split_finish(struct collective *collective) {
    convene_group *parent = collective->op.group;
    size_t size = (size_t)parent->size;
    struct entry *entries =
        pool_alloc(context_pool(parent->context), size * (sizeof *entries + sizeof(int)));
    if (!entries) return CONVENE_ENOMEM;
    int *ranks = (int *)(entries + size);
    int count = list_members(collective, entries), status = MIN(count, CONVENE_OK);
    for (int i = 0; i < count; i++) ranks[i] = entries[i].rank;
    if (count > 0)
        status = group_make_listed(parent, ranks, count, (uint32_t)collective->number,
                                   ~(collective->number >> 32), &collective->op.made);
    pool_free(entries);
    if (collective->op.made)
        collective->op.made->is_after_joining = collective->layout_use == LAYOUT_AWAITED;
    return status;
}
