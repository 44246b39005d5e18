/* Shutting down.
 *
 *   DRAINING  operations that the host has freed may finish, and reports are published
 *   FLUSHING  the peers acknowledge what they need
 *   LEAVING   the goodbye
 *
 * Invariant: what was accepted is delivered before the goodbye, unless its receiver has ended, or
 * the shutdown fails and says what was lost. */
#include <assert.h>

#include "engine/diagnosis.h"
#include "engine/service.h"

static void describe(const convene_op *op, struct text *text) {
    (void)op;
    text_add(text, "shutdown");
}

/* A shutdown has no deadline of its own. The deadlines of what it delivers bound it. */
static void on_timer(convene_op *op) { (void)op; }

static const struct op_class shutdown_class = {
    .describe = describe, .on_timer = on_timer, .outlasts_shutdown = true};

static void wake(struct timer *timer) { (void)timer; /* shutdown_step follows every turn */ }

enum ending { END_HELD, END_UNDELIVERING, END_ALL };

static void end_op(convene_op *op, void *arg) {
    enum ending ending = *(const enum ending *)arg;
    bool is_spared = op->is_detached && ending < (op_delivers(op) ? END_ALL : END_UNDELIVERING);
    if (!op->class->outlasts_shutdown && !is_spared)
        op_fail(op, CONVENE_ECLOSED, "this member shut down");
}

void shutdown_begin(convene_context *context) {
    if (context->state != CONTEXT_RUNNING) return;
    context->shutdown.began_at = loop_tick(&context->loop);
    context->state = CONTEXT_DRAINING;
    ops_each(context, end_op, &(enum ending){END_HELD});
    context->shutdown.timer.fire = wake;
    loop_after(&context->loop, &context->shutdown.timer, 0);
}

/* Returns when a wait of that length ends, or when `linger` does if that is sooner. */
static int64_t limit(const convene_context *context, int64_t wait) {
    int64_t linger = context->settings.linger;
    return context->shutdown.began_at + (linger < 0 ? wait : MIN(wait, linger));
}

static const convene_op *first_op(const convene_context *context) {
    const convene_op *op = context->ops.pending;
    while (op && op->class->outlasts_shutdown) op = op->next;
    return op;
}

/* These two return the time until which they wait, which is not after now once they are done. */
static int64_t drain(convene_context *context) {
    int64_t grace = context->loop.timing.grace;
    bool is_busy = diagnoses_are_unpublished(context) || first_op(context);
    SERVICES_EACH (service, context) is_busy |= service->drain && service->drain(context);
    multicasts_hand_up(&context->overlay);
    if (is_busy && context->loop.now < limit(context, grace / 2)) return limit(context, grace / 2);
    if (!context->shutdown.looks_at) ops_each(context, end_op, &(enum ending){END_UNDELIVERING});
    context->shutdown.looks_at = MAX(context->loop.now, 1);
    if (first_op(context)) return limit(context, INT64_MAX / 2);
    /* A running diagnosis may finish, or another coordinator would have to start afresh. */
    return diagnoses_are_running(context) ? limit(context, 2 * grace) : 0;
}

/* In a job without failures, members that have yet to join may need this one in order to do so. */
static bool is_needed_for_joining(const convene_context *context) {
    for (int i = 0; i < RECENT_DECISIONS && context->diagnoses.decisions[i]; i++)
        if (!rankset_is_empty(&context->diagnoses.decisions[i]->fates[CONVENE_UNSEEN]))
            return false;
    return !context->membership.is_complete && context->ops.has_succeeded && !context->ops.excuse &&
           !context->errors.failure &&
           span_lineage(context->settings.rank, context->settings.size).own.count > 1;
}

static void note_undelivered(convene_context *context, const struct link *link,
                             const struct undelivered *undelivered) {
    char line[200];
    struct text text = text_in(line, sizeof line);
    text_add(&text, "rank %d did not acknowledge %zu message%s of %zu bytes in time", link->rank,
             undelivered->count, undelivered->count == 1 ? "" : "s", undelivered->size);
    context_note_loss(context, CONVENE_ETIMEDOUT, line);
}

