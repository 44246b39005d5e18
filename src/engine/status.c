/* Makes a member's status report on an operation. It says which call the member has reached, with
 * what signature, and whom it waits for. */
#include "engine/diagnosis.h"
#include "engine/flow.h"
#include "engine/service.h"

enum { OPS_LOOKED_AT = 64 };

static void say(const convene_context *context, uint8_t key, struct tally *tally) {
    tally_say(tally, key, RANKSET_OF(context->settings.rank));
}

static bool carries_nothing(const convene_context *context, const struct link *link) {
    bool lacks_direct = context->links.options.direct_only && link->cause &&
                        !link->paths[link_data_route(link)].open;
    return link_has_address(link) &&
           (lacks_direct || link_silence(link) >= context->loop.timing.patience);
}

static void say_awaited(convene_context *context, const struct collective *collective,
                        struct tally *tally) {
    struct rankset awaited = {.pool = tally->pool};
    struct rankset missed = awaited;
    collective_awaited(collective, &awaited);
    rankset_add_all(&missed, &awaited);
    membership_keep_down(&context->membership, &missed);
    tally_say(tally, KEY_AWAITED, &awaited);
    tally_say(tally, KEY_MISSED, &missed);
    rankset_remove_all(&awaited, &missed);
    RANKSET_EACH (rank, &awaited) {
        struct link *link = link_find(&context->links, rank);
        if (!link) continue;
        if (carries_nothing(context, link)) {
            tally_say(tally, KEY_CUT, RANKSET_OF(rank));
            if (!links_starvation(&context->links)) absence_add_note(tally, rank, link->cause);
            if (link->attempt.refusal == REFUSAL_RETRY)
                tally_say(tally, KEY_TURNS_AWAY, RANKSET_OF(rank));
        } else if (!link->pinged_at ||
                   context->loop.now - link->pinged_at > context->loop.timing.grace ||
                   link_silence(link) >= PING_GAP) {
            say(context, KEY_RECENT, tally); /* the link has had no time to show a cut */
        }
        link_probe(link);
    }
    absence_add_records(&context->overlay, &missed, tally);
    rankset_clear(&awaited);
    rankset_clear(&missed);
}

static void say_pending(convene_context *context, const struct collective *collective,
                        struct tally *tally) {
    unsigned char key[1 + CALL_SIZE] = {KEY_CALL};
    struct rankset vouched = {.pool = tally->pool};
    memcpy(key + 1, collective->call, CALL_SIZE);
    tally_add(tally, key, sizeof key, context->settings.rank);
    collective_vouched(collective, &vouched);
    tally_say(tally, KEY_VOUCHED, &vouched);
    rankset_clear(&vouched);
    say_awaited(context, collective, tally);
}

/* Returns the operation that the host waits for, if it has been pending for a while. A host with a
 * loop of its own does not say which that is. Then the oldest counts, and a collective comes before
 * a service's operation. */
static const convene_op *find_blocker(const convene_context *context) {
    const convene_op *found = context->ops.waited;
    int looked = found ? OPS_LOOKED_AT : 0;
    for (const convene_op *op = context->ops.pending; op && looked < OPS_LOOKED_AT; op = op->next) {
        if (!op->class || !op->class->blocker || op->is_detached) continue;
        looked++;
        if (context->loop.now - op->started_at < context->loop.timing.patience) break;
        if (!found || op->class->is_collective) found = op;
        if (op->class->is_collective) break;
    }
    return found && op_is_pending(found) && found->class->blocker &&
                   context->loop.now - found->started_at >= context->loop.timing.patience
               ? found
               : NULL;
}

/* Says which of those ranks this member has no working link to, if any. */
static bool say_cut_off(convene_context *context, const struct rankset *ranks,
                        struct tally *tally) {
    LINKS_EACH (link, &context->links) {
        if (!rankset_has(ranks, link->rank)) continue;
        /* Under a one-way cut the peer is still heard, and only the transport knows. */
        convene_peer_condition condition = link_condition(link);
        bool is_cut = condition == CONVENE_PEER_NO_ANSWER;
        bool is_unsure = !is_cut && (link_was_cut(link) || (condition != CONVENE_PEER_SILENT &&
                                                            carries_nothing(context, link)));
        if (is_cut || is_unsure) tally_say(tally, KEY_CUT, RANKSET_OF(link->rank));
        if (is_unsure) tally_say(tally, KEY_UNSURE, RANKSET_OF(link->rank));
    }
    return rankset_overlaps(ranks, tally_said(tally, KEY_CUT));
}

