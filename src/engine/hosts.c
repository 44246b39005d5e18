/* Which collectives use the layout, which says who shares a host. All members must agree on that,
 * though each learns the layout at its own time, once all have joined. So a collective does one of
 * four things: it waits for the layout, never uses it, falls back if some member lacks it, or uses
 * it if the census shows that no member began without it. */
#include "engine/collective.h"
#include "engine/flow.h"
#include "wire/block_body.h"

enum layout_use collective_layout_use(const struct collective *collective) {
    const convene_group *group = collective->op.group;
    const struct settings *settings = &group->context->settings;
    bool is_whole = group->size == settings->size;
    /* It needs the whole world anyway, and whoever finishes it knows that all have joined. */
    if (is_whole && collective->synchronizes) return LAYOUT_AWAITED;
    if (group->size <= 2 || collective->call[CALL_ALGORITHM] != COLL_AUTO) return LAYOUT_UNUSED;
    if (group->is_after_joining) return LAYOUT_AWAITED;
    if (collective->synchronizes) return LAYOUT_IF_KNOWN;
    /* A process that is restarted later is not in the census. */
    if (settings->rejoin) return LAYOUT_UNUSED;
    /* The members of a gather may come and go one by one. */
    return is_whole && collective->call[CALL_KIND] != COLL_GATHER ? LAYOUT_AWAITED
                                                                  : LAYOUT_BY_CENSUS;
}

static void count_leavers(const convene_group *group) {
    TALLY_EACH (entry, &group->context->membership.table.records) {
        struct leave_record record;
        if (rankset_overlaps(&entry->ranks, &group->members) && leave_record_in(entry, &record))
            census_count_leavers(&group->context->bootstrap, &entry->ranks, record.early);
    }
}

static enum census_answer find_early(const struct collective *collective) {
    const convene_group *group = collective->op.group;
    const struct bootstrap *bootstrap = &group->context->bootstrap;
    enum census_answer answer =
        census_find(bootstrap, &group->members, group->size, collective->number);
    if (answer != CENSUS_UNKNOWN) return answer;
    /* A block that has come shows what its sender decided. That sender may not answer the census
     * for long. */
    const struct unexpected *queue = unexpected_find(group, collective->number);
    for (const struct unexpected_block *at = queue ? queue->blocks : NULL; at; at = at->next)
        if (memcmp(at->head + HEAD_CALL, collective->call, CALL_SIZE) == 0)
            return load32(at->head + HEAD_TAG + 4 * BLOCK_TAG_MODE) == BLOCK_PLAIN
                       ? CENSUS_SOME_EARLY
                       : CENSUS_NONE_EARLY;
    count_leavers(group);
    return census_find(bootstrap, &group->members, group->size, collective->number);
}

void collective_decide_layout(struct collective *collective) {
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

const struct layout *group_layout(convene_group *group) {
    const struct layout *world = group->context->bootstrap.layout;
    if (group->run_count == 1 && group->size == group->context->settings.size) return world;
    if (!group->layout)
        group->layout =
            layout_of_part(context_pool(group->context), world, group->runs, group->run_count);
    return group->layout;
}
