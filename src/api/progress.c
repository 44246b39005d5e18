/* A turn of the loop serves descriptors, transports, timers, and last the host's callbacks. */
#include <sched.h>

#include "api/context.h"
#include "engine/sharing.h"

/* These bound the work of one turn. */
enum { TIMERS_AT_ONCE = 256, CALLBACKS_AT_ONCE = 256 };
#define SPIN_AUTO (200 * MICROSECOND)
/* After this long a spinning member yields, since the scheduler may have put the peer on the same
 * processor. */
#define SPIN_ALONE (10 * MICROSECOND)
/* With more members for each processor, yielding to them all costs more than sleeping. */
enum { PER_CPU_MOST = 8 };
/* While spinning, one poll in LOOKS_PER_TURN is a whole turn. The others check one connection. */
enum { LOOKS_PER_TURN = 32, LOOKS_AT_PIPE = 32 };
/* On a busy host one yield can use up the time to spin, so a member yields at least this often. */
enum { YIELDS_LEAST = 8 };

/* After this long or so many yields, a member that waits on shared memory also serves its
 * descriptor. It reads the clock once in LOOKS_PER_TICK polls. */
#define BOARD_PAUSE (3 * MICROSECOND)
enum { BOARD_PAUSE_YIELDS = 3, LOOKS_PER_TICK = 128 };

static bool has_callbacks(const convene_context *context) {
    return context->callbacks.due && !context->callbacks.close_wanted;
}

static bool is_in_callback(const convene_context *context) {
    return context->callbacks.is_inside &&
           (!context->lock || pthread_equal(context->callbacks.runner, pthread_self()));
}

/* One thread at a time runs callbacks. */
static void run_callbacks(convene_context *context) {
    if (context->callbacks.is_inside) return;
    context->callbacks.is_inside = true;
    if (context->lock) context->callbacks.runner = pthread_self();
    for (int count = 0; count < CALLBACKS_AT_ONCE && has_callbacks(context); count++) {
        struct deferred *deferred = context->callbacks.due;
        context_undefer(context, deferred);
        deferred->run(deferred);
    }
    context->callbacks.is_inside = false;
}

/* Input is handled before the timers, so that a member that was away does not find others
 * silent. */
void context_turn(convene_context *context, int milliseconds) {
    context_take_in(context, milliseconds);
    if (context->sharing.shares) sharing_progress(context);
    posts_collect(context);
    timers_fire(&context->loop.timers, context->loop.now, TIMERS_AT_ONCE);
    if (context->state != CONTEXT_RUNNING) shutdown_step(context);
    for (struct deferred *deferred; (deferred = context->callbacks.own); deferred->run(deferred))
        context_undefer(context, deferred);
}

static void turn(convene_context *context, int milliseconds) {
    context_turn(context, milliseconds);
    if (context->callbacks.due) run_callbacks(context);
}

int convene_fd(const convene_context *context) {
    LOCK(context);
    if (!context) return -1;
    return context->lock ? context->lock->host_fd : context->loop.epoll;
}

int convene_fd_ready(convene_context *context, int fd, unsigned events) {
    LOCK(context);
    return context ? loop_note_ready(&context->loop, fd, events) : CONVENE_EINVAL;
}

int convene_poll_timeout(const convene_context *context) {
    LOCK(context);
    if (!context) return -1;
    if (context->lock && context->lock->has_thread)
        return context_has_callbacks(context) && !context->callbacks.is_inside ? 0 : -1;
    if (context_has_callbacks(context) || context->loop.noted) return 0;
    return context_milliseconds_until(context, context_due(context));
}

bool convene_is_idle(const convene_context *context) {
    LOCK(context);
    const struct timer *first = context ? context->loop.timers.first : NULL;
    if (!context || first != &context->overlay.heartbeat.timer)
        return convene_poll_timeout(context) < 0;
    for (int route = 0; route < ROUTES; route++)
        if (port_deadline(&context->links.ports[route].port) != CONVENE_NEVER) return false;
    return !first->child && convene_poll_timeout(context) > 0;
}

/* Waits for something to happen, and serves it. Returns false if the host's poller ended the
 * wait. */
static bool wait_turn(convene_context *context) {
    const struct platform *platform = &context->loop.platform;
    if (context->lock && context->lock->has_thread) {
        if (context->callbacks.is_inside || !has_callbacks(context))
            lock_wait(context->lock);
        else
            run_callbacks(context);
        return true;
    }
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
    LOCK(context);
    if (!context) return;
    context->callbacks.close_wanted = true;
    if (is_in_callback(context) || context->callbacks.is_closing) return;
    context->callbacks.is_closing = true;
    while (context->callbacks.is_inside) lock_wait(context->lock);
    if (context->lock) thread_stop(context->lock);
    shutdown_begin(context);
    while (context->state != CONTEXT_SHUT && wait_turn(context)) continue;
    context_destroy(context);
}

/* A close inside a callback takes effect here. */
static void return_to_host(convene_context *context) {
    if (context->callbacks.close_wanted && context->state != CONTEXT_CLOSED) convene_close(context);
}

int convene_progress(convene_context *context) {
    LOCK(context);
    if (!context) return CONVENE_EINVAL;
    if (is_in_callback(context)) return refuse_in_callback(context, "convene_progress");
    turn(context, 0);
    if (context->lock) lock_note_host_progress(context->lock);
    return_to_host(context);
    return CONVENE_OK;
}

