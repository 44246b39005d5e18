/* Keeps the handlers, and the requests that wait for them. A handler runs only from a deferred
 * callback. */
#include "service/request.h"

struct handler {
    void (*run)(convene_request *request, void *arg);
    void *arg;
    UT_hash_handle hh;
    char topic[];
};

static struct handler *find_handler(const struct group_services *home, const char *topic) {
    struct handler *handler;
    HASH_FIND(hh, home->handlers, topic, (unsigned)strlen(topic), handler);
    return handler;
}

bool request_may_wait(const struct group_services *home, const struct request_spec *spec) {
    size_t waiting = home->context->services->waiting_size;
    return waiting == 0 || find_handler(home, spec->topic) ||
           waiting + request_weight(spec->data.size) <= home->context->settings.memory_limit / 2;
}

void request_set_patience(convene_request *request, int64_t patience) {
    struct loop *loop = &request->context->loop;
    request->expires_at = (int64_t)loop_stamp(loop) + patience;
    if (!request->deferred.prev) loop_after(loop, &request->expiry, patience);
}

static void stop_waiting(convene_request *request) {
    if (!request->home) return;
    size_t weight = request_weight(request->spec.data.size);
    request->context->services->waiting_size -= weight;
    pool_refund(context_pool(request->context), weight);
    DL_DELETE(request->home->waiting, request);
    timer_stop(&request->expiry);
    context_undefer(request->context, &request->deferred);
    request->home = NULL;
}

static int settle(convene_request *request, const struct reply *reply) {
    stop_waiting(request);
    struct request_spec spec = request->spec;
    pool_free(request);
    int status = spec.settle ? spec.settle(spec.owner, reply) : CONVENE_OK;
    slice_drop(&spec.data); /* the reply may be a part of it */
    return status;
}

void request_refuse(convene_request *request, enum outcome outcome) {
    settle(request, &(struct reply){.outcome = outcome});
}

void request_abandon(convene_request *request) {
    if (!request) return;
    request->spec.settle = NULL;
    if (request_is_waiting(request)) request_refuse(request, OUTCOME_STALE);
}

static void expire(struct timer *timer) {
    convene_request *request = CONTAINER_OF(timer, convene_request, expiry);
    if (!request->deferred.prev) request_refuse(request, OUTCOME_NO_HANDLER);
}

static void hand_over(struct deferred *deferred) {
    convene_request *request = CONTAINER_OF(deferred, convene_request, deferred);
    convene_context *context = request->context;
    struct loop *loop = &context->loop;
    loop_tick(loop);
    /* The request may have been withdrawn while earlier handlers ran, so input is read first. */
    if (request->spec.is_revocable && !request->has_yielded && !context->lock &&
        loop->now - context->spin.turned_at >= loop->timing.watch) {
        request->has_yielded = true;
        DL_PREPEND(context->callbacks.due, deferred);
        context_take_in(context, 0);
        return;
    }
    request->has_yielded = false;
    int64_t left = request->expires_at - (int64_t)loop_stamp(loop);
    const struct handler *handler = find_handler(request->home, request->topic);
    if (request->spec.is_revocable && left < 0) {
        request_refuse(request, OUTCOME_NO_HANDLER);
        return;
    }
    if (!handler || context->state != CONTEXT_RUNNING) {
        loop_after(loop, &request->expiry, MAX(left, 0));
        return;
    }
    request->rank = group_from_world(request->home->group, request->spec.sender);
    if (request->rank < 0) {
        request_refuse(request, OUTCOME_NO_GROUP);
        return;
    }
    stop_waiting(request);
    void (*run)(convene_request *, void *) = handler->run;
    void *arg = handler->arg;
    context->references++; /* it is held until the reply, which takes the context's lock */
    int depth = lock_suspend(context->lock);
    run(request, arg);
    lock_resume(context->lock, depth);
}

static void remove_handler(struct group_services *home, struct handler *handler) {
    HASH_DEL(home->handlers, handler);
    pool_free(handler);
}

static void requests_close(struct group_services *home) {
    while (home->waiting) request_refuse(home->waiting, OUTCOME_NO_GROUP);
    while (home->handlers) remove_handler(home, home->handlers);
}

