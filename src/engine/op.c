#include "engine/op.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>

/* This is about thirty years, which keeps sums of times far from overflow. */
#define TIMEOUT_MAX_MS INT64_C(1000000000000)

int op_check(convene_group *group, convene_op **op, const char *name) {
    if (op) *op = NULL;
    if (!group) return CONVENE_EINVAL;
    convene_context *context = group->context;
    if (!op) return context_refuse(context, CONVENE_EINVAL, "%s: `op` is NULL", name);
    /* A context that has failed still gives an operation, whose message says why. */
    if (context->state != CONTEXT_RUNNING &&
        (!context->errors.failure || context->state == CONTEXT_CLOSED))
        return context_refuse(context, CONVENE_ECLOSED, "%s: the context is shut down", name);
    if (context->ops.pending_count >= OPS_PENDING_MAX)
        return context_refuse(context, CONVENE_ELIMIT, "%s: %d operations are pending already",
                              name, OPS_PENDING_MAX);
    return CONVENE_OK;
}

static void on_timer(struct timer *timer) {
    convene_op *op = CONTAINER_OF(timer, convene_op, timer);
    op_hold(op);
    op->class->on_timer(op);
    op_unref(op);
}

static void call_back(struct deferred *deferred) {
    convene_op *op = CONTAINER_OF(deferred, convene_op, deferred);
    void (*done)(convene_op *, void *) = op->done;
    void *arg = op->arg;
    struct lock *lock = deferred->is_own ? NULL : op->context->lock;
    op->done = NULL;
    op_hold(op); /* another thread may free it meanwhile */
    int depth = lock_suspend(lock);
    done(op, arg);
    lock_resume(lock, depth);
    op_unref(op);
}

void *op_new(convene_group *group, const struct op_class *class, size_t size) {
    loop_tick(&group->context->loop);
    return op_new_now(group, class, size);
}

void *op_new_now(convene_group *group, const struct op_class *class, size_t size) {
    convene_context *context = group->context;
    convene_op *op = pool_zalloc(context_pool(context), size);
    if (!op) return NULL;
    op->class = class;
    op->context = context;
    op->group = group;
    op->status = CONVENE_EPENDING;
    op->references = 2;
    op->started_at = context->loop.now;
    op->deadline = op->started_at + group->settings.timeout;
    op->timer.fire = on_timer;
    op->deferred.run = call_back;
    group->references++;
    DL_APPEND(context->ops.pending, op);
    context->ops.pending_count++;
    op->serial = ++context->loop.counters[CONVENE_COUNT_OPS_STARTED];
    op_wake_at(op, op->deadline);
    return op;
}

void op_wake_at(convene_op *op, int64_t when) {
    struct loop *loop = &op->context->loop;
    if (op_is_pending(op))
        timer_set(&loop->timers, &op->timer,
                  op->deadline > loop->now ? MIN(when, op->deadline) : when);
}

bool op_is_stillborn(convene_op *op) {
    convene_context *context = op->context;
    struct report *abort = op->group->abort ? op->group->abort : context->groups.world->abort;
    if (abort) op_fail_by(op, abort, "");
    if (context->errors.failure)
        op_fail(op, context->errors.failure, "%s",
                context->errors.failure_text ? context->errors.failure_text : "");
    return !op_is_pending(op);
}

void op_unref(convene_op *op) {
    if (--op->references > 0) return;
    convene_group *group = op->group;
    if (op->class->destroy) op->class->destroy(op);
    if (op->made) convene_group_free(op->made);
    report_unref(op->report);
    pool_free(op->message);
    pool_free(op);
    group_unref(group);
}

void op_excuse(convene_context *context, struct report *report) {
    /* A member that has failed by itself closes for that reason. */
    if (context->errors.failure) report = NULL;
    if (report) report_hold(report);
    report_unref(context->ops.excuse);
    context->ops.excuse = report;
    context->ops.excuse_serial = context->loop.counters[CONVENE_COUNT_OPS_STARTED];
}

static void end(convene_op *op, int status) {
    convene_context *context = op->context;
    op->status = status;
    op->ended_at = context->loop.now;
    if (op->ended_at - op->started_at >= context->loop.timing.patience && !op->is_detached)
        context->ops.released_at = op->ended_at;
    timer_stop(&op->timer);
    DL_DELETE(context->ops.pending, op);
    context->ops.pending_count--;
    if (op->class->stop) op->class->stop(op);
    if (op->done) context_defer(context, &op->deferred);
    op_unref(op);
}