static bool must_wait(const convene_op *op) {
    return op_is_pending(op) && !op->context->callbacks.close_wanted;
}

/* A member that never has to wait must still serve the others now and then. */
static bool is_turn_due(const convene_context *context) {
    return context->loop.now - context->spin.turned_at >= MILLISECOND;
}

/* Lets the context's other threads run, and with `yields` other processes too. */
static void make_way(convene_context *context, bool yields) {
    int depth = context->lock ? lock_suspend(context->lock) : 0;
    if (yields) sched_yield();
    if (depth) lock_resume(context->lock, depth);
}

/* Polls once for the operation. Polling shared memory costs less than reading the clock, so that is
 * done several times in a row. */
static void look(convene_op *op, bool is_alone) {
    convene_context *context = op->context;
    struct link *link = ++context->spin.looks % LOOKS_PER_TURN && op->class->next_link
                            ? op->class->next_link(op)
                            : NULL;
    if (!link || !link_poll(link)) {
        turn(context, 0);
        return;
    }
    if (is_alone && link_data_route(link) == ROUTE_SHARED)
        for (int i = 0; i < LOOKS_AT_PIPE && op_is_pending(op); i++) link_poll(link);
    if (op_is_pending(op) || !is_alone) loop_tick(&context->loop);
}

/* Polls for as long as messages keep coming, and a little longer. Where members outnumber the
 * processors it yields after a poll that finds nothing, as the awaited member may need this
 * processor. */
static void spin(convene_op *op) {
    convene_context *context = op->context;
    struct loop *loop = &context->loop;
    int64_t time = context->settings.spin;
    if (time < 0) time = context->spin.per_cpu > PER_CPU_MOST ? 0 : SPIN_AUTO;
    if (time == 0 || loop->epoll < 0 || !context->bootstrap.layout) return;
    bool is_oversubscribed = context->spin.per_cpu > 1, has_news = false;
    int least = is_oversubscribed && context->settings.spin < 0 ? YIELDS_LEAST : 0;
    int64_t since = loop->now;
    for (int misses = 0; must_wait(op) && (loop->now - since < time || misses < least);) {
        uint64_t received = loop->counters[CONVENE_COUNT_MESSAGES_RECEIVED];
        bool is_alone = !is_oversubscribed && loop->now - since <= SPIN_ALONE;
        make_way(context, !is_alone && !has_news);
        if (!must_wait(op)) return;
        look(op, is_alone);
        has_news = received != loop->counters[CONVENE_COUNT_MESSAGES_RECEIVED];
        misses = has_news ? 0 : misses + 1;
        if (has_news) since = loop->now;
    }
}

/* Spins for a collective in shared memory. Polling is so cheap there that yielding beats sleeping
 * on any host. The time grows with the members for each processor, so that each gets to run. */
static void spin_on_board(convene_op *op) {
    convene_context *context = op->context;
    struct loop *loop = &context->loop;
    int per_cpu = loop->epoll < 0 ? 0 : MIN(context->spin.per_cpu, PER_CPU_MOST);
    int64_t time = context->settings.spin < 0 ? SPIN_AUTO * per_cpu : context->settings.spin;
    int64_t since = loop->now;
    for (unsigned looks = 1; must_wait(op) && sharing_is_busy(op->group); looks++) {
        if (sharing_progress(context)) {
            if (!must_wait(op)) return;
            since = loop_tick(loop);
            looks = 0;
            if (is_turn_due(context)) turn(context, 0);
            continue;
        }
        if (time == 0 || per_cpu == 0) return;
        if (per_cpu == 1 && looks % LOOKS_PER_TICK) continue;
        int64_t waited = (looks > 1 ? loop_tick(loop) : loop->now) - since;
        if (waited >= time) return;
        /* On a busy host, a needless yield gives a whole time slice to another program. */
        bool yields = per_cpu > 1 || board_shares_cpu(op->group->share->board);
        if (per_cpu > 1 ? looks > BOARD_PAUSE_YIELDS : waited >= BOARD_PAUSE) turn(context, 0);
        if (must_wait(op)) make_way(context, yields);
    }
}

int convene_wait(convene_op *op) {
    LOCK_OF(op);
    if (!op) return CONVENE_EINVAL;
    convene_context *context = op->context;
    if (context->state == CONTEXT_CLOSED) return op->status;
    if (is_in_callback(context)) return refuse_in_callback(context, "convene_wait");
    op_hold(op); /* its callback may free it */
    context->ops.waited = op;
    if (sharing_is_busy(op->group)) spin_on_board(op);
    if (must_wait(op) && !sharing_is_busy(op->group)) spin(op);
    if (!must_wait(op) && !context->lock && is_turn_due(context)) turn(context, 0);
    while (must_wait(op) && wait_turn(context)) continue;
    if (context->ops.waited == op) context->ops.waited = NULL;
    while (has_callbacks(context) && op->deferred.prev) {
        if (context->callbacks.is_inside) lock_wait(context->lock);
        run_callbacks(context);
    }
    return_to_host(context);
    /* Another thread is closing the context, which ends the operation. */
    while (context->lock && op_is_pending(op)) lock_wait(context->lock);
    int status = op->status;
    op_unref(op);
    return status;
}
