/* Opens a context, and takes it apart. */
#include "api/context.h"

#include "engine/diagnosis.h"
#include "engine/flow.h"
#include "engine/sharing.h"
#include "service/registry.h"
#include "transport/builtin.h"

static const struct service *const registry[] = {
    &kvs_service,     &rpc_service,     &rpc_ending_service, &submit_service,
    &mailbox_service, &inspect_service, &home_service,       NULL};

const char *convene_version(void) { return CONVENE_VERSION; }

const char *convene_last_error(const convene_context *context) {
    LOCK(context);
    return context ? context_last_error(context) : "the context is NULL";
}

static void assemble(convene_context *context) {
    const struct settings *settings = &context->settings;
    struct link_options links = {.rank = settings->rank,
                                 .members = settings->size,
                                 .job = settings->job,
                                 .host = settings->host,
                                 .encrypt = settings->encrypt,
                                 .loopback_only = settings->loopback_only,
                                 .direct_only = settings->ofi && !settings->transport.size,
                                 .shared_memory = settings->shared_memory,
                                 .preconnect = settings->preconnect,
                                 .rejoin = settings->rejoin,
                                 .connections = settings->connections};
    struct bootstrap_options bootstrap = {
        .root = settings->source == WIREUP_ROOT ? settings->root : NULL,
        .source = settings->source == WIREUP_SOURCE ? &settings->origin : NULL,
        .peers = settings->source == WIREUP_PEERS ? settings->peers : NULL,
        .resolve = settings->source == WIREUP_RESOLVER ? settings->resolve : NULL,
        .resolve_arg = settings->resolve_arg,
        .meeting = settings->transport.size ? NULL : &meeting_transport,
        .is_elastic = settings->elastic};
    context_assemble(context, &links, &bootstrap);
}

static int open_routes(convene_context *context, convene_error *error) {
    const struct settings *settings = &context->settings;
    struct links *links = &context->links;
    char known_as[CONVENE_ADDRESS_MAX];
    struct tcp_options tcp = {0};
    int status = CONVENE_OK;
    if (settings->transport.size) {
        status = links_open_route(links, ROUTE_BASE, &settings->transport, settings->transport_arg,
                                  error);
        if (status == CONVENE_OK && settings->tcp)
            status = links_open_route(links, ROUTE_DIRECT, &tcp_transport, &tcp, error);
    } else if (settings->source != WIREUP_ALONE) {
        if (bootstrap_given_address(&context->bootstrap.options, settings->rank, known_as))
            tcp.known_as = known_as;
        status = links_open_route(links, ROUTE_BASE, &tcp_transport, &tcp, error);
    }
    if (status != CONVENE_OK || !settings->ofi) return status;
    const convene_transport *ofi;
    status = ofi_load(&ofi, error);
    return status == CONVENE_OK ? links_open_route(links, ROUTE_DIRECT, ofi, NULL, error) : status;
}

/* If this fails, the members of a host use the network. */
static void open_shared_route(convene_context *context) {
    convene_error error;
    if (context->settings.shared_memory && context->settings.size > 1 &&
        links_open_route(&context->links, ROUTE_SHARED, &shm_transport, NULL, &error) != CONVENE_OK)
        loop_log(&context->loop, CONVENE_LOG_INFO, "no shared memory: %s", error.text);
}

static int start(convene_context *context, struct pool *pool, convene_error *error) {
    const struct settings *settings = &context->settings;
    int status = loop_open(&context->loop, &settings->platform, pool, error);
    if (status == CONVENE_OK) assemble(context);
    if (status == CONVENE_OK) status = posts_open(context, error);
    if (status == CONVENE_OK && group_make_world(context) != CONVENE_OK)
        status = error_no_memory(error);
    if (status == CONVENE_OK) status = open_routes(context, error);
    if (status == CONVENE_OK) open_shared_route(context);
    if (status == CONVENE_OK)
        status = bootstrap_start(&context->bootstrap, &context->settings.keys, error);
    if (status == CONVENE_OK && context->errors.failure)
        status = error_set(error, context->errors.failure, "%s", convene_last_error(context));
    return status;
}

