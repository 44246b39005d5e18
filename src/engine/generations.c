/* A group that is freed and made again must not see its predecessor's messages, so each identity's
 * makings are counted, and the count is never forgotten. Consecutive tags with the same count share
 * a run: a daemon that numbers its groups needs one run for each set of members. */
#include "engine/group.h"

struct generation_run {
    uint64_t base;
    uint32_t first, last; /* tags */
    uint32_t made;
};

/* The index of the first run that is not wholly below that tag. */
static size_t first_reaching(const convene_context *context, uint64_t base, uint32_t tag) {
    size_t low = 0;
    for (size_t high = context->generation_count; low < high;) {
        size_t middle = low + (high - low) / 2;
        const struct generation_run *run = &context->generations[middle];
        if (run->base < base || (run->base == base && run->last < tag))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool holds(const convene_context *context, size_t index, uint64_t base, uint32_t tag) {
    return index < context->generation_count && context->generations[index].base == base &&
           context->generations[index].first <= tag;
}

uint32_t generation_next(const convene_context *context, uint64_t base, uint32_t tag) {
    size_t index = first_reaching(context, base, tag);
    return holds(context, index, base, tag) ? context->generations[index].made : 0;
}

static void insert(convene_context *context, size_t index, struct generation_run run) {
    struct generation_run *at = context->generations + index;
    memmove(at + 1, at, (context->generation_count++ - index) * sizeof *at);
    *at = run;
}

static void join_with_next(convene_context *context, size_t index) {
    struct generation_run *at = context->generations + index;
    if (index + 1 >= context->generation_count || at[0].base != at[1].base ||
        at[0].made != at[1].made || at[0].last + 1 != at[1].first)
        return;
    at[0].last = at[1].last;
    memmove(at + 1, at + 2, (--context->generation_count - index - 1) * sizeof *at);
}

int generation_advance(convene_context *context, uint64_t base, uint32_t tag) {
    struct generation_run *runs = pool_grow(context_pool(context), context->generations,
                                            (context->generation_count + 2) * sizeof *runs);
    if (!runs) return CONVENE_ENOMEM;
    context->generations = runs;
    size_t index = first_reaching(context, base, tag);
    if (holds(context, index, base, tag)) {
        struct generation_run old = runs[index];
        runs[index] = (struct generation_run){base, tag, tag, old.made + 1};
        if (tag < old.last)
            insert(context, index + 1, (struct generation_run){base, tag + 1, old.last, old.made});
        if (tag > old.first)
            insert(context, index++, (struct generation_run){base, old.first, tag - 1, old.made});
    } else {
        insert(context, index, (struct generation_run){base, tag, tag, 1});
    }
    join_with_next(context, index);
    if (index > 0) join_with_next(context, index - 1);
    return CONVENE_OK;
}
