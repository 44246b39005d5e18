/* From wire-up to the parts of the core: messages by their type, and news of members. */
#include <sched.h>

#include "engine/flow.h"
#include "engine/rollcall.h"
#include "engine/service.h"

static int on_collective_message(convene_context *context, struct link *link,
                                 const struct arrival *arrival) {
    if (arrival->head_size < HEAD_SIZE) return CONVENE_EPROTOCOL;
    switch (arrival->head[0]) {
    case MESSAGE_BLOCK:
        return collective_on_block(context, link, arrival->head, arrival->body, arrival->size);
    case MESSAGE_CHECK: collective_on_check(context, arrival->head); return CONVENE_OK;
    default: return flow_on_signal(context, link, arrival->head);
    }
}

static int on_message(void *arg, struct link *link, const struct arrival *arrival) {
    convene_context *context = arg;
    unsigned char type = arrival->head[0];
    if (type <= MESSAGE_GO) return on_collective_message(context, link, arrival);
    if (type >= MESSAGE_SERVICE) return services_on_message(context, link, arrival);
    if (!arrival->body) return CONVENE_ENOMEM;
    switch (type) {
    case MESSAGE_ASK: return sweep_on_ask(context, link, arrival);
    case MESSAGE_ANSWER: return sweep_on_answer(context, link, arrival->body);
    case MESSAGE_ALARM: return inquiry_on_alarm(context, link, arrival->body);
    case MESSAGE_VERDICT: return inquiry_on_verdict(context, arrival->body);
    default: return CONVENE_EPROTOCOL;
    }
}

static bool wants(void *arg, struct link *link, const struct arrival *arrival) {
    if (arrival->head[0] != MESSAGE_BLOCK) return true;
    return arrival->head_size >= HEAD_SIZE &&
           collective_wants(arg, link, arrival->head, arrival->size);
}

void context_on_sweep(struct sweep *sweep) {
    if (sweep->request.kind >= SWEEP_SERVICE)
        services_on_sweep(sweep);
    else
        inquiry_on_sweep(sweep);
}

static void write_summary(void *arg, const uint64_t *hosts, struct writer *summary) {
    write_layout(summary, hosts, ((convene_context *)arg)->settings.size);
}

static int crowding(const convene_context *context) {
    cpu_set_t cpus;
    if (context->loop.epoll < 0 || sched_getaffinity(0, sizeof cpus, &cpus) != 0) return INT32_MAX;
    return (layout_sharing(context->layout, context->settings.rank) - 1) / CPU_COUNT(&cpus) + 1;
}

static int on_settled(void *arg, struct reader *summary) {
    convene_context *context = arg;
    if (context->layout) return CONVENE_OK;
    context->layout = read_layout(summary, context_pool(context), context->settings.size);
    if (!context->layout) return summary->failed ? CONVENE_EPROTOCOL : CONVENE_ENOMEM;
    context->crowding = crowding(context);
    context_notify(context, CONVENE_EVENT_JOINED, NULL);
    /* Not at once: wire-up has yet to tell the members below. */
    context->needs_beginning = true;
    loop_within(&context->loop, &context->review, 0);
    return CONVENE_OK;
}

static void on_news(void *arg, convene_fate fate, const struct rankset *ranks) {
    convene_context *context = arg;
    context_notify(context,
                   fate == CONVENE_DEAD   ? CONVENE_EVENT_DEAD
                   : fate == CONVENE_LEFT ? CONVENE_EVENT_LEFT
                                          : CONVENE_EVENT_REJOINED,
                   ranks);
    if (fate == CONVENE_PRESENT) groups_on_rejoined(context, ranks);
    if (fate == CONVENE_DEAD)
        loop_log(&context->loop, CONVENE_LOG_WARNING, "rank %d is dead", rankset_next(ranks, -1));
    context->departures++;
    loop_within(&context->loop, &context->review, 0);
}

static void on_gone(void *arg, struct link *link) {
    convene_context *context = arg;
    context->departures++;
    loop_within(&context->loop, &context->review, 0);
    if (!link) return;
    flow_on_ended(context, link);
    sweeps_on_ended(context, link);
    services_on_ended(context, link);
}

static void tell_of_departure(convene_op *op, void *arg) {
    (void)arg;
    if (op->class->on_departure) op->class->on_departure(op);
}

static void fail_with_context(convene_op *op, void *arg) {
    (void)arg;
    if (!op->class->outlasts_shutdown) op_is_stillborn(op);
}

/* What must not happen in the middle of a link's or a state machine's work. */
void context_review(struct timer *timer) {
    convene_context *context = CONTAINER_OF(timer, convene_context, review);
    if (context->failure && context->state == CONTEXT_RUNNING) {
        ops_each(context, fail_with_context, NULL);
        context_notify(context, CONVENE_EVENT_FAILED, NULL);
        shutdown_begin(context);
    }
    if (context->needs_beginning) {
        context->needs_beginning = false;
        /* What wire-up needed grows with the job, and will not be needed again. */
        pool_trim(context_pool(context));
        collectives_on_settled(context);
    }
    if (context->departures_seen != context->departures) {
        context->departures_seen = context->departures;
        ops_each(context, tell_of_departure, NULL);
        inquiries_on_departure(context);
        services_on_departure(context);
    }
    if (context->needs_pruning) {
        context->needs_pruning = false;
        flow_prune(context);
    }
}

static void on_failure(void *arg, int status, const char *text) { context_fail(arg, status, text); }

static const char *setting(void *arg, const char *key) {
    return settings_text(&((convene_context *)arg)->settings, key);
}

const struct wireup_owner context_as_owner = {.write_summary = write_summary,
                                              .on_settled = on_settled,
                                              .on_news = on_news,
                                              .on_gone = on_gone,
                                              .brief = rulings_brief,
                                              .write_farewell = shutdown_write_farewell,
                                              .wants = wants,
                                              .on_message = on_message,
                                              .on_failure = on_failure,
                                              .setting = setting};