void op_succeed(convene_op *op) {
    if (!op_is_pending(op)) return;
    struct ops *ops = &op->context->ops;
    if (ops->excuse && op->serial > ops->excuse_serial && op->class->is_collective)
        op_excuse(op->context, NULL);
    end(op, CONVENE_OK);
}

void op_describe(const convene_op *op, struct text *text) {
    op->class->describe(op, text);
    text_add(text, " on ");
    group_describe(op->group, text);
}

static void add_seconds(struct text *text, int64_t time) {
    long long tenths = (time + 50 * MILLISECOND) / (100 * MILLISECOND);
    text_add(text, "%lld.%lld s", tenths / 10, tenths % 10); /* %f would follow the host's locale */
}

static void fail_because(convene_op *op, int status, const char *cause) {
    convene_context *context = op->context;
    char line[sizeof((convene_error){0}).text];
    struct text text = text_in(line, sizeof line);
    op_describe(op, &text);
    text_add(&text, " failed after ");
    add_seconds(&text, context->loop.now - op->started_at);
    text_add(&text, ": %s", *cause ? cause : convene_strerror(status));
    op->message = pool_strdup(context_pool(context), line);
    context->loop.counters[CONVENE_COUNT_OPS_FAILED]++;
    loop_log(&context->loop, status == CONVENE_ECLOSED ? CONVENE_LOG_INFO : CONVENE_LOG_ERROR, "%s",
             line);
    if (context->state == CONTEXT_DRAINING && op->is_detached && op_delivers(op))
        context_note_loss(context, status, line);
    end(op, status);
}

/* The report of a shrink that succeeds fails those who are left out. They came too late, or else
 * the quorum could not reach them. */
static int status_of_left_out(const convene_context *context, const struct report *decision) {
    convene_fate fate = report_fate(decision, context->settings.rank);
    bool is_late = fate == CONVENE_LATE || fate == CONVENE_UNSEEN;
    return is_late || !context->settings.quorum ? CONVENE_ETIMEDOUT : CONVENE_EQUORUM;
}

void op_fail_by(convene_op *op, struct report *report, const char *note) {
    if (!op_is_pending(op)) return;
    assert(!op->report);
    op->report = report_hold(report);
    /* A failure that the host does not see is not why it closes. A service also fails for a member
     * that has merely finished and left, which excuses nothing. */
    if (!op->is_detached &&
        (report->series < SERIES_GET || rankset_is_empty(&report->fates[CONVENE_LEFT])))
        op_excuse(op->context, report);
    char cause[REPORT_TEXT_MAX + 64];
    struct text text = text_in(cause, sizeof cause);
    if (report->series == SERIES_ABORT)
        text_add(&text, "aborted by rank %d with code %d: ", report->rank, report->code);
    text_add(&text, "%s", report->text);
    if (*note) text_next(&text);
    text_add(&text, "%s", note);
    fail_because(op, report->status ? report->status : status_of_left_out(op->context, report),
                 cause);
}

void op_fail(convene_op *op, int status, const char *format, ...) {
    if (!op_is_pending(op)) return;
    char cause[REPORT_TEXT_MAX];
    va_list args;
    va_start(args, format);
    vsnprintf(cause, sizeof cause, format, args);
    va_end(args);
    fail_because(op, status, cause);
}

/* Any operation may end during a visit, so the place is kept by a marker in the list. */
void ops_each(convene_context *context, void (*visit)(convene_op *op, void *arg), void *arg) {
    convene_op here = {0};
    convene_op last = {0};
    DL_PREPEND(context->ops.pending, &here);
    DL_APPEND(context->ops.pending, &last);
    for (convene_op *op; (op = here.next) != &last;) {
        DL_DELETE(context->ops.pending, &here);
        DL_APPEND_ELEM(context->ops.pending, op, &here);
        if (!op->class) continue; /* the marker of an outer walk */
        op_hold(op);
        visit(op, arg);
        op_unref(op);
    }
    DL_DELETE(context->ops.pending, &here);
    DL_DELETE(context->ops.pending, &last);
}

int convene_then(convene_op *op, void (*done)(convene_op *op, void *arg), void *arg) {
    LOCK_OF(op);
    if (!op) return CONVENE_EINVAL;
    if (op->context->state == CONTEXT_CLOSED) return CONVENE_ECLOSED;
    op->done = done;
    op->arg = arg;
    context_undefer(op->context, &op->deferred);
    if (done && !op_is_pending(op)) context_defer(op->context, &op->deferred);
    return CONVENE_OK;
}

