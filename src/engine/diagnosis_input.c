/* Takes in what other members send in a diagnosis: their suspicions, queries, ballots and reports.
 * From those it learns who coordinates, and whether this member should instead. */
#include "engine/diagnosis_state.h"

/* Gives another coordinator the time to find a quorum. */
static void hold_refusal(struct diagnosis *diagnosis, int64_t time) {
    diagnosis->refusal_at = MIN(diagnosis->context->loop.now + time, last_moment(diagnosis));
}

/* This member may reach more than the coordinator did, if it has heard from one that was missed. */
static void doubt_refusal(struct diagnosis *diagnosis, const struct rankset *heard) {
    const struct rankset *fates = diagnosis->refusal->fates;
    diagnosis->insists |= rankset_overlaps(heard, &fates[CONVENE_UNREACHABLE]) ||
                          rankset_overlaps(heard, &fates[CONVENE_UNKNOWN]);
}

/* A coordinator that finds no quorum may itself be the one that is cut off. So the shrink fails
 * only after a while, and a member that the coordinator missed tries to coordinate itself. */
static void take_refusal(convene_context *context, struct report *report) {
    struct diagnosis *diagnosis =
        diagnosis_find(context, &(struct op_id){report->group, SERIES_SHRINK, 0});
    /* A lower rank, or one that was missed, may yet reach more members than that coordinator. */
    int self = context->settings.rank;
    if (!diagnosis || report->rank > self ||
        !rankset_overlaps(&diagnosis->own[SUSPECTED], &report->ops))
        return;
    if (report->rank != self && report_fate(report, self)) {
        diagnosis->insists = !diagnosis->refusal;
        return;
    }
    diagnosis->is_unserved = false;
    if (report->rank == self) diagnosis->insists = false;
    if (diagnosis->refusal) return;
    diagnosis->refusal = report_hold(report);
    hold_refusal(diagnosis, context->loop.timing.rivalry);
    diagnosis->insists = false;
    doubt_refusal(diagnosis, &diagnosis->suspecters);
    diagnosis->repeat_at = 0;
    wake(diagnosis);
}

/* Those who take that decision for theirs would only ever repeat it. */
static void pass_over_side(struct diagnosis *diagnosis, const struct report *decision) {
    struct rankset side = {.pool = diagnosis->members.pool};
    rankset_add_all(&side, &diagnosis->members);
    for (int fate = 1; fate < FATES; fate++)
        if (fate != CONVENE_LATE) rankset_remove_all(&side, &decision->fates[fate]);
    if (!rankset_includes(&diagnosis->others, &side)) {
        rankset_add_all(&diagnosis->others, &side);
        diagnosis->repeat_at = 0;
        wake(diagnosis);
    }
    rankset_clear(&side);
}

static void take_report(convene_context *context, struct report *report, bool is_published) {
    if (report->series == SERIES_SHRINK && report->status != CONVENE_OK) {
        take_refusal(context, report);
        return;
    }
    bool is_foreign = is_of_other_side(context->settings.quorum, report, context->settings.rank);
    struct report *kept = is_foreign ? NULL : reports_adopt(context, report);
    if (kept) kept->is_published |= is_published && report_includes(report, kept);
    struct diagnosis *diagnosis =
        diagnosis_find(context, &(struct op_id){report->group, report->series, 0});
    if (!diagnosis) return;
    /* Only rounds that bring nothing are spaced out further and further. */
    if (kept && report->status == CONVENE_EPEER) diagnosis->gap = 0;
    if (is_foreign) pass_over_side(diagnosis, report);
    diagnosis->needs_ballot |= !kept && !is_foreign && report->status == CONVENE_OK;
    for (struct report_list *at = diagnosis->unpublished, *next; at; at = next) {
        next = at->next;
        if (report_includes(report, at->report)) report_list_drop(&diagnosis->unpublished, at);
    }
    for (int i = 0; i < URGENCIES && kept; i++)
        rankset_remove_all(&diagnosis->unsent[i], &report->ops);
}

int diagnosis_on_reports(convene_context *context, convene_slice list, bool are_published) {
    struct report *report;
    for (convene_slice bytes; wire_list_next(&list, &bytes); report_unref(report)) {
        int status = report_decode(context_pool(context), context->settings.size, bytes, &report);
        if (status != CONVENE_OK) return status;
        take_report(context, report, are_published);
    }
    return list.size ? CONVENE_EPROTOCOL : CONVENE_OK;
}

static int take_unpublished(struct diagnosis *diagnosis, struct link *link, convene_slice list) {
    convene_context *context = diagnosis->context;
    int status = CONVENE_OK;
    for (convene_slice bytes; status == CONVENE_OK && wire_list_next(&list, &bytes);) {
        struct report *report;
        status = report_decode(context_pool(context), context->settings.size, bytes, &report);
        struct report *kept = report ? reports_adopt(context, report) : NULL;
        if (kept && !kept->is_published) diagnosis_note_concern(diagnosis);
        if (kept && kept->is_published)
            reports_send(link, kept);
        else if (kept && !diagnosis_add_unpublished(diagnosis, kept))
            status = CONVENE_ENOMEM;
        report_unref(report);
    }
    return status;
}