/* Reports that this member waits in `op`. Returns false if that waits for nobody but this
 * member. */
static bool say_blocked(convene_context *context, const convene_op *op, struct tally *tally) {
    const struct rankset *self = RANKSET_OF(context->settings.rank);
    struct rankset members = {.pool = tally->pool};
    struct blocker blocker = {.members = &members};
    blocker_of_op(&blocker, op);
    bool is_blocked = rankset_count(&members) != 1 || !rankset_overlaps(&members, self);
    /* If this member is cut off from the target of its get or call, others would find that target
     * well and wrongly call it late. */
    if (blocker.id.series >= SERIES_GET && say_cut_off(context, &members, tally))
        say(context, KEY_RELEASED, tally);
    else if (is_blocked)
        wire_state(tally, KEY_BLOCKED, wire_blocker, &blocker, self);
    rankset_clear(&members);
    return is_blocked;
}

static bool is_shrink_after_failure(const convene_op *op) {
    const convene_group *group = op->group;
    return group->pending_shrinks && op == &group->pending_shrinks->op && group->shrinks > 1 &&
           !group->has_gone_on;
}

/* A member whose shrink failed may be in the others' new group, which it will never get. Its next
 * shrink does not excuse it there, or they could never leave it out. */
static void say_not_called(convene_context *context, bool lacks_group, struct tally *tally) {
    const convene_op *op = find_blocker(context);
    if (op && lacks_group && is_shrink_after_failure(op)) {
        say(context, KEY_IDLE, tally);
        return;
    }
    int64_t released_at = context->ops.released_at;
    if (op && say_blocked(context, op, tally)) return;
    if (context->ops.excuse &&
        context->ops.excuse_serial == context->loop.counters[CONVENE_COUNT_OPS_STARTED])
        wire_state(tally, KEY_EXCUSED, wire_report, context->ops.excuse,
                   RANKSET_OF(context->settings.rank));
    if (released_at && context->loop.now - released_at < 2 * context->loop.timing.patience) {
        say(context, KEY_RELEASED, tally);
    } else {
        say(context, KEY_IDLE, tally);
        const convene_op *newest = context->ops.pending ? context->ops.pending->prev : NULL;
        if (newest && context->loop.now - newest->started_at < context->loop.timing.patience)
            say(context, KEY_RECENT, tally);
        absence_add_host(tally, context->settings.rank, context->settings.host);
    }
}

/* Reports whether this member has finished the operation, which is not pending here. */
static bool say_finished(convene_context *context, const convene_group *group,
                         const struct op_id *id, struct tally *tally) {
    const struct rankset *self = RANKSET_OF(context->settings.rank);
    bool was_made = group ? group->is_made : group_was_made(context, &id->group);
    if (!was_made || id->series > SERIES_SHRINK) return false;
    if (id->series == SERIES_COLLECTIVE) {
        struct progress progress;
        if (progress_find(context, &id->group, &progress))
            return progress_report(&progress, id, self, tally);
    }
    if (group && !group_is_past_shrink(group, id->index)) return false;
    /* For a shrink, a member that is shutting down counts as having left. */
    if (id->series == SERIES_SHRINK && context->state != CONTEXT_RUNNING) return false;
    tally_say(tally, KEY_FINISHED, self);
    if (!group) tally_say(tally, KEY_FORGOT, self);
    return true;
}