void requests_turn_away(convene_context *context) {
    HOMES_EACH (home, context)
        while (home->waiting) request_refuse(home->waiting, OUTCOME_LEFT);
}

convene_request *request_new(struct group_services *home, const struct request_spec *spec) {
    convene_context *context = home->context;
    size_t topic_size = strlen(spec->topic) + 1;
    convene_request *request = pool_alloc(context_pool(context), sizeof *request + topic_size);
    if (!request) return NULL;
    *request = (convene_request){.spec = *spec,
                                 .context = context,
                                 .home = home,
                                 .expiry.fire = expire,
                                 .deferred.run = hand_over};
    request->spec.topic = memcpy(request->topic, spec->topic, topic_size);
    buffer_hold(spec->data.buffer);
    home->free_part[PART_REQUESTS] = requests_close;
    DL_APPEND(home->waiting, request);
    context->services->waiting_size += request_weight(spec->data.size);
    pool_charge(context_pool(context), request_weight(spec->data.size));
    if (find_handler(home, spec->topic)) context_defer(context, &request->deferred);
    request_set_patience(request, spec->patience);
    return request;
}

static struct handler *add_handler(struct group_services *home, const char *topic) {
    struct pool *pool = context_pool(home->context);
    size_t length = strlen(topic);
    struct handler *handler = pool_alloc(pool, sizeof *handler + length + 1);
    if (!handler) return NULL;
    home->free_part[PART_REQUESTS] = requests_close;
    memcpy(handler->topic, topic, length + 1);
    HASH_ADD_KEYPTR(hh, home->handlers, handler->topic, (unsigned)length, handler);
    if (TABLE_ADD_FAILED(handler)) {
        pool_free(handler);
        return NULL;
    }
    /* All requests that are due are queued again, so that they stay in order of arrival. */
    for (convene_request *request = home->waiting; request; request = request->next) {
        if (!request->deferred.prev && strcmp(request->topic, topic) != 0) continue;
        context_undefer(home->context, &request->deferred);
        context_defer(home->context, &request->deferred);
    }
    return handler;
}

int convene_serve(convene_group *group, const char *topic,
                  void (*handler)(convene_request *request, void *arg), void *arg) {
    LOCK_OF(group);
    if (!group) return CONVENE_EINVAL;
    int status = handler ? check_open(group, "serve") : CONVENE_OK;
    if (status == CONVENE_OK) status = check_name(group->context, "serve", "topic", topic);
    if (status != CONVENE_OK) return status;
    struct handler *entry = group->services ? find_handler(group->services, topic) : NULL;
    if (!handler) {
        if (entry) remove_handler(group->services, entry);
        return CONVENE_OK;
    }
    if (!entry && group_services(group)) entry = add_handler(group->services, topic);
    if (!entry) return context_no_memory(group->context);
    entry->run = handler;
    entry->arg = arg;
    return CONVENE_OK;
}

const void *convene_request_data(const convene_request *request, size_t *size) {
    LOCK_OF(request);
    if (size) *size = request ? request->spec.data.size : 0;
    return request ? request->spec.data.data : NULL;
}

int convene_request_rank(const convene_request *request) {
    LOCK_OF(request);
    return request ? request->rank : CONVENE_EINVAL;
}

convene_request_identity convene_request_id(const convene_request *request) {
    LOCK_OF(request);
    return request ? request->spec.id : (convene_request_identity){0};
}

int convene_reply(convene_request *request, int code, const void *data, size_t size) {
    LOCK_OF(request);
    if (!request) return CONVENE_EINVAL;
    convene_context *context = request->context;
    /* If the request has no owner, its context may be closed. */
    int status = request->spec.settle ? check_value(context, "reply", data, size) : CONVENE_OK;
    if (status != CONVENE_OK) return status;
    if (request->spec.settle && !context->callbacks.is_inside) loop_tick(&context->loop);
    status = settle(request, &(struct reply){OUTCOME_REPLIED, code, data, size});
    if (status != CONVENE_OK) status = context_no_memory(context);
    context_unref(context);
    return status;
}
