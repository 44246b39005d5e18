/* Makes and frees groups, and their placeholders. */
#include <stdlib.h>

#include "engine/collective.h"
#include "engine/flow.h"

struct promise {
    struct promise *next;
    int index;
    struct acceptor acceptor;
};

convene_group *group_find(const convene_context *context, const struct group_id *id) {
    if (id->base == 0) return context->groups.world;
    convene_group *group;
    HASH_FIND(hh, context->groups.table, id, sizeof *id, group);
    return group;
}

static convene_group *placeholder_new(convene_context *context, const struct group_id *id) {
    struct pool *pool = context_pool(context);
    convene_group *group = pool_alloc(pool, sizeof *group);
    if (!group) return NULL;
    *group = (convene_group){.id = *id,
                             .context = context,
                             .references = 1,
                             .cut_short = UINT64_MAX,
                             .members.pool = pool,
                             .restarted.pool = pool};
    if (id->base) HASH_ADD(hh, context->groups.table, id, sizeof *id, group);
    if (id->base && TABLE_ADD_FAILED(group)) {
        pool_free(group);
        return NULL;
    }
    context->references++;
    return group;
}

static void forget_placeholders(struct timer *timer) {
    convene_context *context = CONTAINER_OF(timer, convene_context, groups.expiry);
    uint64_t span = (uint64_t)MAX(GROUP_MEMORY, 2 * context->settings.group.timeout);
    for (convene_group *group = context->groups.table, *next; group; group = next) {
        next = group->hh.next;
        if (!group->is_made && !group->is_freed &&
            loop_stamp(&context->loop) - group->expected_at >= span)
            convene_group_free(group);
    }
}

/* Old placeholders go when new ones come, so that an idle member needs no timer for them. */
static void forget_placeholders_soon(convene_context *context) {
    uint64_t now = loop_stamp(&context->loop);
    if (!context->settings.rejoin || now - context->groups.pruned_at < (uint64_t)GROUP_MEMORY / 8)
        return;
    context->groups.pruned_at = now;
    context->groups.expiry.fire = forget_placeholders;
    loop_after(&context->loop, &context->groups.expiry, 0);
}

bool group_was_made(const convene_context *context, const struct group_id *id) {
    return id->generation < generation_next(context, id->base, id->tag);
}

int group_expect(convene_context *context, const struct group_id *id, convene_group **group) {
    *group = group_find(context, id);
    if (!*group && group_was_made(context, id)) return CONVENE_OK;
    if (!*group && !(*group = placeholder_new(context, id))) return CONVENE_ENOMEM;
    if (!(*group)->is_made) {
        (*group)->expected_at = loop_stamp(&context->loop);
        forget_placeholders_soon(context);
    }
    return CONVENE_OK;
}

bool group_is_past_shrink(const convene_group *group, int index) {
    return index_distance(index_of(MAX(group->shrinks, group->first_open)), index) < 0;
}

struct acceptor *group_acceptor(convene_group *group, int index, bool make) {
    bool has_ended = group_is_past_shrink(group, index) &&
                     !group_pending_op(group, &(struct op_id){group->id, SERIES_SHRINK, index});
    if (make && has_ended) return NULL;
    struct promise *promise;
    LL_SEARCH_SCALAR(group->promises, promise, index, index);
    if (promise || !make) return promise ? &promise->acceptor : NULL;
    promise = pool_zalloc(context_pool(group->context), sizeof *promise);
    if (!promise) return NULL;
    promise->index = index;
    LL_PREPEND(group->promises, promise);
    return &promise->acceptor;
}

void group_forget_acceptor(convene_group *group, int index) {
    struct promise *promise;
    LL_SEARCH_SCALAR(group->promises, promise, index, index);
    if (!promise) return;
    LL_DELETE(group->promises, promise);
    report_unref(promise->acceptor.accepted);
    pool_free(promise);
}

/* Call this once no further operation will start on the group. */
static void retire(convene_group *group) {
    if (group->is_freed) return;
    group->is_freed = true;
    unexpected_drop_unclaimed(group);
    while (group->reports) report_list_drop(&group->reports, group->reports);
    flow_answer_offers(group);
    if (group->services) group->on_freed(group);
}

void group_unref(convene_group *group) {
    if (--group->references > 0) return;
    convene_context *context = group->context;
    if (context->state < CONTEXT_LEAVING && group->is_made) history_keep(group);
    timer_stop(&group->watch);
    if (group->share) group->end_share(group);
    while (group->promises) group_forget_acceptor(group, group->promises->index);
    pool_free(group->history.data);
    if (group->hh.tbl) HASH_DEL(context->groups.table, group);
    report_unref(group->abort);
    report_unref(group->decision);
    report_unref(group->accepted);
    report_unref(group->refusal);
    rankset_clear(&group->members);
    rankset_clear(&group->restarted);
    pool_free(group->runs);
    pool_free(group->layout);
    pool_free(group->name);
    pool_free(group);
    context_unref(context);
}

