/* Turns of the loop: descriptors, transports, timers, and last the host's callbacks. */
#include <limits.h>
#include <sched.h>

#include "engine/collective.h"

/* The bounds on one turn's work. */
enum { TIMERS_AT_ONCE = 256, ERRANDS_AT_ONCE = 256 };
/* A member that has made no progress for so long looks at what has come before it starts a call. */
#define AWAY (20 * MILLISECOND)
#define SPIN_AUTO (200 * MICROSECOND)
/* The scheduler may have put the peer on this very processor, though another is free. */
#define SPIN_ALONE (10 * MICROSECOND)
/* With more members to a processor, a turn among them all costs more than a wake-up. */
enum { CROWDING_MOST = 8 };
/* Of so many looks while spinning, all but one are at a single connection. */
enum { LOOKS_PER_TURN = 32 };

void context_defer(convene_context *context, struct errand *errand) {
    if (!errand->prev) DL_APPEND(context->errands, errand);
}

void context_undefer(convene_context *context, struct errand *errand) {
    if (!errand->prev) return;
    DL_DELETE(context->errands, errand);
    errand->prev = NULL;
}

static bool has_errands(const convene_context *context) {
    return context->errands && !context->is_closing && !context->close_wanted;
}

static void run_errands(convene_context *context) {
    context->in_callback = true;
    for (int count = 0; count < ERRANDS_AT_ONCE && has_errands(context); count++) {
        struct errand *errand = context->errands;
        context_undefer(context, errand);
        errand->run(errand);
    }
    context->in_callback = false;
}

static void take_in(convene_context *context, int milliseconds) {
    /* Before anything is read, as that may be a roll call. */
    if (timers_next(&context->loop.timers) <= loop_clock(&context->loop) - context->settings.grace)
        context->attentive_since = loop_clock(&context->loop);
    loop_poll(&context->loop, milliseconds);
    context->turned_at = context->loop.now;
    for (int route = 0; route < ROUTES; route++)
        port_progress(&context->wireup.links.ports[route].port);
}

void context_catch_up(convene_context *context) {
    if (loop_tick(&context->loop) - context->turned_at >= AWAY) take_in(context, 0);
}

/* What has arrived comes before the timers, so that being away makes nobody else look silent. */
static void turn(convene_context *context, int milliseconds) {
    take_in(context, milliseconds);
    posts_collect(context);
    timers_fire(&context->loop.timers, context->loop.now, TIMERS_AT_ONCE);
    if (context->state != CONTEXT_RUNNING) shutdown_step(context);
    if (context->errands) run_errands(context);
}

int convene_fd(const convene_context *context) { return context ? context->loop.epoll : -1; }

int convene_fd_ready(convene_context *context, int fd, unsigned events) {
    return context ? loop_note_ready(&context->loop, fd, events) : CONVENE_EINVAL;
}

int convene_poll_timeout(const convene_context *context) {
    if (!context) return -1;
    if (has_errands(context) || context->loop.noted ||
        (!context->is_closing && atomic_load_explicit(&context->posts, memory_order_relaxed)))
        return 0;
    int64_t due = timers_next(&context->loop.timers);
    for (int route = 0; route < ROUTES; route++) {
        int64_t wanted = port_deadline(&context->wireup.links.ports[route].port);
        due = MIN(due, wanted);
    }
    if (due == CONVENE_NEVER) return -1;
    int64_t left = MAX(due, 0) - loop_clock(&context->loop);
    return left <= 0 ? 0 : (int)MIN((left - 1) / MILLISECOND + 1, INT_MAX);
}

bool context_wait_turn(convene_context *context) {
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

/* A close inside a callback takes effect here. */
static void return_to_host(convene_context *context) {
    if (context->close_wanted && context->state != CONTEXT_CLOSED) convene_close(context);
}

int convene_progress(convene_context *context) {
    if (!context) return CONVENE_EINVAL;
    if (context->in_callback) return refuse_in_callback(context, "convene_progress");
    turn(context, 0);
    return_to_host(context);
    return CONVENE_OK;
}

static bool must_wait(const convene_op *op) {
    return op_is_pending(op) && !op->context->close_wanted;
}

/* Polls for as long as messages keep coming, and a little longer. Where members outnumber the
 * processors it yields between looks, as the one it waits for may need this processor. */
static void spin(convene_op *op) {
    convene_context *context = op->context;
    struct loop *loop = &context->loop;
    int64_t time = context->settings.spin;
    if (time < 0) time = context->crowding > CROWDING_MOST ? 0 : SPIN_AUTO;
    if (time == 0 || loop->epoll < 0 || !context->layout) return;
    uint64_t received = loop->counters[CONVENE_COUNT_MESSAGES_RECEIVED];
    for (int64_t until = loop->now + time; must_wait(op) && loop->now < until;) {
        if (context->crowding > 1 || until - loop->now < time - SPIN_ALONE) sched_yield();
        struct link *link = ++context->looks % LOOKS_PER_TURN ? collective_next_link(op) : NULL;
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
    if (context->in_callback) return refuse_in_callback(context, "convene_wait");
    op_hold(op); /* its callback may free it */
    spin(op);
    /* A member that never has to wait must still serve the others now and then. */
    if (!must_wait(op) && context->loop.now - context->turned_at >= MILLISECOND) turn(context, 0);
    while (must_wait(op) && context_wait_turn(context)) continue;
    while (has_errands(context) && op->errand.prev) run_errands(context);
    return_to_host(context);
    int status = op->status;
    op_unref(op);
    return status;
}
