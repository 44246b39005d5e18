/* Opening a context, and taking it apart. */
#include <stdarg.h>
#include <stdio.h>

#include "engine/flow.h"
#include "engine/rollcall.h"
#include "engine/service.h"
#include "transport/builtin.h"

const char *convene_version(void) { return CONVENE_VERSION; }

int context_refuse(convene_context *context, int status, const char *format, ...) {
    if (context->state == CONTEXT_CLOSED) return status;
    char line[sizeof((convene_error){0}).text];
    va_list args;
    va_start(args, format);
    vsnprintf(line, sizeof line, format, args);
    va_end(args);
    pool_free(context->last_error);
    context->last_error = pool_strdup(context_pool(context), line);
    context->last_status = status;
    loop_log(&context->loop, CONVENE_LOG_ERROR, "%s", line);
    return status;
}

int context_no_memory(convene_context *context) {
    return context_refuse(context, CONVENE_ENOMEM, "%s", convene_strerror(CONVENE_ENOMEM));
}

const char *convene_last_error(const convene_context *context) {
    if (!context) return "the context is NULL";
    return context->last_error ? context->last_error : convene_strerror(context->last_status);
}

void context_fail(convene_context *context, int status, const char *text) {
    if (context->failure || context->state != CONTEXT_RUNNING) return;
    context->failure = status < 0 && status != CONVENE_EPENDING ? status : CONVENE_ESYSTEM;
    context->failure_text = pool_strdup(context_pool(context), text);
    context_refuse(context, context->failure, "%s", text);
    loop_within(&context->loop, &context->review, 0);
}

static struct wireup_options wireup_options_of(const struct settings *settings) {
    return (struct wireup_options){
        .link = {.rank = settings->rank,
                 .members = settings->size,
                 .job = settings->job,
                 .host = settings->host,
                 .encrypt = settings->encrypt,
                 .loopback_only = settings->loopback_only,
                 .direct_only = settings->ofi && !settings->transport.size,
                 .preconnect = settings->preconnect,
                 .connections = settings->connections,
                 .patience = MAX(settings->group.timeout, 5 * settings->grace)},
        .root = settings->source == WIREUP_ROOT ? settings->root : NULL,
        .source = settings->source == WIREUP_SOURCE ? &settings->origin : NULL,
        .peers = settings->source == WIREUP_PEERS ? settings->peers : NULL,
        .resolve = settings->source == WIREUP_RESOLVER ? settings->resolve : NULL,
        .resolve_arg = settings->resolve_arg,
        .rejoin = settings->rejoin};
}

static int open_routes(convene_context *context, convene_error *error) {
    const struct settings *settings = &context->settings;
    struct links *links = &context->wireup.links;
    char known_as[CONVENE_ADDRESS_MAX];
    struct tcp_options tcp = {0};
    int status = CONVENE_OK;
    if (settings->transport.size) {
        status = links_open_route(links, ROUTE_BASE, &settings->transport, settings->transport_arg,
                                  error);
        if (status == CONVENE_OK && settings->tcp)
            status = links_open_route(links, ROUTE_DIRECT, &tcp_transport, &tcp, error);
    } else if (settings->source != WIREUP_ALONE) {
        if (wireup_given_address(&context->wireup.options, settings->rank, known_as))
            tcp.known_as = known_as;
        status = links_open_route(links, ROUTE_BASE, &tcp_transport, &tcp, error);
    }
    if (status != CONVENE_OK || !settings->ofi) return status;
    const convene_transport *ofi;
    status = ofi_load(&ofi, error);
    return status == CONVENE_OK ? links_open_route(links, ROUTE_DIRECT, ofi, NULL, error) : status;
}

static int start(convene_context *context, struct pool *pool, convene_error *error) {
    const struct settings *settings = &context->settings;
    struct wireup_options options = wireup_options_of(settings);
    int status = loop_open(&context->loop, &settings->platform, pool, error);
    if (status == CONVENE_OK)
        status = wireup_init(&context->wireup, &context->loop, &options, &context_as_owner, context,
                             error);
    if (status == CONVENE_OK) status = posts_open(context, error);
    if (status == CONVENE_OK && group_make_world(context) != CONVENE_OK)
        status = error_no_memory(error);
    if (status == CONVENE_OK) status = open_routes(context, error);
    bool key_is_to_come = options.source && !settings->has_key;
    if (status == CONVENE_OK)
        status = wireup_start(&context->wireup, key_is_to_come ? NULL : settings->key, error);
    if (status == CONVENE_OK && context->failure)
        status = error_set(error, context->failure, "%s", convene_last_error(context));
    return status;
}

static int open_context(const convene_config *config, convene_context **opened,
                        convene_error *error) {
    struct settings settings;
    struct pool *pool;
    int status = settings_load(&settings, config, &pool, error);
    if (status != CONVENE_OK) return status;
    convene_context *context = pool_zalloc(pool, sizeof *context);
    if (!context) {
        settings_free(&settings);
        pool_close(pool);
        return error_no_memory(error);
    }
    context->settings = settings;
    int rank = settings.rank;
    explicit_bzero(&settings, sizeof settings);
    context->references = 1;
    context->wake_fd = -1;
    context->review.fire = context_review;
    context->flow_retry.fire = flow_retry;

    convene_error cause;
    status = start(context, pool, &cause);
    if (status != CONVENE_OK) {
        context_destroy(context);
        return error_set(error, status, "rank %d: %s", rank, cause.text);
    }
    context->turned_at = context->attentive_since = context->loop.now;
    *opened = context;
    return error_set(error, CONVENE_OK, "%s", "");
}

int convene_open(const convene_config *config, convene_context **context, convene_error *error) {
    if (!context) return error_set(error, CONVENE_EINVAL, "open: `context` is NULL");
    *context = NULL;
    return open_context(config, context, error);
}

void context_unref(convene_context *context) {
    if (--context->references == 0) pool_free(context);
}

static void fail_as_closed(convene_op *op, void *arg) {
    (void)arg;
    op_fail(op, CONVENE_ECLOSED, "this member closed");
}

void context_destroy(convene_context *context) {
    struct pool *pool = context_pool(context);
    context->state = CONTEXT_SHUT;
    ops_each(context, fail_as_closed, NULL);
    inquiries_close(context);
    sweeps_close(context);
    services_close(context);
    groups_close(context);
    LINKS_EACH (link, &context->wireup.links) flow_on_ended(context, link);
    if (context->wireup.owner) wireup_close(&context->wireup);
    posts_close(context);
    notices_free(context);
    while (context->errands) context_undefer(context, context->errands);
    loop_close(&context->loop);
    for (size_t i = 0; i < RECENT_VERDICTS; i++) verdict_unref(context->verdicts[i]);
    pool_free(context->generations);
    pool_free(context->layout);
    pool_free(context->failure_text);
    pool_free(context->last_error);
    settings_free(&context->settings);

    convene_group *world = context->world;
    context->world = NULL;
    context->state = CONTEXT_CLOSED;
    if (world) group_unref(world);
    pool_close(pool);
    context_unref(context);
}

const char *convene_address(const convene_context *context) {
    return context ? links_address(&context->wireup.links, ROUTE_BASE) : "";
}

int convene_declare_dead(convene_context *context, int rank) {
    if (!context) return CONVENE_EINVAL;
    if (rank < 0 || rank >= context->settings.size || rank == context->settings.rank)
        return context_refuse(context, CONVENE_EINVAL, "declare dead: rank %d is no other member",
                              rank);
    loop_tick(&context->loop);
    wireup_declare_dead(&context->wireup, rank);
    return CONVENE_OK;
}
