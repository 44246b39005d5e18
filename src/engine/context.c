/* Gives the rest of the engine the context's errors, and its callbacks to the host. */
#include "engine/context.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>

#include "engine/lock.h"
#include "engine/sharing.h"

/* A member that has made no progress for this long reads its input before it starts a call. */
#define AWAY (20 * MILLISECOND)

void context_unref(convene_context *context) {
    if (--context->references > 0) return;
    if (context->lock) context->lock->context = NULL;
    pool_free(context);
}

/* With a progress thread, the context's text may be replaced at any time, so each thread keeps its
 * own. */
static _Thread_local struct {
    uint64_t incarnation; /* identifies the context that refused this thread's call */
    char text[sizeof((convene_error){0}).text];
} own_error;

const char *context_last_error(const convene_context *context) {
    const struct errors *errors = &context->errors;
    const char *text =
        errors->last_text ? errors->last_text : convene_strerror(errors->last_status);
    if (!context->lock) return text;
    if (errors->failure || own_error.incarnation != context->links.incarnation) {
        own_error.incarnation = 0;
        snprintf(own_error.text, sizeof own_error.text, "%s", text);
    }
    return own_error.text;
}

int context_refuse(convene_context *context, int status, const char *format, ...) {
    if (context->state == CONTEXT_CLOSED) return status;
    char line[sizeof((convene_error){0}).text];
    va_list args;
    va_start(args, format);
    vsnprintf(line, sizeof line, format, args);
    va_end(args);
    pool_free(context->errors.last_text);
    context->errors.last_text = pool_strdup(context_pool(context), line);
    context->errors.last_status = status;
    if (context->lock) {
        own_error.incarnation = context->links.incarnation;
        memcpy(own_error.text, line, strlen(line) + 1);
    }
    loop_log(&context->loop, CONVENE_LOG_ERROR, "%s", line);
    return status;
}

int context_no_memory(convene_context *context) {
    return context_refuse(context, CONVENE_ENOMEM, "%s", convene_strerror(CONVENE_ENOMEM));
}

void context_fail(convene_context *context, int status, const char *text) {
    struct errors *errors = &context->errors;
    if (errors->failure || context->state != CONTEXT_RUNNING) return;
    errors->failure = status < 0 && status != CONVENE_EPENDING ? status : CONVENE_ESYSTEM;
    errors->failure_text = pool_strdup(context_pool(context), text);
    report_unref(context->ops.excuse);
    context->ops.excuse = NULL;
    context_refuse(context, errors->failure, "%s", text);
    loop_within(&context->loop, &context->review.timer, 0);
}

static struct deferred **list_for(convene_context *context, const struct deferred *deferred) {
    return deferred->is_own && context->lock ? &context->callbacks.own : &context->callbacks.due;
}

void context_defer(convene_context *context, struct deferred *deferred) {
    if (!deferred->prev) DL_APPEND(*list_for(context, deferred), deferred);
}

void context_undefer(convene_context *context, struct deferred *deferred) {
    if (!deferred->prev) return;
    DL_DELETE(*list_for(context, deferred), deferred);
    deferred->prev = NULL;
}

bool context_has_callbacks(const convene_context *context) {
    return !context->callbacks.close_wanted &&
           (context->callbacks.due ||
            atomic_load_explicit(&context->posts.stack, memory_order_relaxed));
}

static int64_t boards_due(const convene_context *context) {
    int64_t due = CONVENE_NEVER;
    for (const struct share *share = context->sharing.shares; share; share = share->next) {
        if (share->board && !board_may_sleep(share->board)) return 0;
        if (share->board && share->board->owes_rings) due = context->loop.now + MILLISECOND;
    }
    return due;
}

int64_t context_due(const convene_context *context) {
    int64_t due = context->callbacks.own ? 0 : timers_next(&context->loop.timers);
    int64_t on_boards = boards_due(context);
    due = MIN(due, on_boards);
    for (int route = 0; route < ROUTES; route++) {
        int64_t wanted = port_deadline(&context->links.ports[route].port);
        due = MIN(due, wanted);
    }
    return due;
}

int context_milliseconds_until(const convene_context *context, int64_t due) {
    if (due == CONVENE_NEVER) return -1;
    int64_t left = due - loop_clock(&context->loop);
    return left <= 0 ? 0 : (int)MIN((left - 1) / MILLISECOND + 1, INT_MAX);
}

void context_take_in(convene_context *context, int milliseconds) {
    loop_poll(&context->loop, milliseconds);
    context->spin.turned_at = context->loop.now;
    for (int route = 0; route < ROUTES; route++) port_progress(&context->links.ports[route].port);
}

void context_catch_up(convene_context *context) {
    if (loop_tick(&context->loop) - context->spin.turned_at >= AWAY) context_take_in(context, 0);
}

static bool find_host(void *arg, int rank, char host[WIRE_HOST_MAX]) {
    return bootstrap_host(&((const convene_context *)arg)->bootstrap, rank, host);
}

struct host_names context_hosts(convene_context *context, const struct tally *const *tally) {
    return (struct host_names){tally, tally != NULL, find_host, context};
}

void context_note_loss(convene_context *context, int status, const char *text) {
    if (context->shutdown.losses++ > 0) return;
    context->shutdown.loss_status = status;
    context->shutdown.loss = pool_strdup(context_pool(context), text);
}
