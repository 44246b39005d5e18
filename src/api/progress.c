/* Turns of the loop: descriptors, transports, timers, and last the host's callbacks. */
#include <limits.h>
#include <sched.h>

#include "api/context.h"
#include "engine/collective.h"

/* The bounds on one turn's work. */
enum { TIMERS_AT_ONCE = 256, CALLBACKS_AT_ONCE = 256 };
#define SPIN_AUTO (200 * MICROSECOND)
/* The scheduler may have put the peer on this very processor, though another is free. */
#define SPIN_ALONE (10 * MICROSECOND)
/* With more members to a processor, a turn among them all costs more than a wake-up. */
enum { CROWDING_MOST = 8 };
/* Of so many looks while spinning, all but one are at a single connection. */
enum { LOOKS_PER_TURN = 32 };

static bool has_callbacks(const convene_context *context) {
    return context->callbacks.due && !context->callbacks.is_closing &&
           !context->callbacks.close_wanted;
}

static void run_callbacks(convene_context *context) {
    context->callbacks.is_inside = true;
    for (int count = 0; count < CALLBACKS_AT_ONCE && has_callbacks(context); count++) {
        struct deferred *deferred = context->callbacks.due;
        context_undefer(context, deferred);
        deferred->run(deferred);
    }
    context->callbacks.is_inside = false;
}

/* What has arrived comes before the timers, so that being away makes nobody else look silent. */
static void turn(convene_context *context, int milliseconds) {
    context_take_in(context, milliseconds);
    posts_collect(context);
    timers_fire(&context->loop.timers, context->loop.now, TIMERS_AT_ONCE);
    if (context->state != CONTEXT_RUNNING) shutdown_step(context);
    if (context->callbacks.due) run_callbacks(context);
}

int convene_fd(const convene_context *context) { return context ? context->loop.epoll : -1; }

int convene_fd_ready(convene_context *context, int fd, unsigned events) {
    return context ? loop_note_ready(&context->loop, fd, events) : CONVENE_EINVAL;
}

int convene_poll_timeout(const convene_context *context) {
    if (!context) return -1;
    if (has_callbacks(context) || context->loop.noted ||
        (!context->callbacks.is_closing &&
         atomic_load_explicit(&context->posts.stack, memory_order_relaxed)))
        return 0;
    int64_t due = timers_next(&context->loop.timers);
    for (int route = 0; route < ROUTES; route++) {
        int64_t wanted = port_deadline(&context->links.ports[route].port);
        due = MIN(due, wanted);
    }
    if (due == CONVENE_NEVER) return -1;
    int64_t left = due - loop_clock(&context->loop);
    return left <= 0 ? 0 : (int)MIN((left - 1) / MILLISECOND + 1, INT_MAX);
}

/* Waits for something to happen, and serves it. False if the host's poller gave the wait up. */
static bool wait_turn(convene_context *context) {
    const struct platform *platform = &context->loop.platform;
    int milliseconds = convene_poll_timeout(context);
    if (context->loop.epoll < 0 && milliseconds != 0 &&
        (!platform->poller.wait || platform->poller.wait(milliseconds, platform->poller_arg) != 0))
        return false;
    turn(context, milliseconds);
    return true;
}

static int refuse_in_callback(convene_context *context, const char *call) {
    return context_refuse(context, CONVENE_ECALLBACK, "%s is not allowed inside a callback", call);
}

void convene_close(convene_context *context) {
    if (!context) return;
    context->callbacks.close_wanted = true;
    if (context->callbacks.is_inside) return;
    context->callbacks.is_closing = true;
    shutdown_begin(context);
    while (context->state != CONTEXT_SHUT && wait_turn(context)) continue;
    context_destroy(context);
}

/* A close inside a callback takes effect here. */
static void return_to_host(convene_context *context) {
    if (context->callbacks.close_wanted && context->state != CONTEXT_CLOSED) convene_close(context);
}

int convene_progress(convene_context *context) {
    if (!context) return CONVENE_EINVAL;
    if (context->callbacks.is_inside) return refuse_in_callback(context, "convene_progress");
    turn(context, 0);
    return_to_host(context);
    return CONVENE_OK;
}

static bool must_wait(const convene_op *op) {
    return op_is_pending(op) && !op->context->callbacks.close_wanted;
}

/* Polls for as long as messages keep coming, and a little longer. Where members outnumber the
 * processors it yields between looks, as the one it waits for may need this processor. */
static void spin(convene_op *op) {
    convene_context *context = op->context;
    struct loop *loop = &context->loop;
    int64_t time = context->settings.spin;
    if (time < 0) time = context->spin.crowding > CROWDING_MOST ? 0 : SPIN_AUTO;
    if (time == 0 || loop->epoll < 0 || !context->bootstrap.layout) return;
    uint64_t received = loop->counters[CONVENE_COUNT_MESSAGES_RECEIVED];
    for (int64_t until = loop->now + time; must_wait(op) && loop->now < until;) {
        if (context->spin.crowding > 1 || until - loop->now < time - SPIN_ALONE) sched_yield();
        struct link *link = ++context->spin.looks % LOOKS_PER_TURN && op->class->next_link
                                ? op->class->next_link(op)
                                : NULL;
        if (link && link_poll(link))
            loop_tick(loop);
        else
            turn(context, 0);
        if (received == loop->counters[CONVENE_COUNT_MESSAGES_RECEIVED]) continue;
        received = loop->counters[CONVENE_COUNT_MESSAGES_RECEIVED];
        until = loop->now + time;
    }
}

int convene_wait(convene_op *op) {
    if (!op) return CONVENE_EINVAL;
    convene_context *context = op->context;
    if (context->state == CONTEXT_CLOSED) return op->status;
    if (context->callbacks.is_inside) return refuse_in_callback(context, "convene_wait");
    op_hold(op); /* its callback may free it */
    context->ops.waited = op;
    spin(op);
    /* A member that never has to wait must still serve the others now and then. */
    if (!must_wait(op) && context->loop.now - context->spin.turned_at >= MILLISECOND)
        turn(context, 0);
    while (must_wait(op) && wait_turn(context)) continue;
    context->ops.waited = NULL;
    while (has_callbacks(context) && op->deferred.prev) run_callbacks(context);
    return_to_host(context);
    int status = op->status;
    op_unref(op);
    return status;
}