static int open_context(const convene_config *config, convene_context **opened,
                        convene_error *error) {
    struct settings settings;
    struct pool *pool;
    int status = settings_load(&settings, config, &pool, error);
    if (status != CONVENE_OK) return status;
    convene_context *context = pool_zalloc_exact(pool, sizeof *context);
    if (!context) {
        settings_free(&settings);
        pool_close(pool);
        return error_no_memory(error);
    }
    context->settings = settings;
    int rank = settings.rank;
    explicit_bzero(&settings, sizeof settings);
    context->references = 1;
    context->posts.wake_fd = -1;
    context->registry = registry;
    size_t limit = context->settings.memory_limit;
    context->sharing.budget = (struct board_budget){.arena_size = limit / 4, .left = limit / 2};

    convene_error cause;
    status = start(context, pool, &cause);
    context->spin.turned_at = context->loop.now;
    if (status == CONVENE_OK) listing_write(context);
    if (status == CONVENE_OK && context->settings.has_thread)
        status = thread_start(context, &cause);
    if (status != CONVENE_OK) {
        LOCK(context);
        context_destroy(context);
        return error_set(error, status, "rank %d: %s", rank, cause.text);
    }
    *opened = context;
    return error_set(error, CONVENE_OK, "%s", "");
}

int convene_open(const convene_config *config, convene_context **context, convene_error *error) {
    if (!context) return error_set(error, CONVENE_EINVAL, "open: `context` is NULL");
    *context = NULL;
    return open_context(config, context, error);
}

static void fail_as_closed(convene_op *op, void *arg) {
    (void)arg;
    op_fail(op, CONVENE_ECLOSED, "this member closed");
}

void context_destroy(convene_context *context) {
    struct pool *pool = context_pool(context);
    context->state = CONTEXT_SHUT;
    ops_each(context, fail_as_closed, NULL);
    while (context->sharing.shares) sharing_end(context->sharing.shares->group);
    diagnoses_close(context);
    blame_close(context);
    multicasts_close(&context->overlay);
    SERVICES_EACH (service, context)
        if (service->close) service->close(context);
    groups_close(context);
    LINKS_EACH (link, &context->links) flow_on_ended(context, link);
    if (context->links.owner) {
        shutdown_fall_silent(context);
        bootstrap_free(&context->bootstrap);
        overlay_free(&context->overlay);
        membership_free(&context->membership);
        links_close(&context->links);
    }
    posts_close(context);
    notices_free(context);
    while (context->callbacks.due) context_undefer(context, context->callbacks.due);
    while (context->callbacks.own) context_undefer(context, context->callbacks.own);
    if (context->lock) lock_close(context->lock);
    loop_close(&context->loop);
    reports_close(context);
    pool_free(context->shutdown.loss);
    pool_free(context->errors.failure_text);
    pool_free(context->errors.last_text);
    settings_free(&context->settings);

    convene_group *world = context->groups.world;
    context->groups.world = NULL;
    context->state = CONTEXT_CLOSED;
    if (world) group_unref(world);
    pool_close(pool);
    context_unref(context);
}

const char *convene_address(const convene_context *context) {
    LOCK(context);
    return context ? links_address(&context->links, ROUTE_BASE) : "";
}

int convene_group_set(convene_group *group, const char *key, const char *value,
                      convene_error *error) {
    LOCK_OF(group);
    if (!group || !key || !value)
        return error_set(error, CONVENE_EINVAL, "the group, the key or the value is NULL");
    return group_settings_set(&group->settings, key, value, error);
}

convene_fate convene_member_fate(const convene_context *context, int world_rank) {
    LOCK(context);
    if (!context || world_rank < 0 || world_rank >= context->settings.size) return CONVENE_UNKNOWN;
    return membership_belief(&context->membership, world_rank);
}

int convene_declare_dead(convene_context *context, int rank) {
    LOCK(context);
    if (!context) return CONVENE_EINVAL;
    if (rank < 0 || rank >= context->settings.size || rank == context->settings.rank)
        return context_refuse(context, CONVENE_EINVAL, "declare dead: rank %d is no other member",
                              rank);
    loop_tick(&context->loop);
    membership_mark(&context->membership, rank, MEMBER_DECLARED, CONVENE_DEAD);
    return CONVENE_OK;
}