void convene_group_free(convene_group *group) {
    LOCK_OF(group);
    if (!group || group->id.base == 0) return;
    if (group->is_made) generation_touch(group->context, &group->id);
    retire(group);
    group_unref(group);
}

void groups_close(convene_context *context) {
    while (context->groups.table) {
        convene_group *group = context->groups.table;
        group->references++;
        retire(group);
        timer_stop(&group->watch);
        HASH_DEL(context->groups.table, group);
        group->hh.tbl = NULL;
        group->references -= !group->is_made;
        group_unref(group);
    }
    if (context->groups.world) retire(context->groups.world);
    if (context->groups.world) timer_stop(&context->groups.world->watch);
    for (int i = 0; i < RECENT_GROUPS; i++) pool_free(context->groups.freed[i]);
    timer_stop(&context->groups.expiry);
    generations_free(context);
}

static int by_world(const void *one, const void *other) {
    return ((const struct rank_run *)one)->world - ((const struct rank_run *)other)->world;
}

/* A plan lists the members of a new group, in its order. */
struct plan {
    struct pool *pool;
    struct rank_run *runs;
    int count, size;
    bool failed;
};

static void plan_add(struct plan *plan, int world, int count) {
    struct rank_run *last = plan->count ? &plan->runs[plan->count - 1] : NULL;
    if (last && last->world + last->count == world) {
        last->count += count;
    } else {
        /* The room is doubled for the copy that is sorted by world rank. */
        struct rank_run *runs =
            pool_grow(plan->pool, plan->runs, 2 * (size_t)(plan->count + 1) * sizeof *runs);
        plan->failed |= !runs;
        if (!runs) return;
        plan->runs = runs;
        runs[plan->count++] = (struct rank_run){plan->size, world, count};
    }
    plan->size += count;
}

/* Adds those ranks of the parent, in its order. */
static void plan_add_ranks(struct plan *plan, const convene_group *parent,
                           const struct rankset *ranks) {
    plan->failed |= ranks->failed;
    for (int i = 0; i < ranks->length; i++) {
        for (int rank = ranks->ranges[i].first, count; rank <= ranks->ranges[i].last;
             rank += count) {
            const struct rank_run *run = group_run_of(parent, rank);
            count = MIN(run->rank + run->count, ranks->ranges[i].last + 1) - rank;
            plan_add(plan, run->world + rank - run->rank, count);
        }
    }
}

/* Fills in the members of `draft`, which takes the plan's memory over. */
static int draw_up(convene_context *context, const struct plan *plan, convene_group *draft) {
    *draft = (convene_group){.size = plan->size,
                             .runs = plan->runs,
                             .run_count = plan->count,
                             .members.pool = plan->pool};
    if (plan->failed) return context_no_memory(context);
    if (!plan->runs) return context_refuse(context, CONVENE_EINVAL, "subgroup: it has no members");
    size_t count = (size_t)plan->count;
    draft->runs_by_world = memcpy(plan->runs + count, plan->runs, count * sizeof *plan->runs);
    qsort(draft->runs_by_world, count, sizeof *plan->runs, by_world);
    for (const struct rank_run *run = draft->runs_by_world; count-- > 0; run++) {
        if (rankset_has(&draft->members, run->world))
            return context_refuse(context, CONVENE_EINVAL,
                                  "subgroup: world rank %d is listed twice", run->world);
        rankset_add_range(&draft->members, run->world, run->world + run->count - 1);
    }
    if (draft->members.failed) return context_no_memory(context);
    draft->rank = group_from_world(draft, context->settings.rank);
    if (draft->rank >= 0) return CONVENE_OK;
    return context_refuse(context, CONVENE_EINVAL,
                          "subgroup: this member, world rank %d, is not among the ranks",
                          context->settings.rank);
}

static uint64_t origin_of(const convene_group *parent, const struct plan *plan, uint64_t salt) {
    struct group_id parents = {parent->origin, parent->id.tag, parent->id.generation};
    uint64_t origin = hash_mix(group_id_hash(&parents), salt);
    for (int i = 0; i < plan->count; i++)
        origin =
            hash_mix(origin, (uint64_t)plan->runs[i].world << 32 | (uint32_t)plan->runs[i].count);
    return origin | 1;
}

/* `parent` is NULL for the world. */
static int make(convene_context *context, const convene_group *parent, const struct plan *plan,
                uint32_t tag, uint64_t salt, convene_group **made) {
    convene_group draft;
    convene_group *group = NULL;
    generations_forget(context);
    int status = draw_up(context, plan, &draft);
    uint64_t origin = parent ? origin_of(parent, plan, salt) : 0;
    if (status == CONVENE_OK) {
        struct group_id id =
            parent ? group_id_now(context, origin, tag, &draft.members) : (struct group_id){0};
        group = group_find(context, &id);
        if (!group) group = placeholder_new(context, &id);
        if (!group || (parent && generation_advance(context, id.base, tag) != CONVENE_OK))
            status = context_no_memory(context);
    }
    if (status != CONVENE_OK) {
        rankset_clear(&draft.members);
        pool_free(draft.runs);
        return status;
    }
    group->is_made = true;
    group->is_after_joining = parent && parent->is_after_joining;
    group->origin = origin;
    group->rank = draft.rank;
    group->size = draft.size;
    group->runs = draft.runs;
    group->runs_by_world = draft.runs_by_world;
    group->run_count = draft.run_count;
    group->members = draft.members;
    group->settings = parent ? parent->settings : context->settings.group;
    *made = group;
    return CONVENE_OK;
}