int diagnosis_on_suspicion(convene_context *context, struct link *link,
                           const struct arrival *arrival) {
    struct rankset members = {.pool = context_pool(context)};
    struct rankset ops[URGENCIES] = {members, members};
    struct suspicion suspicion = {.members = &members, .ops = ops};
    int status = link_decode(link, arrival, wire_suspicion, &suspicion);
    if (status == CONVENE_OK && !rankset_has(&members, context->settings.rank))
        status = CONVENE_EPROTOCOL;
    struct diagnosis *diagnosis =
        status == CONVENE_OK ? diagnosis_get(context, &suspicion.series, &members) : NULL;
    if (diagnosis) {
        status = take_unpublished(diagnosis, link, suspicion.reports);
        for (int i = 0; i < URGENCIES; i++) diagnosis_drop_reported(diagnosis, &ops[i], link);
        diagnosis->has_news |= has_any(ops);
        if (diagnosis->refusal && !rankset_has(&diagnosis->suspecters, link->rank))
            doubt_refusal(diagnosis, RANKSET_OF(link->rank));
        rankset_add(&diagnosis->suspecters, link->rank);
        /* Without rank 0's addresses, a multicast misses members that can reach this one. */
        if (diagnosis->refusal && !context->bootstrap.layout)
            reports_send(link, diagnosis->refusal);
    }
    move_all(ops, diagnosis ? diagnosis->unsent : NULL);
    rankset_clear(&members);
    return status;
}

/* Of two coordinators the higher gives way, and sends its suspicions to the lower. */
static void give_way(struct diagnosis *diagnosis, int origin) {
    if (origin >= self_of(diagnosis) || diagnosis->insists || diagnosis->is_unserved) return;
    diagnosis->leader = origin;
    if (!diagnosis->round || diagnosis->ballot.multicast) return;
    diagnosis_stop_round(diagnosis);
    move_all(diagnosis->sent, diagnosis->unsent);
    diagnosis->repeat_at = 0;
}

static void on_vote(convene_context *context, const struct op_id *id, int origin) {
    struct diagnosis *diagnosis = diagnosis_get(context, id, NULL);
    if (!diagnosis || rankset_has(&diagnosis->others, origin)) return;
    diagnosis->served_at = context->loop.now;
    if (origin < self_of(diagnosis))
        diagnosis->rival_until = context->loop.now + 2 * context->loop.timing.patience;
    if (diagnosis->refusal) {
        report_unref(diagnosis->set_aside);
        diagnosis->set_aside = diagnosis->refusal;
        diagnosis->refusal = NULL;
    }
    give_way(diagnosis, origin);
}

/* A member past its deadline relies on a round only if that is about its oldest operation, knows of
 * the deadline, and can receive its answer. */
static void on_query(convene_context *context, const struct query *query,
                     const struct multicast *multicast) {
    struct diagnosis *diagnosis = diagnosis_get(context, &query->id, NULL);
    if (!diagnosis || rankset_has(&diagnosis->others, multicast->origin)) return;
    if (diagnosis->refusal && multicast->origin != diagnosis->refusal->rank)
        hold_refusal(diagnosis, context->loop.timing.round);
    /* A shrink's round by a higher rank is ignored, since this member would not accept its
     * failure. */
    if (query->id.series == SERIES_SHRINK && multicast->origin > self_of(diagnosis)) return;
    bool is_waiting = !rankset_is_empty(&diagnosis->own[OVERDUE]);
    struct link *asker = is_waiting ? link_find(&context->links, multicast->asker) : NULL;
    if (asker) link_probe(asker);
    if (is_waiting &&
        (!query->is_overdue || (asker && link_silence(asker) >= context->loop.timing.patience)))
        return;
    if (!diagnosis->needs_ballot &&
        (!is_waiting || rankset_next(&diagnosis->own[OVERDUE], -1) == query->id.index)) {
        diagnosis->served_at = context->loop.now;
        if (multicast->origin < self_of(diagnosis)) diagnosis->is_unserved = false;
    }
    give_way(diagnosis, multicast->origin);
}

void diagnosis_on_multicast(convene_context *context, struct multicast *multicast) {
    convene_slice payload = multicast->request.payload;
    struct query query;
    if (multicast->request.kind == MULTICAST_REPORTS) {
        /* If memory runs out here, this member is sent the report again when it asks. */
        diagnosis_on_reports(context, payload, true);
    } else if (multicast->request.kind != MULTICAST_QUERY) {
        if (ballot_vote(context, multicast, &query.id))
            on_vote(context, &query.id, multicast->origin);
    } else if (wire_decode(NULL, 0, payload, wire_query, &query) == CONVENE_OK) {
        status_report(context, &query.id, &multicast->tally);
        if (query.is_target && query.id.series <= SERIES_SHRINK)
            on_query(context, &query, multicast);
    }
    multicast_answer(multicast);
}