static void say_of_group(convene_group *group, const struct op_id *id, struct tally *tally) {
    if (group->is_made) tally_say(tally, KEY_FIRST, RANKSET_OF(group_to_world(group, 0)));
    tally_say(tally, KEY_RESTARTED, &group->restarted);
    if (id->series == SERIES_SHRINK && group->has_gone_on) say(group->context, KEY_WENT_ON, tally);
    if (id->series == SERIES_SHRINK) ballot_say_earlier(group, id->index, tally);
    if (id->series != SERIES_COLLECTIVE) return;
    const struct unexpected *queue = unexpected_find(group, group_number(group, id->index));
    for (const struct unexpected_block *at = queue ? queue->blocks : NULL; at; at = at->next)
        tally_say(tally, KEY_VOUCHED, RANKSET_OF(at->link->rank));
}

/* Adds the deaths that this member's own links have seen, since the news may not have spread
 * yet. */
static void say_neighbours_down(convene_context *context, struct tally *tally) {
    struct rankset down = {.pool = tally->pool};
    if (rankset_is_empty(&context->membership.table.down)) return;
    LINKS_EACH (link, &context->links)
        if (link->incarnation && membership_is_down(&context->membership, link->rank))
            rankset_add(&down, link->rank);
    absence_add_records(&context->overlay, &down, tally);
    rankset_clear(&down);
}

static bool owes_answer(const convene_context *context) {
    SERVICES_EACH (service, context)
        if (service->owes_answer && service->owes_answer(context)) return true;
    return false;
}

void status_report(convene_context *context, const struct op_id *id, struct tally *tally) {
    const struct rankset *self = RANKSET_OF(context->settings.rank);
    convene_group *group = id->series <= SERIES_SHRINK ? group_find(context, &id->group) : NULL;
    const struct report *report =
        id->series <= SERIES_SHRINK ? reports_find(context, id) : context->groups.world->abort;
    const convene_op *op = group ? group_pending_op(group, id) : NULL;
    bool is_closing = context->state != CONTEXT_RUNNING;
    if (group) say_of_group(group, id, tally);
    if (group && id->series == SERIES_SHRINK && !op && !report) group_on_others_shrink(group);
    say_neighbours_down(context, tally);
    absence_add_note(tally, context->settings.rank, source_obstacle(context->bootstrap.source));
    const struct report *excuse = context->ops.excuse;
    if (group && group->refusal && report_covers(group->refusal, id)) excuse = group->refusal;
    if (excuse && (is_closing || (id->series == SERIES_SHRINK && report_covers(excuse, id))))
        wire_state(tally, KEY_EXCUSED, wire_report, excuse, self);

    if (report) {
        wire_state(tally, KEY_REPORT, wire_report, report, self);
    } else if (op) {
        const struct loop *loop = &context->loop;
        say(context, KEY_PENDING, tally);
        if (op->overdue_at) say(context, KEY_OVERDUE, tally);
        /* Before this much time has passed, a link cannot show that it is cut. */
        if (loop->now - op->started_at < loop->timing.watch + loop->timing.patience)
            say(context, KEY_RECENT, tally);
        if (id->series == SERIES_COLLECTIVE)
            say_pending(context, (const struct collective *)op, tally);
        else
            say_cut_off(context, &group->members, tally);
    } else if (say_finished(context, group, id, tally)) {
        return;
    } else if (is_closing) {
        struct progress progress;
        bool is_known = progress_find(context, &id->group, &progress);
        say(context, KEY_CLOSING, tally);
        if (context->diagnoses.lacks_decisions && group_was_made(context, &id->group) &&
            progress_may_hide_decision(is_known ? &progress : NULL, id))
            say(context, KEY_FORGOT, tally);
    } else if (id->series == SERIES_REPLY) {
        say(context, KEY_IDLE, tally);
    } else if (id->series == SERIES_CALL) {
        /* Otherwise the call or its answer is stuck on the way, and this member is not late. */
        say(context, owes_answer(context) ? KEY_IDLE : KEY_FORGOT, tally);
    } else {
        if (group && group->pending_shrinks) say(context, KEY_SHRINKING, tally);
        bool lacks_group = id->series <= SERIES_SHRINK && !(group && group->is_made);
        if (lacks_group) say(context, KEY_NO_GROUP, tally);
        say_not_called(context, lacks_group, tally);
    }
}
