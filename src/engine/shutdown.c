/* Shutting down: operations end, what others still need is passed on, and wire-up says goodbye. */
#include "engine/rollcall.h"
#include "engine/service.h"

static void describe(const convene_op *op, struct text *text) {
    (void)op;
    text_add(text, "shutdown");
}

/* It is bounded by `linger` and the grace, not by a deadline of its own. */
static void on_timer(convene_op *op) { (void)op; }

static const struct op_class shutdown_class = {
    .describe = describe, .on_timer = on_timer, .outlasts_shutdown = true};

static void wake(struct timer *timer) { (void)timer; /* shutdown_step follows every turn */ }

static void end_unless_detached(convene_op *op, void *arg) {
    bool also_detached = arg;
    if (!op->class->outlasts_shutdown && (also_detached || !op->is_detached))
        op_fail(op, CONVENE_ECLOSED, "this member shut down");
}

static void note_progress(convene_context *context) {
    for (convene_group *group = context->groups; group; group = group->hh.next)
        if (group->is_made) group_note_progress(group);
    group_note_progress(context->world);
}

void shutdown_begin(convene_context *context) {
    if (context->state != CONTEXT_RUNNING) return;
    loop_tick(&context->loop);
    context->state = CONTEXT_DRAINING;
    ops_each(context, end_unless_detached, NULL);
    context->drain.fire = wake;
    context->drain_until =
        context->loop.now + MIN(context->settings.grace / 2, context->settings.linger);
    loop_after(&context->loop, &context->drain, 0);
}

void shutdown_write_farewell(void *arg, struct writer *farewell) {
    const convene_context *context = arg;
    write_u8(farewell, context->failed_at != 0 && !context->failure);
    for (size_t i = 0; i < RECENT_GROUPS && context->recent_groups[i].group; i++) {
        const struct group_progress *progress = &context->recent_groups[i];
        write_u64(farewell, progress->group);
        write_u64(farewell, progress->unfinished);
        write_blob(farewell, progress->calls, (size_t)progress->call_count * CALL_SIZE);
    }
}

static bool is_draining(convene_context *context) {
    if (context->failure == CONVENE_EREFUSED) return false; /* its word counts for nothing */
    bool is_busy = services_drain(context) || sweeps_are_forwarding(context) ||
                   inquiries_are_unheard(context) || inquiries_are_deciding(context);
    for (const convene_op *op = context->pending; op && !is_busy; op = op->next)
        is_busy = !op->class->outlasts_shutdown;
    return is_busy;
}

static bool expects_all_to_join(const convene_context *context) {
    return context->has_succeeded && !context->failed_at && !context->failure &&
           !context->has_called_unseen;
}

static void succeed(convene_op *op, void *arg) {
    (void)arg;
    op_succeed(op);
}

void shutdown_step(convene_context *context) {
    if (context->state == CONTEXT_DRAINING) {
        /* Another coordinator would have to start afresh, and the others' wait would double. */
        int64_t until =
            context->drain_until + (inquiries_are_deciding(context) ? context->settings.grace : 0);
        if (is_draining(context) && context->loop.now < until) {
            timer_set(&context->loop.timers, &context->drain, until);
            return;
        }
        timer_stop(&context->drain);
        ops_each(context, end_unless_detached, context);
        note_progress(context);
        inquiries_close(context);
        context->state = CONTEXT_LEAVING;
        wireup_leave(&context->wireup, context->settings.linger, context->settings.grace,
                     expects_all_to_join(context));
    }
    /* One that the job does not admit must not say goodbye in the name of its rank. */
    if (context->state == CONTEXT_LEAVING &&
        (context->failure == CONVENE_EREFUSED || wireup_leave_step(&context->wireup))) {
        context->state = CONTEXT_SHUT;
        inquiries_close(context);
        sweeps_close(context);
        wireup_fall_silent(&context->wireup);
    }
    if (context->state == CONTEXT_SHUT) ops_each(context, succeed, NULL);
}

int convene_shutdown(convene_context *context, convene_op **op) {
    if (op) *op = NULL;
    if (!context) return CONVENE_EINVAL;
    if (!op) return context_refuse(context, CONVENE_EINVAL, "shutdown: `op` is NULL");
    *op = op_new(context->world, &shutdown_class, sizeof **op);
    if (!*op) return context_no_memory(context);
    shutdown_begin(context);
    if (context->state == CONTEXT_SHUT) op_succeed(*op);
    return CONVENE_OK;
}

void convene_close(convene_context *context) {
    if (!context) return;
    context->close_wanted = true;
    if (context->in_callback) return;
    context->is_closing = true;
    shutdown_begin(context);
    while (context->state != CONTEXT_SHUT && context_wait_turn(context)) continue;
    context_destroy(context);
}
