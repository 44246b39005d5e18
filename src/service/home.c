/* Makes and frees the services' state in a context and in a group. */
#include "service/services.h"

struct services *context_services(convene_context *context) {
    struct pool *pool = context_pool(context);
    if (!context->services && (context->services = pool_alloc(pool, sizeof *context->services)))
        *context->services = (struct services){.context = context, .keepers.pool = pool};
    return context->services;
}

static void free_part(struct group_services *home, enum part part) {
    if (home->free_part[part]) home->free_part[part](home);
}

static void tear_down(struct group_services *home) {
    for (enum part part = 0; part < PARTS; part++) free_part(home, part);
    timer_stop(&home->reap);
    DL_DELETE(home->context->services->groups, home);
    home->group->services = NULL;
    pool_free(home);
}

static void reap(struct timer *timer) {
    struct group_services *home = CONTAINER_OF(timer, struct group_services, reap);
    convene_group *group = home->group;
    tear_down(home);
    if (group->is_freed) group_unref(group);
}

static void on_group_freed(convene_group *group) {
    struct group_services *home = group->services;
    free_part(home, PART_REQUESTS);
    if (--home->references == 0)
        tear_down(home);
    else
        group->references++; /* until it is reaped */
}

struct group_services *group_services(convene_group *group) {
    if (group->services) return group->services;
    convene_context *context = group->context;
    struct group_services *home =
        context_services(context) ? pool_alloc(context_pool(context), sizeof *home) : NULL;
    if (!home) return NULL;
    *home = (struct group_services){
        .context = context, .group = group, .references = 1, .reap.fire = reap, .tasks = 1};
    DL_APPEND(context->services->groups, home);
    group->on_freed = on_group_freed;
    return group->services = home;
}

int services_expect(convene_context *context, const struct group_id *id,
                    struct group_services **home) {
    convene_group *group = group_in_any_epoch(context, id);
    int status = group ? CONVENE_OK : group_expect(context, id, &group);
    *home = NULL;
    if (status != CONVENE_OK || !group || (group->is_freed && !group->services)) return status;
    *home = group_services(group);
    return *home ? CONVENE_OK : CONVENE_ENOMEM;
}

void services_unref(struct group_services *home) {
    if (--home->references == 0) loop_after(&home->context->loop, &home->reap, 0);
}

static void close_all(convene_context *context) {
    if (!context->services) return;
    while (context->services->groups) reap(&context->services->groups->reap);
    pool_free(context->services);
    context->services = NULL;
}

const struct service home_service = {.close = close_all};
