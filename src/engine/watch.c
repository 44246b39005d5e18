/* What a collective does while it waits: it probes those it waits for, so that their condition is
 * known; and it raises an alarm when a member is gone, calls differ, or its deadline passes. */
#include "engine/flow.h"
#include "engine/rollcall.h"

/* After so long, it shows its call to those it waits for, who may be waiting for it. */
#define CHECK_AFTER (400 * MILLISECOND)
enum { PROBES_MOST = 256 };

void collective_awaited(const struct collective *collective, struct rankset *ranks) {
    const convene_op *op = &collective->op;
    if (!collective->has_begun) return;
    struct rankset own = {.pool = ranks->pool};
    collective->class->awaited(collective->machine, &own);
    group_set_to_world(op->group, &own, ranks);
    rankset_clear(&own);
    if (collective->record->unsent > 0) flow_blocked_on(op->context, collective->record, ranks);
    if (collective->record->dropped && collective->call[0] == COLL_GATHER)
        rankset_add(ranks, collective->last_receiver);
}

void collective_vouched(const struct collective *collective, struct rankset *ranks) {
    struct rankset own = {.pool = ranks->pool};
    collective->class->vouched(collective->machine, &own);
    group_set_to_world(collective->op.group, &own, ranks);
    rankset_clear(&own);
}

void collective_doubt(struct collective *collective) {
    if (collective->is_doubted) return;
    collective->is_doubted = true;
    inquiry_raise(collective->op.group, collective->number, false);
}

static bool awaits_one_gone(const struct collective *collective) {
    convene_context *context = collective->op.context;
    struct rankset awaited = {.pool = context_pool(context)};
    collective_awaited(collective, &awaited);
    rankset_keep_only(&awaited, &context->wireup.roster.gone);
    bool found = false;
    RANKSET_EACH (rank, &awaited) found |= wireup_is_gone(&context->wireup, rank);
    rankset_clear(&awaited);
    return found;
}

struct verdict *verdict_on_restart(const convene_group *group, uint64_t number) {
    const struct rankset fates[FATES] = {[CONVENE_DEAD] = group->restarted};
    return verdict_blaming(group->context, &(struct docket){group->id, number}, CONVENE_EPEER,
                           fates, NULL, "after a rejoin, collectives need a new group");
}

void collective_on_departure(convene_op *op) {
    struct collective *collective = (struct collective *)op;
    if (!rankset_is_empty(&op->group->restarted)) {
        inquiry_concede(op->group, verdict_on_restart(op->group, collective->number));
        return;
    }
    if (collective->is_doomed ||
        !rankset_overlaps(&op->context->wireup.roster.gone, &op->group->members))
        return;
    if (!awaits_one_gone(collective)) {
        timer_set_by(&op->context->loop.timers, &op->timer, op->context->loop.now + WATCH_FIRST);
        return;
    }
    collective->is_doomed = true;
    inquiry_raise(op->group, collective->number, false);
}

void collective_on_start(struct collective *collective) {
    convene_op *op = &collective->op;
    if (op_is_pending(op)) collective_on_departure(op);
    /* A roll call that could not tell without this member can now. */
    if (op_is_pending(op) &&
        inquiry_is_open(op->context, &(struct docket){op->group->id, collective->number}))
        collective_doubt(collective);
}

static void probe(struct collective *collective, bool with_check) {
    convene_context *context = collective->op.context;
    struct rankset awaited = {.pool = context_pool(context)};
    collective_awaited(collective, &awaited);
    if (!wireup_is_settled(&context->wireup) && context->wireup.uplink >= 0)
        rankset_add(&awaited, context->wireup.uplink);
    int count = 0;
    RANKSET_EACH (rank, &awaited) {
        struct link *link = count++ < PROBES_MOST ? wireup_link(&context->wireup, rank) : NULL;
        if (!link) break;
        if (with_check && collective->has_begun) collective_send_check(collective, link);
        link_probe(link);
    }
    rankset_clear(&awaited);
}

/* Those that wait for a member that is gone may not have made the call yet; a roll call can tell
 * whether the others wait in vain. */
static void suspect_the_gone(struct collective *collective) {
    convene_op *op = &collective->op;
    if (collective->departures == op->context->departures) return;
    collective->departures = op->context->departures;
    if (rankset_overlaps(&op->context->wireup.roster.gone, &op->group->members))
        inquiry_raise(op->group, collective->number, false);
}

void op_await_verdict(convene_op *op, uint64_t number) {
    int64_t now = op->context->loop.now;
    if (op->overdue_until && now >= op->overdue_until) {
        op_fail(op, CONVENE_ETIMEDOUT, "the deadline passed, and the roll call came to no verdict");
        return;
    }
    if (!op->overdue_until) {
        op->overslept = now - op->timer.due >= op->context->settings.grace;
        op->overdue_until = now + inquiry_time(op->group);
    }
    op_wake_at(op, op->overdue_until);
    inquiry_raise(op->group, number, true);
}

void collective_on_timer(convene_op *op) {
    struct collective *collective = (struct collective *)op;
    int64_t now = op->context->loop.now;
    int64_t waited = now - op->started_at;
    bool with_check = waited >= CHECK_AFTER && !collective->is_checked;
    collective->is_checked |= with_check;
    if (!collective->is_late) op->context->waited_at = now;
    probe(collective, with_check);
    if (now >= op->deadline) {
        op_await_verdict(op, collective->number);
        return;
    }
    op_wake_at(op, now + MIN(MAX(waited, WATCH_FIRST), WATCH_MOST));
    if (!collective->is_doomed && awaits_one_gone(collective)) collective_on_departure(op);
    if (op_is_pending(op)) suspect_the_gone(collective);
    /* Only the others know whether its predecessor used this group. */
    if (op_is_pending(op) && with_check &&
        wireup_life(&op->context->wireup, op->context->settings.rank))
        collective_doubt(collective);
}
