/* Which collectives follow the hosts. All members must agree on that, though each learns the
 * world's layout at its own time, once all have joined. So a collective either waits for the
 * layout, or never uses it, or is one whose machine can fall back if some member lacks it. */
#include "engine/collective.h"

enum layout_use collective_layout_use(const struct collective *collective) {
    const convene_group *group = collective->op.group;
    const struct settings *settings = &group->context->settings;
    bool is_whole = group->size == settings->size;
    /* It needs the whole world anyway, and whoever finishes it knows that all have joined. */
    if (is_whole && collective->synchronizes) return LAYOUT_AWAITED;
    if (group->size <= 2 || collective->call[CALL_ALGORITHM] != COLL_AUTO) return LAYOUT_UNUSED;
    if (group->is_after_joining) return LAYOUT_AWAITED;
    if (collective->synchronizes) return LAYOUT_IF_KNOWN;
    /* The members of a gather, and those of a job that they join one by one, may come and go. */
    bool may_wait = is_whole && !settings->rejoin && collective->call[CALL_KIND] != COLL_GATHER;
    return may_wait ? LAYOUT_AWAITED : LAYOUT_UNUSED;
}

const struct layout *group_layout(convene_group *group) {
    const struct layout *world = group->context->bootstrap.layout;
    if (group->run_count == 1 && group->size == group->context->settings.size) return world;
    if (!group->layout)
        group->layout =
            layout_of_part(context_pool(group->context), world, group->runs, group->run_count);
    return group->layout;
}
