/* From the core to the services, and the life of their state. */
#include "service/call.h"
#include "service/relay.h"
#include "service/store.h"
#include "service/tasks.h"

struct services *context_services(convene_context *context) {
    if (!context->services)
        context->services = pool_zalloc(context_pool(context), sizeof *context->services);
    return context->services;
}

static void tear_down(struct group_services *home) {
    convene_group *group = home->group;
    relay_free(home->relay);
    store_free(home->store);
    meeting_abandon(home);
    timer_stop(&home->reap);
    DL_DELETE(home->context->services->groups, home);
    pool_free(home);
    group->services = NULL;
}

static void reap(struct timer *timer) {
    struct group_services *home = CONTAINER_OF(timer, struct group_services, reap);
    convene_group *group = home->group;
    requests_close(home);
    tear_down(home);
    if (group->is_freed) group_unref(group);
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
    return group->services = home;
}

int services_expect(convene_context *context, const struct group_id *id,
                    struct group_services **home) {
    convene_group *group;
    int status = group_expect(context, id, &group);
    *home = NULL;
    if (status != CONVENE_OK || !group || (group->is_freed && !group->services)) return status;
    *home = group_services(group);
    return *home ? CONVENE_OK : CONVENE_ENOMEM;
}

void services_unref(struct group_services *home) {
    if (--home->references == 0) loop_after(&home->context->loop, &home->reap, 0);
}

void services_on_group_freed(convene_group *group) {
    struct group_services *home = group->services;
    if (!home) return;
    requests_close(home);
    if (--home->references == 0)
        tear_down(home);
    else
        group->references++; /* until it is reaped */
}

int services_on_message(convene_context *context, struct link *link,
                        const struct arrival *arrival) {
    if (arrival->head_size < SERVICE_HEAD_SIZE) return CONVENE_EPROTOCOL;
    if (!arrival->body) return CONVENE_ENOMEM;
    /* Its goodbye is the answer. */
    if (context->state > CONTEXT_DRAINING) return CONVENE_OK;
    struct group_id id = load_group_id(arrival->head + SERVICE_GROUP);
    uint8_t type = arrival->head[0];
    if (type <= MESSAGE_NO_STORE)
        return store_on_message(context, link->rank, type, &id, arrival->body);
    if (type <= MESSAGE_BOUNCE)
        return relay_on_message(context, link->rank, type, &id, arrival->body);
    return CONVENE_EPROTOCOL;
}

void services_on_sweep(struct sweep *sweep) {
    if (sweep->request.kind == SWEEP_CALL)
        callee_on_sweep(sweep);
    else
        sweep_answer(sweep);
}

static struct group_services *first_home(const convene_context *context) {
    return context->services ? context->services->groups : NULL;
}

void services_on_ended(convene_context *context, struct link *link) {
    for (struct group_services *home = first_home(context); home; home = home->next) {
        if (home->store) store_forget_waiter(home->store, link->rank);
        if (home->relay) relay_on_ended(home->relay, link->rank);
    }
}

void services_on_departure(convene_context *context) {
    if (!context->services || !context->settings.rejoin) return;
    callees_forget_predecessors(context);
    for (struct group_services *home = first_home(context); home; home = home->next)
        if (home->relay) desk_forget_predecessors(home->relay);
}

bool services_drain(convene_context *context) {
    bool is_busy = sweeps_hand_up(context, SWEEP_CALL);
    for (struct group_services *home = first_home(context); home; home = home->next)
        if (home->relay) is_busy |= relay_drain(home->relay);
    return is_busy;
}

void services_close(convene_context *context) {
    if (!context->services) return;
    while (context->services->groups) reap(&context->services->groups->reap);
    callees_close(context);
    pool_free(context->services);
    context->services = NULL;
}