/* A busy peer acknowledges late, but the data that its kernel holds arrives anyway. */
static int64_t flush(convene_context *context, bool is_over) {
    const struct loop *loop = &context->loop;
    int64_t until = is_needed_for_joining(context) ? limit(context, 5 * loop->timing.grace) : 0;
    if (source_is_needed(context->bootstrap.source) && !context->ops.excuse &&
        !context->errors.failure)
        until = limit(context, context->settings.group.timeout);
    size_t count = 0;
    LINKS_EACH (link, &context->links) {
        link_note_condition(link);
        struct undelivered undelivered = link_undelivered(link);
        if (!undelivered.count) continue;
        /* A peer that only refuses connections may live behind a firewall, so its data is lost. */
        if (membership_is_down(&context->membership, link->rank)) {
            if (is_over && !link_has_ended(link)) note_undelivered(context, link, &undelivered);
            continue;
        }
        /* The deadline may have passed only because the whole job was suspended. */
        int64_t wait =
            MAX(undelivered.needed_until - context->shutdown.began_at, loop->timing.goodbye);
        until = MAX(until, limit(context, undelivered.is_with_host ? loop->timing.grace : wait));
        count += undelivered.count;
        if (is_over && !undelivered.is_with_host) note_undelivered(context, link, &undelivered);
        if (loop->now - MAX(link->pinged_at, link->asked_at) >= loop->timing.patience &&
            loop->now - context->shutdown.began_at >= loop->timing.watch && !link->asked_at)
            link_probe(link);
    }
    /* A long queue is not walked after every turn. */
    context->shutdown.looks_at = loop->now + (count > 1000 ? (int64_t)count * 100 : 0);
    return until;
}

void shutdown_fall_silent(convene_context *context) {
    context->state = CONTEXT_SHUT;
    diagnoses_close(context);
    blame_close(context);
    multicasts_close(&context->overlay);
    listing_remove(context);
    links_stop(&context->links);
    bootstrap_stop(&context->bootstrap);
    timer_stop(&context->overlay.review);
    timer_stop(&context->membership.spread);
    timer_stop(&context->review.trim);
    timer_stop(&context->shutdown.timer);
}

static void conclude(convene_op *op, void *arg) {
    const struct shutdown *shutdown = &op->context->shutdown;
    const char *loss = shutdown->loss ? shutdown->loss : convene_strerror(shutdown->loss_status);
    (void)arg;
    if (shutdown->losses > 1)
        op_fail(op, shutdown->loss_status, "%d deliveries were lost, such as: %s", shutdown->losses,
                loss);
    if (shutdown->losses) op_fail(op, shutdown->loss_status, "a delivery was lost: %s", loss);
    op_succeed(op);
}

static bool waits_until(convene_context *context, int64_t until) {
    struct loop *loop = &context->loop;
    if (until <= loop->now) return false;
    timer_set(&loop->timers, &context->shutdown.timer, MIN(until, loop->now + loop->timing.watch));
    return true;
}

void shutdown_step(convene_context *context) {
    /* A member that the job does not admit must not speak in the name of its rank. */
    bool is_refused = context->errors.failure == CONVENE_EREFUSED;
    if (context->state == CONTEXT_DRAINING) {
        if (!is_refused && waits_until(context, drain(context))) return;
        ops_each(context, end_op, &(enum ending){END_ALL});
        context->shutdown.looks_at = 0;
        context->state = CONTEXT_FLUSHING;
        SERVICES_EACH (service, context)
            if (service->on_stop) service->on_stop(context);
    }
    if (context->state == CONTEXT_FLUSHING && !is_refused) {
        if (waits_until(context, context->shutdown.looks_at) ||
            waits_until(context, flush(context, false)))
            return;
        flush(context, true);
        if (context->shutdown.loss)
            loop_log(&context->loop, CONVENE_LOG_ERROR, "lost in the shutdown: %s",
                     context->shutdown.loss);
        assert(!first_op(context));
        context->state = CONTEXT_LEAVING;
        diagnoses_close(context);
        overlay_leave(&context->overlay, leave_record_make(context));
    }
    if (context->state == CONTEXT_LEAVING &&
        waits_until(context, overlay_leave_step(&context->overlay)))
        return;
    if (context->state != CONTEXT_SHUT) shutdown_fall_silent(context);
    ops_each(context, conclude, NULL);
}

int convene_shutdown(convene_context *context, convene_op **op) {
    LOCK(context);
    if (op) *op = NULL;
    if (!context) return CONVENE_EINVAL;
    if (!op) return context_refuse(context, CONVENE_EINVAL, "shutdown: `op` is NULL");
    *op = op_new(context->groups.world, &shutdown_class, sizeof **op);
    if (!*op) return context_no_memory(context);
    shutdown_begin(context);
    if (context->state == CONTEXT_SHUT) conclude(*op, NULL);
    return CONVENE_OK;
}
