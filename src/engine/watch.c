/* Watches a group whose collectives wait. It probes the members that the oldest of them need, so
 * that their condition is known. It also shows them its calls, so that a mismatch is found. It asks
 * for a diagnosis when a needed member is down. */
#include "engine/diagnosis.h"
#include "engine/flow.h"
#include "engine/sharing.h"

enum { WATCHED_MOST = 16, PROBES_MOST = 256 };

void collective_awaited(const struct collective *collective, struct rankset *ranks) {
    const convene_op *op = &collective->op;
    if (collective_is_held(collective)) {
        for (int rank = 0; rank < op->group->size; rank++)
            if (!board_is_seated(op->group->share->board, rank))
                rankset_add(ranks, group_to_world(op->group, rank));
        return;
    }
    if (collective_awaits_census(collective)) {
        census_add_uncounted(&op->context->bootstrap, &op->group->members, ranks);
        return;
    }
    if (!collective->has_begun) {
        const struct table *table = &op->context->membership.table;
        rankset_add_all(ranks, &table->down);
        /* Members that left may have finished a bcast, a gather or a scatter, and owe this member
         * nothing. */
        if (!collective->synchronizes) rankset_remove_all(ranks, &table->left);
        if (op->context->settings.elastic && knows_restarts(op->context))
            rankset_keep_only(ranks, &op->group->members);
        else
            bootstrap_awaited(&op->context->bootstrap, ranks);
        return;
    }
    struct rankset own = {.pool = ranks->pool};
    collective->class->awaited(collective->machine, &own);
    group_set_to_world(op->group, &own, ranks);
    rankset_clear(&own);
    if (collective->record->unsent > 0) flow_blocked_on(op->context, collective->record, ranks);
    if (collective->record->dropped && collective->call[CALL_KIND] == COLL_GATHER)
        rankset_add(ranks, collective->last_receiver);
}

void collective_vouched(const struct collective *collective, struct rankset *ranks) {
    if (!collective->has_begun) return;
    struct rankset own = {.pool = ranks->pool};
    collective->class->vouched(collective->machine, &own);
    group_set_to_world(collective->op.group, &own, ranks);
    rankset_clear(&own);
}

void collective_suspect(struct collective *collective) {
    struct op_id id = collective_id(collective);
    diagnosis_request(&collective->op, &id, SUSPECTED);
}

void collective_on_change(convene_op *op) {
    struct collective *collective = (struct collective *)op;
    const struct membership *membership = &op->context->membership;
    if (!rankset_is_empty(&op->group->restarted)) {
        struct report *report = report_on_restart(op->group, collective->number);
        if (report) op_fail_by(op, report, "");
        op_fail_without_memory(op);
        report_unref(report);
        return;
    }
    collective_begin_if_due(collective);
    if (!op_is_pending(op) || op->suspicions & 1 << SUSPECTED ||
        !rankset_overlaps(&membership->table.down, &op->group->members))
        return;
    struct rankset missed = {.pool = context_pool(op->context)};
    collective_awaited(collective, &missed);
    membership_keep_down(membership, &missed);
    if (!rankset_is_empty(&missed)) collective_suspect(collective);
    rankset_clear(&missed);
}

void group_on_others_shrink(convene_group *group) {
    struct collective *oldest = collective_next(group, NULL);
    if (oldest && rankset_overlaps(&group->context->membership.table.down, &group->members))
        collective_suspect(oldest);
}

static void send_check(struct link *link, const unsigned char *head) {
    struct message *message = message_new(link->links->loop->pool, head, HEAD_SIZE, NULL, 0, NULL);
    if (message) link_post(link, LANE_CONTROL, message);
}

