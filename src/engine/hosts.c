/* Decides which collectives use the layout, which says who shares a host. All members must agree on
 * that, though each learns the layout at its own time, once all have joined. So a collective does
 * one of four things: it waits for the layout, never uses it, falls back if some member lacks it,
 * or uses it if the census shows that no member began without it.
 *
 * An elastic job has no time when all have joined. There a group's layout comes from its members'
 * records, which are the same wherever the group has the same epoch. */
#include "engine/collective.h"
#include "engine/flow.h"
#include "wire/block_body.h"

enum layout_use collective_layout_use(const struct collective *collective) {
    const convene_group *group = collective->op.group;
    const struct settings *settings = &group->context->settings;
    bool is_whole = group->size == settings->size;
    /* Such a collective needs the whole world anyway, and whoever finishes it knows that all have
     * joined. */
    if (is_whole && collective->synchronizes) return LAYOUT_AWAITED;
    if (group->size <= 2 || collective->call[CALL_ALGORITHM] != COLL_AUTO) return LAYOUT_UNUSED;
    if (group->is_after_joining || settings->elastic) return LAYOUT_AWAITED;
    if (collective->synchronizes) return LAYOUT_IF_KNOWN;
    /* The members of a gather may come and go one by one, as may any with `rejoin`. */
    if (is_whole && !settings->rejoin && collective->call[CALL_KIND] != COLL_GATHER)
        return LAYOUT_AWAITED;
    return group->is_past_census ? LAYOUT_AWAITED : LAYOUT_BY_CENSUS;
}

static enum census_answer find_early(const struct collective *collective) {
    convene_group *group = collective->op.group;
    struct bootstrap *bootstrap = &group->context->bootstrap;
    census_read_records(bootstrap, &group->members);
    enum census_answer answer =
        census_find(bootstrap, &group->members, group->size, collective->number);
    group->is_past_census |= answer == CENSUS_NONE_EARLY;
    if (answer != CENSUS_UNKNOWN) return answer;
    /* A block that has come shows what its sender decided. That sender may not answer the census
     * for long. */
    const struct unexpected *queue = unexpected_find(group, collective->number);
    for (const struct unexpected_block *at = queue ? queue->blocks : NULL; at; at = at->next)
        if (memcmp(at->head + HEAD_CALL, collective->call, CALL_SIZE) == 0)
            return load32(at->head + HEAD_TAG + 4 * BLOCK_TAG_MODE) == BLOCK_PLAIN
                       ? CENSUS_SOME_EARLY
                       : CENSUS_NONE_EARLY;
    return CENSUS_UNKNOWN;
}

/* Replaces LAYOUT_BY_CENSUS if the census allows a decision. */
static void decide(struct collective *collective) {
    convene_group *group = collective->op.group;
    struct bootstrap *bootstrap = &group->context->bootstrap;
    if (!bootstrap->layout) {
        census_note_early(bootstrap, group->size, collective->number);
        collective->layout_use = LAYOUT_UNUSED;
        return;
    }
    const struct layout *layout = group_layout(group);
    if (!layout) return; /* it is tried again while the collective waits */
    enum census_answer answer =
        layout_has_teams(layout) ? find_early(collective) : CENSUS_SOME_EARLY;
    if (answer != CENSUS_UNKNOWN)
        collective->layout_use = answer == CENSUS_NONE_EARLY ? LAYOUT_AWAITED : LAYOUT_UNUSED;
}

bool collective_settle_hosts(struct collective *collective) {
    const convene_group *group = collective->op.group;
    if (!knows_restarts(group->context) || !rankset_is_empty(&group->restarted)) return false;
    if (collective->layout_use == LAYOUT_BY_CENSUS) decide(collective);
    if (collective->layout_use == LAYOUT_AWAITED) return group_knows_hosts(group);
    return collective->layout_use != LAYOUT_BY_CENSUS;
}

bool group_knows_hosts(const convene_group *group) {
    const convene_context *context = group->context;
    if (!context->settings.elastic) return context->bootstrap.layout;
    return knows_restarts(context) &&
           !rankset_overlaps(&context->membership.unseen, &group->members);
}

static struct layout *layout_from_records(const convene_group *group) {
    struct pool *pool = context_pool(group->context);
    uint64_t *hosts = pool_alloc(pool, (size_t)group->size * sizeof *hosts);
    if (!hosts) return NULL;
    for (int rank = 0; rank < group->size; rank++)
        hosts[rank] =
            table_get(&group->context->membership.table, group_to_world(group, rank)).host;
    struct layout *layout = layout_of_hosts(pool, hosts, group->size, false);
    pool_free(hosts);
    return layout;
}

const struct layout *group_layout(convene_group *group) {
    convene_context *context = group->context;
    const struct layout *world = context->bootstrap.layout;
    if (group->layout) return group->layout;
    if (context->settings.elastic) return group->layout = layout_from_records(group);
    if (group->run_count == 1 && group->size == context->settings.size) return world;
    return group->layout =
               layout_of_part(context_pool(context), world, group->runs, group->run_count);
}
