/* Makes a member's answer to an inspection. */
#include <stdio.h>

#include "service/inspect/inspect.h"

enum { OPS_LOOKED_AT = 4096, OPS_REPORTED = 32, LINKS_REPORTED = 512 };
/* The chosen member waits this long for the answers to its pings, and checks for them this
 * often. */
#define PING_TIME (200 * MILLISECOND)
#define PING_LOOK (20 * MILLISECOND)

struct held_survey {
    struct held_survey *prev, *next;
    convene_context *context;
    struct multicast *multicast;
    struct timer timer;
};

/* Rounds to three digits, so that the ages of many members merge into few statements. */
static int64_t round_age(int64_t age) {
    int64_t unit = 10 * MILLISECOND;
    while (age / unit >= 1000) unit *= 10;
    return age - age % unit;
}

static void say_operation(const convene_op *op, bool is_chosen, struct tally *tally) {
    const convene_context *context = op->context;
    const struct rankset *self = RANKSET_OF(context->settings.rank);
    struct rankset members = {.pool = tally->pool};
    struct blocker blocker = {.members = &members};
    blocker_of_op(&blocker, op);
    wire_state(tally, KEY_OPERATION, wire_blocker, &blocker, self);
    wire_state(tally, KEY_AGE, wire_op_age,
               &(struct op_age){blocker.id, round_age(context->loop.now - op->started_at)},
               RANKSET_OF(0));
    rankset_clear(&members);
    if (!is_chosen) return;
    char line[400] = {KEY_DUMP};
    convene_op_dump(op, line + 1, sizeof line - 1);
    tally_add_all(tally, line, strlen(line), self);
}

/* Reports the oldest operation of each kind on each group. */
static void say_operations(const convene_context *context, bool is_chosen, struct tally *tally) {
    const convene_op *said[OPS_REPORTED];
    int count = 0, looked = 0;
    for (const convene_op *op = context->ops.pending;
         op && count < OPS_REPORTED && looked++ < OPS_LOOKED_AT; op = op->next) {
        if (!op->class || !op->class->blocker) continue;
        int i = 0;
        while (i < count && (said[i]->group != op->group || said[i]->class != op->class)) i++;
        if (i < count) continue;
        said[count++] = op;
        say_operation(op, is_chosen, tally);
    }
}

/* A member that is down cannot name its host, so its neighbours do. */
static void say_hosts(const convene_context *context, struct tally *tally) {
    char key[1 + WIRE_HOST_MAX];
    snprintf(key, sizeof key, "%c%s", KEY_HOST, context->settings.host);
    tally_add(tally, key, strlen(key), context->settings.rank);
    LINKS_EACH (link, &context->links)
        if (rankset_has(&context->membership.table.down, link->rank))
            absence_add_host(tally, link->rank, link->host);
}

static const char *state_of(const struct link *link) {
    if (link_is_open(link)) return "open";
    if (link_has_ended(link)) return "ended";
    if (link->state == LINK_PARKED) return "idle";
    return link->state == LINK_NEW ? "connecting" : "broken";
}

static void say_link(const struct link *link, struct tally *tally) {
    struct link_report report = {.rank = link->rank,
                                 .sent = link->counts.sent,
                                 .received = link->counts.received,
                                 .resent = link->counts.resent,
                                 .round_trip = link->round_trip};
    snprintf(report.state, sizeof report.state, "%s", state_of(link));
    snprintf(report.host, sizeof report.host, "%s", link->host ? link->host : "");
    for (int lane = 0; lane < LANES; lane++) {
        for (const struct message *at = link->streams[lane].first; at; at = at->next) {
            report.queued_messages++;
            report.queued_bytes += at->size;
        }
    }
    wire_state(tally, KEY_LINK, wire_link_report, &report, RANKSET_OF(link->links->options.rank));
}

/* Links with a queue come first, then the open ones, and then the rest. */
static int precedence(const struct link *link) {
    if (!link_is_flushed(link, LANE_CONTROL) || !link_is_flushed(link, LANE_DATA)) return 0;
    return link_is_open(link) ? 1 : 2;
}

static void say_links(const convene_context *context, struct tally *tally) {
    int count = 0;
    for (int pass = 0; pass < 3; pass++)
        LINKS_EACH (link, &context->links)
            if (precedence(link) == pass && count++ < LINKS_REPORTED) say_link(link, tally);
}

static void answer(convene_context *context, struct multicast *multicast, bool is_chosen) {
    struct tally *tally = &multicast->tally;
    say_hosts(context, tally);
    say_operations(context, is_chosen, tally);
    waits_report(context, tally);
    if (is_chosen) say_links(context, tally);
    if (context->state != CONTEXT_RUNNING)
        tally_say(tally, KEY_CLOSING, RANKSET_OF(context->settings.rank));
    multicast_answer(multicast);
}

static void release(struct held_survey *held) {
    DL_DELETE(held->context->inspections.held, held);
    timer_stop(&held->timer);
    multicast_unref(held->multicast);
    pool_free(held);
}

/* Also pings the links that have opened meanwhile, such as those for the survey itself. */
static bool lacks_round_trip(const convene_context *context) {
    bool lacks = false;
    LINKS_EACH (link, &context->links) {
        if (!link->timed_at) link_time_round_trip(link);
        lacks |= link_is_open(link) && !link->round_trip;
    }
    return lacks;
}

static void on_pinged(struct timer *timer) {
    struct held_survey *held = CONTAINER_OF(timer, struct held_survey, timer);
    struct loop *loop = &held->context->loop;
    int64_t waited = loop->now - held->multicast->started_at;
    if (!held->multicast->is_over && waited < MIN(PING_TIME, held->multicast->grace / 2) &&
        lacks_round_trip(held->context)) {
        loop_after(loop, timer, PING_LOOK);
        return;
    }
    if (!held->multicast->is_over) answer(held->context, held->multicast, true);
    release(held);
}

static void answer_after_pings(convene_context *context, struct multicast *multicast) {
    struct held_survey *held = pool_alloc(context_pool(context), sizeof *held);
    if (!held) {
        answer(context, multicast, true);
        return;
    }
    *held =
        (struct held_survey){.context = context, .multicast = multicast, .timer.fire = on_pinged};
    multicast_hold(multicast);
    DL_APPEND(context->inspections.held, held);
    loop_after(&context->loop, &held->timer, MIN(PING_LOOK, multicast->grace / 2));
    LINKS_EACH (link, &context->links) link_time_round_trip(link);
}

void survey_on_multicast(convene_context *context, struct multicast *multicast) {
    struct inspect_request request;
    if (wire_decode(NULL, context->settings.size, multicast->request.payload, wire_inspect_request,
                    &request) != CONVENE_OK) {
        multicast_answer(multicast);
        return;
    }
    if (!request.is_survey) {
        status_report(context, &request.id, &multicast->tally);
        multicast_answer(multicast);
        return;
    }
    multicast->condense = waits_condense;
    if (request.chosen == context->settings.rank)
        answer_after_pings(context, multicast);
    else
        answer(context, multicast, false);
}

void surveys_close(convene_context *context) {
    while (context->inspections.held) release(context->inspections.held);
}