int convene_op_set_timeout(convene_op *op, int64_t milliseconds) {
    LOCK_OF(op);
    if (!op) return CONVENE_EINVAL;
    if (milliseconds < 0)
        return context_refuse(op->context, CONVENE_EINVAL, "the timeout, %lld ms, is negative",
                              (long long)milliseconds);
    if (!op_is_pending(op)) return CONVENE_OK;
    op->deadline = op->started_at + MIN(milliseconds, TIMEOUT_MAX_MS) * MILLISECOND;
    timer_set_by(&op->context->loop.timers, &op->timer, op->deadline);
    if (op->class->on_deadline) op->class->on_deadline(op);
    return CONVENE_OK;
}

int convene_cancel(convene_op *op) {
    LOCK_OF(op);
    if (!op) return CONVENE_EINVAL;
    if (!op_is_pending(op)) return CONVENE_OK;
    loop_tick(&op->context->loop);
    if (op->class->on_cancel) op->class->on_cancel(op);
    op_fail(op, CONVENE_ECANCELED, "cancelled by rank %d", op->context->settings.rank);
    return CONVENE_OK;
}

void convene_op_free(convene_op *op) {
    LOCK_OF(op);
    if (!op) return;
    op->is_detached = true;
    op->done = NULL;
    context_undefer(op->context, &op->deferred);
    if (op_is_pending(op) && op->class->on_free) op->class->on_free(op);
    op_unref(op);
}

int convene_op_status(const convene_op *op) {
    LOCK_OF(op);
    return op ? op->status : CONVENE_EINVAL;
}

const char *convene_op_message(const convene_op *op) {
    LOCK_OF(op);
    return op && op->message ? op->message : convene_strerror(convene_op_status(op));
}

convene_fate convene_op_fate(const convene_op *op, int rank) {
    LOCK_OF(op);
    if (!op || !op->report || rank < 0 || rank >= op->group->size) return CONVENE_PRESENT;
    return report_fate(op->report, group_to_world(op->group, rank));
}

convene_group *convene_op_group(convene_op *op) {
    LOCK_OF(op);
    convene_group *group = op ? op->made : NULL;
    if (group) op->made = NULL;
    return group;
}

const void *convene_result(const convene_op *op, int rank, size_t *size) {
    LOCK_OF(op);
    size_t found = 0;
    const void *block = NULL;
    if (op && (!op_is_pending(op) || op->class->has_early_results) && op->class->result &&
        rank >= 0 && rank < op->group->size)
        block = op->class->result(op, rank, &found);
    if (size) *size = block ? found : 0;
    return block;
}

int convene_op_owner(const convene_op *op) {
    LOCK_OF(op);
    if (!op || !op->class->owner) return CONVENE_EINVAL;
    int rank = op->class->owner(op);
    return rank >= 0 ? rank : CONVENE_ENOTFOUND;
}

int convene_result_copy(const convene_op *op, void *into, size_t capacity, size_t *total) {
    LOCK_OF(op);
    if (total) *total = 0;
    if (!op || (!into && capacity)) return CONVENE_EINVAL;
    if (op->status != CONVENE_OK) return op->status;
    size_t needed = 0;
    for (int rank = 0; rank < op->group->size; rank++) {
        size_t size;
        const void *block = convene_result(op, rank, &size);
        if (into && block && needed + size <= capacity) memcpy((char *)into + needed, block, size);
        needed += size;
    }
    if (total) *total = needed;
    if (needed <= capacity || !into) return CONVENE_OK;
    return context_refuse(op->context, CONVENE_ELIMIT,
                          "the result has %zu bytes, and there is room for %zu", needed, capacity);
}

static void describe_pending(const convene_op *op, struct text *text) {
    int64_t now = loop_clock(&op->context->loop);
    struct rankset awaited = {.pool = context_pool(op->context)};
    text_add(text, ": pending for ");
    add_seconds(text, now - op->started_at);
    text_add(text, " of ");
    add_seconds(text, op->deadline - op->started_at);
    if (op->class->inspect) text_add(text, ", %s", op->class->inspect(op, &awaited));
    if (!rankset_is_empty(&awaited)) {
        text_add(text, ", waiting for ");
        describe_ranks(&awaited, text);
    }
    rankset_clear(&awaited);
}

int convene_op_dump(const convene_op *op, char *text, size_t capacity) {
    LOCK_OF(op);
    if (!op || (!text && capacity)) return CONVENE_EINVAL;
    struct text line = text_in(text, capacity);
    if (op->message) {
        text_add(&line, "%s", op->message);
        return (int)line.length;
    }
    op_describe(op, &line);
    if (op_is_pending(op)) {
        describe_pending(op, &line);
    } else {
        text_add(&line, ": %s after ", convene_strerror(op->status));
        add_seconds(&line, op->ended_at - op->started_at);
    }
    return (int)line.length;
}