int group_make_world(convene_context *context) {
    struct plan plan = {.pool = context_pool(context)};
    plan_add(&plan, 0, context->settings.size);
    return make(context, NULL, &plan, 0, 0, &context->groups.world);
}

int group_make_part(convene_group *parent, const struct rankset *members, uint64_t salt,
                    convene_group **group) {
    struct plan plan = {.pool = parent->members.pool};
    struct rankset ranks = {.pool = plan.pool};
    group_set_from_world(parent, members, &ranks);
    plan_add_ranks(&plan, parent, &ranks);
    rankset_clear(&ranks);
    return make(parent->context, parent, &plan, 0, salt, group);
}

int group_make_listed(convene_group *parent, const int *ranks, int count, uint32_t tag,
                      uint64_t salt, convene_group **group) {
    struct plan plan = {.pool = parent->members.pool};
    for (int i = 0; i < count; i++) plan_add(&plan, group_to_world(parent, ranks[i]), 1);
    return make(parent->context, parent, &plan, tag, salt, group);
}

static int check(convene_group *parent, const void *ranks, convene_group **group) {
    if (group) *group = NULL;
    if (!parent) return CONVENE_EINVAL;
    if (parent->context->state == CONTEXT_CLOSED) return CONVENE_ECLOSED;
    if (ranks && group) return CONVENE_OK;
    return context_refuse(parent->context, CONVENE_EINVAL, "subgroup: `%s` is NULL",
                          ranks ? "group" : "ranks");
}

int convene_subgroup(convene_group *parent, const char *ranks, uint32_t tag,
                     convene_group **group) {
    LOCK_OF(parent);
    int status = check(parent, ranks, group);
    if (status != CONVENE_OK) return status;
    struct plan plan = {.pool = parent->members.pool};
    struct rankset set = {.pool = plan.pool};
    convene_error error;
    status = rankset_parse(&set, ranks, parent->size, &error);
    if (status == CONVENE_OK) plan_add_ranks(&plan, parent, &set);
    rankset_clear(&set);
    if (status != CONVENE_OK)
        return context_refuse(parent->context, status, "subgroup: %s", error.text);
    return make(parent->context, parent, &plan, tag, 0, group);
}

static int make_listed(convene_group *parent, const int *ranks, int count, uint32_t tag,
                       uint64_t salt, convene_group **group) {
    int status = check(parent, ranks, group);
    if (status != CONVENE_OK) return status;
    if (count < 1 || count > parent->size)
        return context_refuse(parent->context, CONVENE_EINVAL,
                              "subgroup: count %d is not within 1-%d", count, parent->size);
    for (int i = 0; i < count; i++)
        if (ranks[i] < 0 || ranks[i] >= parent->size)
            return context_refuse(parent->context, CONVENE_EINVAL,
                                  "subgroup: rank %d is not within 0-%d", ranks[i],
                                  parent->size - 1);
    return group_make_listed(parent, ranks, count, tag, salt, group);
}

int convene_subgroup_of(convene_group *parent, const int *ranks, int count, uint32_t tag,
                        convene_group **group) {
    LOCK_OF(parent);
    return make_listed(parent, ranks, count, tag, 0, group);
}

int convene_subgroup_named(convene_group *parent, const char *name, const int *ranks, int count,
                           convene_group **group) {
    LOCK_OF(parent);
    int status = check(parent, ranks, group);
    if (status != CONVENE_OK) return status;
    size_t length = name ? strnlen(name, GROUP_NAME_MAX + 1) : 0;
    if (length == 0 || length > GROUP_NAME_MAX)
        return context_refuse(parent->context, CONVENE_EINVAL,
                              "subgroup: the name must have 1 to %d bytes", GROUP_NAME_MAX);
    char *shown = pool_alloc(context_pool(parent->context), length + 1);
    if (!shown) return context_no_memory(parent->context);
    error_printable(shown, length + 1, name, length);
    status = make_listed(parent, ranks, count, 0, hash_text(name) | 1, group);
    if (status == CONVENE_OK)
        (*group)->name = shown;
    else
        pool_free(shown);
    return status;
}

convene_group *convene_world(convene_context *context) {
    LOCK(context);
    return context ? context->groups.world : NULL;
}

convene_context *convene_group_context(const convene_group *group) {
    LOCK_OF(group);
    return group && group->context->state != CONTEXT_CLOSED ? group->context : NULL;
}