static void probe(const struct collective *collective, bool with_check) {
    convene_context *context = collective->op.context;
    struct rankset awaited = {.pool = context_pool(context)};
    unsigned char head[HEAD_SIZE] = {0};
    int count = 0;
    if (collective_awaits_census(collective)) {
        census_ask(&context->bootstrap, &collective->op.group->members);
        return;
    }
    collective_head(collective, MESSAGE_CHECK, head);
    collective_awaited(collective, &awaited);
    rankset_remove_all(&awaited, &context->membership.table.down);
    if (!collective->has_begun && check_in_is_relayed(&context->bootstrap))
        rankset_remove(&awaited, 0);
    RANKSET_EACH (rank, &awaited) {
        struct link *link =
            count++ < PROBES_MOST ? membership_link(&context->membership, rank) : NULL;
        if (!link) break;
        if (with_check && link_silence(link) < context->loop.timing.patience)
            send_check(link, head);
        link_probe(link);
    }
    rankset_clear(&awaited);
}

void group_watch(struct timer *timer) {
    convene_group *group = CONTAINER_OF(timer, convene_group, watch);
    convene_context *context = group->context;
    const struct timing *timing = &context->loop.timing;
    int64_t due = CONVENE_NEVER;
    int count = 0;
    /* The context's review ends its collectives. */
    if (!rankset_is_empty(&group->restarted)) return;
    group->references++;
    if (context->settings.rejoin && !context->bootstrap.layout) {
        /* This starts the collectives that only waited for news of restarts. */
        context->review.has_settled = true;
        loop_within(&context->loop, &context->review.timer, 0);
    }
    for (struct collective *at = collective_next(group, NULL); at && count++ < WATCHED_MOST;
         at = collective_next(group, at)) {
        int64_t waited = context->loop.now - at->op.started_at;
        due =
            MIN(due, waited < timing->watch ? timing->watch - waited : MIN(waited, timing->grace));
        if (waited < timing->watch) break;
        probe(at, waited >= 3 * timing->watch);
        op_hold(&at->op);
        collective_on_change(&at->op);
        if (op_is_pending(&at->op)) collective_insist(at);
        bool has_ended = !op_is_pending(&at->op);
        if (has_ended) due = 0;
        op_unref(&at->op);
        if (has_ended) break;
    }
    if (due != CONVENE_NEVER && collective_next(group, NULL))
        loop_after(&context->loop, timer, due);
    group_unref(group);
}

void collective_on_check(convene_context *context, struct link *link, const unsigned char *head) {
    uint64_t number = load64(head + HEAD_NUMBER);
    struct op_id id = {load_group_id(head + HEAD_GROUP), SERIES_COLLECTIVE, index_of(number)};
    convene_group *group = group_find(context, &id.group);
    const struct report *known = reports_find(context, &id);
    bool is_check = head[0] == MESSAGE_CHECK;
    if (group && !rankset_is_empty(&group->restarted)) {
        struct report *report = is_check ? report_on_restart(group, number) : NULL;
        if (report) reports_send(link, report);
        report_unref(report);
        return;
    }
    if (known && is_check) reports_send(link, known);
    struct progress progress;
    if (known || !progress_find(context, &id.group, &progress)) return;
    struct collective *collective = group ? collective_find(group, number) : NULL;
    const unsigned char *call =
        collective ? collective->call : history_find(progress.runs, id.index);
    if (!call || memcmp(call, head + HEAD_CALL, CALL_SIZE) == 0) return;
    if (collective) collective_suspect(collective);
    /* A member that has finished may have freed the group, so the one that still waits must ask for
     * the diagnosis. */
    if (!collective && !link_has_ended(link) && head[HEAD_IS_EXPECTED] != HEAD_IS_ECHO) {
        unsigned char echo[HEAD_SIZE];
        memcpy(echo, head, HEAD_SIZE);
        memcpy(echo + HEAD_CALL, call, CALL_SIZE);
        store64(echo, MESSAGE_CHECK | HEAD_IS_ECHO << 8 * HEAD_IS_EXPECTED);
        send_check(link, echo);
    }
}
