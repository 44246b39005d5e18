/* Keeps groups apart across restarts.
 *
 * A restarted member counts groups and collectives from 0 again. So a group's identity holds a hash
 * of its members' restart counts, its epoch, which is fixed when its first collective begins. Once
 * a member has restarted, the group runs no more collectives, and one that is made again with the
 * same tag is a different group. Services go on across epochs. */
#include "engine/group.h"

/* The epoch changes these bits of an identity's base. */
#define EPOCH_BITS UINT64_C(0xfffffe)

bool knows_restarts(const convene_context *context) {
    const struct loop *loop = &context->loop;
    return !context->settings.rejoin || context->membership.is_complete ||
           loop->now - context->membership.opened_at >= loop->timing.grace;
}

struct group_id group_id_now(const convene_context *context, uint64_t origin, uint32_t tag,
                             const struct rankset *members) {
    const struct membership *membership = &context->membership;
    struct rankset listed = {.pool = members->pool};
    uint64_t epoch = 0;
    if (membership->rejoin) rankset_add_common(&listed, members, &membership->table.listed);
    RANKSET_EACH (rank, &listed) {
        uint32_t restarts = membership_restarts(membership, rank);
        if (restarts > membership_first_count(membership))
            epoch = hash_mix(epoch, (uint64_t)rank << 32 | restarts);
    }
    membership_check_memory(membership, listed.failed);
    rankset_clear(&listed);
    uint64_t base = origin ^ (epoch & EPOCH_BITS);
    return (struct group_id){base, tag, generation_next(context, base, tag)};
}

#define SWAP(type, one, other) \
    do {                       \
        type kept = (one);     \
        (one) = (other);       \
        (other) = kept;        \
    } while (0)

/* The placeholder is left with what was meant for the earlier epoch. */
static void take_over(convene_group *group, convene_group *placeholder) {
    SWAP(struct unexpected *, group->unexpected, placeholder->unexpected);
    SWAP(struct offer *, group->offers, placeholder->offers);
    SWAP(struct report_list *, group->reports, placeholder->reports);
    SWAP(struct promise *, group->promises, placeholder->promises);
    if (!group->abort) SWAP(struct report *, group->abort, placeholder->abort);
    convene_group_free(placeholder);
}

void group_fix_epoch(convene_group *group) {
    convene_context *context = group->context;
    struct pool *pool = context_pool(context);
    group->has_epoch = true;
    if (!group->origin || !context->settings.rejoin) return;
    struct group_id id = group_id_now(context, group->origin, group->id.tag, &group->members);
    if (id.base == group->id.base) return;
    convene_group *placeholder = group_find(context, &id);
    if (placeholder) take_over(group, placeholder);
    HASH_DEL(context->groups.table, group);
    group->id = id;
    HASH_ADD(hh, context->groups.table, id, sizeof id, group);
    if (TABLE_ADD_FAILED(group) || generation_advance(context, id.base, id.tag) != CONVENE_OK)
        context_fail(context, CONVENE_ENOMEM, "out of memory for a group");
}

convene_group *group_in_any_epoch(const convene_context *context, const struct group_id *id) {
    convene_group *exact = group_find(context, id);
    if ((exact && exact->is_made) || !context->settings.rejoin) return exact;
    convene_group *found = exact;
    for (convene_group *group = context->groups.table; group; group = group->hh.next)
        if (group->is_made && !group->is_freed && group->id.tag == id->tag &&
            group->id.base != id->base && !((group->id.base ^ id->base) & ~EPOCH_BITS))
            found = group;
    return found;
}

static void note_restarts(convene_group *group, const struct rankset *ranks) {
    bool is_complete = group->context->membership.is_complete;
    /* Until all have joined, the news may be of a restart from before this member started. */
    if (!(group->has_epoch && knows_restarts(group->context)) &&
        !(is_complete && (group->started || group->promises))) {
        pool_free(group->layout); /* the new processes may be on other hosts */
        group->layout = NULL;
        return;
    }
    rankset_add_all(&group->restarted, ranks);
    rankset_keep_only(&group->restarted, &group->members);
    rankset_remove(&group->restarted, group->context->settings.rank);
    if (group->restarted.failed)
        context_fail(group->context, CONVENE_ENOMEM, "out of memory for news of a restart");
}

void groups_on_restarted(convene_context *context, const struct rankset *ranks) {
    note_restarts(context->groups.world, ranks);
    for (convene_group *group = context->groups.table; group; group = group->hh.next)
        note_restarts(group, ranks);
}
