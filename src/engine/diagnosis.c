/* Runs one member's part in the diagnosis of a group's collectives, or of its shrinks.
 *
 * A suspicion is a request for a diagnosis. A member repeats its own for as long as the operations
 * are pending, so a lost one needs no special rule. It sends them to its superior, the next member
 * up the group's tree, which merges them and passes them on. A member without a superior
 * coordinates, unless it knows of a lower rank that does. So does a member whose suspicion has
 * brought no query for too long.
 *
 * Invariant: a member runs at most one round at a time for each series of a group. */
#include <assert.h>

#include "engine/diagnosis_state.h"

enum { FRUITLESS_MOST = 3 };

static void tick(struct timer *timer);

struct diagnosis *diagnosis_find(const convene_context *context, const struct op_id *id) {
    struct op_id series = {id->group, id->series == SERIES_SHRINK, 0};
    struct diagnosis *diagnosis;
    HASH_FIND(hh, context->diagnoses.table, &series, sizeof series, diagnosis);
    return diagnosis;
}

struct diagnosis *diagnosis_get(convene_context *context, const struct op_id *id,
                                const struct rankset *members) {
    struct pool *pool = context_pool(context);
    struct diagnosis *diagnosis = diagnosis_find(context, id);
    if (context->state >= CONTEXT_LEAVING) return NULL;
    if (!diagnosis && (diagnosis = pool_alloc(pool, sizeof *diagnosis))) {
        struct rankset empty = {.pool = pool};
        *diagnosis = (struct diagnosis){.series = {id->group, id->series == SERIES_SHRINK, 0},
                                        .context = context,
                                        .members = empty,
                                        .timer.fire = tick,
                                        .own = {empty, empty},
                                        .unsent = {empty, empty},
                                        .sent = {empty, empty},
                                        .suspecters = empty,
                                        .others = empty,
                                        .answered = empty,
                                        .superior = -1,
                                        .leader = -1,
                                        .served_at = context->loop.now};
        HASH_ADD(hh, context->diagnoses.table, series, sizeof *id, diagnosis);
        if (TABLE_ADD_FAILED(diagnosis)) {
            pool_free(diagnosis);
            diagnosis = NULL;
        }
    }
    if (diagnosis && members && rankset_is_empty(&diagnosis->members))
        rankset_add_all(&diagnosis->members, members);
    if (diagnosis) wake(diagnosis);
    if (diagnosis && !diagnosis->members.failed) return diagnosis;
    context_fail(context, CONVENE_ENOMEM, "out of memory for a diagnosis");
    return NULL;
}

void diagnosis_stop_round(struct diagnosis *diagnosis) {
    ballot_stop(&diagnosis->ballot);
    round_free(diagnosis->round);
    diagnosis->round = NULL;
    wake(diagnosis);
}

static void diagnosis_free(struct diagnosis *diagnosis) {
    diagnosis_stop_round(diagnosis);
    timer_stop(&diagnosis->timer);
    HASH_DEL(diagnosis->context->diagnoses.table, diagnosis);
    move_all(diagnosis->own, NULL);
    move_all(diagnosis->unsent, NULL);
    move_all(diagnosis->sent, NULL);
    rankset_clear(&diagnosis->members);
    rankset_clear(&diagnosis->suspecters);
    rankset_clear(&diagnosis->others);
    rankset_clear(&diagnosis->answered);
    while (diagnosis->unpublished)
        report_list_drop(&diagnosis->unpublished, diagnosis->unpublished);
    report_unref(diagnosis->refusal);
    report_unref(diagnosis->set_aside);
    pool_free(diagnosis);
}

static void list_of_unpublished(struct codec *codec, void *message) {
    for (const struct report_list *at = message; at; at = at->next)
        wire_list_add(codec->writer, wire_report, at->report);
}

bool diagnosis_add_unpublished(struct diagnosis *diagnosis, struct report *report) {
    for (const struct report_list *at = diagnosis->unpublished; at; at = at->next)
        if (report_includes(at->report, report)) return true;
    diagnosis->has_news = true;
    return report_list_add(context_pool(diagnosis->context), &diagnosis->unpublished, report);
}

/* This member gets the reports through the multicast too, like every other. */
static void publish(struct diagnosis *diagnosis) {
    struct report_list *list = diagnosis->unpublished;
    if (!list) return;
    diagnosis->unpublished = NULL;
    struct multicast *multicast =
        multicast_message(&diagnosis->context->overlay, MULTICAST_REPORTS, list_of_unpublished,
                          list, &diagnosis->members, NULL, NULL);
    if (!multicast) diagnosis->unpublished = list;
    while (multicast && list) report_list_drop(&list, list);
    multicast_release(multicast);
}

static void on_ballot(void *arg, struct report *decision) {
    struct diagnosis *diagnosis = arg;
    struct loop *loop = &diagnosis->context->loop;
    if (decision) diagnosis_add_unpublished(diagnosis, decision);
    /* A random pause keeps rival coordinators from outbidding each other forever. */
    if (!decision)
        diagnosis->next_at = loop->now + loop_backoff(loop, loop->timing.patience, 1, INT64_MAX);
    diagnosis_stop_round(diagnosis);
    publish(diagnosis);
}

/* Operations beyond a round's targets lack the same members as the last target does. */
static void extend(struct diagnosis *diagnosis, struct report *report) {
    bool lacks_member = report->status == CONVENE_EPEER;
    if (report->series != SERIES_COLLECTIVE ||
        (!lacks_member && report->status != CONVENE_ETIMEDOUT))
        return;
    rankset_add_all(&report->ops, &diagnosis->sent[OVERDUE]);
    if (lacks_member) rankset_add_all(&report->ops, &diagnosis->sent[SUSPECTED]);
    report->ops.failed = false; /* any operations that the set lacks are diagnosed again */
    move_all(diagnosis->sent, NULL);
}

/* When a cut heals, members come back one by one. So a shrink leaves out those who may be alive
 * only once no more have come back for a while. */
static bool is_steady(struct diagnosis *diagnosis, const struct view *view) {
    const struct loop *loop = &diagnosis->context->loop;
    const struct rankset *answered = tally_said(&view->tally, KEY_ANSWERED);
    if (!rankset_includes(&diagnosis->answered, answered))
        diagnosis->steady_at = loop->now + loop->timing.claim;
    rankset_clear(&diagnosis->answered);
    rankset_add_all(&diagnosis->answered, answered);
    return loop->now >= diagnosis->steady_at || view_accounts_for_all(view);
}

static void repeat_target(struct diagnosis *diagnosis, const struct view *view, bool is_overdue) {
    rankset_add(&diagnosis->unsent[is_overdue ? OVERDUE : SUSPECTED], view->id.index);
    diagnosis->has_news = true;
}

static void on_round(void *arg) {
    struct diagnosis *diagnosis = arg;
    struct round *round = diagnosis->round;
    bool is_unexplained = false;
    for (int i = round->targets; i-- > 0;) {
        struct report *report = round->reports[i];
        const struct view *view = round->snapshot.views[i];
        bool may_decide = view->id.series != SERIES_SHRINK || is_steady(diagnosis, view);
        is_unexplained |= !report && round->is_overdue[i];
        if (!report) {
            /* Some member is past its deadline. Its own suspicion may go to a coordinator that
             * reaches fewer members, so this one repeats the round as overdue. */
            if (!round->is_overdue[i] && tally_has_kind(&view->tally, KEY_OVERDUE))
                repeat_target(diagnosis, view, true);
        } else if (report->status == CONVENE_OK && !report->ballot && !may_decide) {
            repeat_target(diagnosis, view, round->is_overdue[i]);
            diagnosis->next_at = diagnosis->steady_at;
        } else if (report->status == CONVENE_OK) {
            /* An earlier decision is adopted first, since the promise for this member's own ballot
             * would forbid that. */
            if (report->ballot) reports_adopt(diagnosis->context, report);
            if (diagnosis->context->loop.now < diagnosis->rival_until) {
                repeat_target(diagnosis, view, round->is_overdue[i]);
                diagnosis->next_at = diagnosis->rival_until;
            } else if (ballot_start(&diagnosis->ballot, round, on_ballot, diagnosis)) {
                return;
            }
        } else {
            if (report->series == SERIES_SHRINK) report->rank = self_of(diagnosis);
            if (i == round->targets - 1) extend(diagnosis, report);
            diagnosis_add_unpublished(diagnosis, report);
        }
    }
    bool has_lasted = round->snapshot.age >= SNAPSHOT_LASTING;
    diagnosis->fruitless = is_unexplained ? diagnosis->fruitless + has_lasted : 0;
    if (!is_unexplained)
        diagnosis->unexplained_since = 0;
    else if (!diagnosis->unexplained_since || has_lasted)
        diagnosis->unexplained_since = diagnosis->context->loop.now;
    move_all(diagnosis->sent, NULL);
    diagnosis->served_at = diagnosis->context->loop.now;
    diagnosis_stop_round(diagnosis);
    publish(diagnosis);
}

void diagnosis_drop_reported(struct diagnosis *diagnosis, struct rankset *ops, struct link *link) {
    struct op_id id = diagnosis->series;
    int looked = 0;
    for (id.index = -1; (id.index = rankset_next(ops, id.index)) >= 0 && looked++ < TARGETS_MOST;) {
        const struct report *report = reports_find(diagnosis->context, &id);
        if (!report) continue;
        if (link) reports_send(link, report);
        /* A promise may keep the sender from taking a shrink's decision, until another ballot. */
        if (report->status == CONVENE_OK) continue;
        if (report->series == SERIES_ABORT) rankset_clear(ops);
        rankset_remove_all(ops, &report->ops);
    }
}

static void coordinate(struct diagnosis *diagnosis) {
    convene_context *context = diagnosis->context;
    const struct timing *timing = &context->loop.timing;
    assert(!diagnosis->round);
    publish(diagnosis);
    move_all(diagnosis->unsent, diagnosis->sent);
    struct rankset *overdue = &diagnosis->sent[OVERDUE];
    struct rankset *all = &diagnosis->sent[SUSPECTED];
    rankset_add_all(all, overdue);
    diagnosis_drop_reported(diagnosis, all, NULL);
    rankset_keep_only(overdue, all);

    int64_t unexplained = context->loop.now - diagnosis->unexplained_since;
    if (unexplained > 2 * timing->round) diagnosis->unexplained_since = diagnosis->fruitless = 0;
    enum snapshot_age age = SNAPSHOT_FIRST;
    if (diagnosis->unexplained_since && unexplained >= 2 * timing->patience)
        age = diagnosis->fruitless >= FRUITLESS_MOST ? SNAPSHOT_FINAL : SNAPSHOT_LASTING;
    bool is_due = !rankset_is_empty(all) && (!diagnosis->refusal || diagnosis->insists);
    diagnosis->round = is_due ? round_new(context, age, on_round, diagnosis) : NULL;
    struct op_id id = diagnosis->series;
    /* A round has one shrink, and members that are behind must not keep this one from its own. */
    if (id.series == SERIES_SHRINK && rankset_overlaps(all, &diagnosis->own[OVERDUE]))
        rankset_keep_only(all, &diagnosis->own[OVERDUE]);
    int most = id.series == SERIES_SHRINK ? 1 : TARGETS_MOST;
    while (diagnosis->round && diagnosis->round->targets < most &&
           (id.index = rankset_next(all, -1)) >= 0) {
        if (!round_add_target(diagnosis->round, &id, &diagnosis->members,
                              rankset_has(overdue, id.index)))
            diagnosis_stop_round(diagnosis);
        rankset_remove(all, id.index);
        rankset_remove(overdue, id.index);
    }
    if (!diagnosis->round) move_all(diagnosis->sent, NULL);
}

static void send_upstream(struct diagnosis *diagnosis, struct link *link) {
    struct writer reports = {.pool = diagnosis->members.pool};
    wire_encode(&reports, list_of_unpublished, diagnosis->unpublished);
    struct suspicion suspicion = {diagnosis->series, &diagnosis->members, diagnosis->unsent,
                                  reports.bytes};
    if (!reports.failed) link_send(link, MESSAGE_SUSPICION, wire_suspicion, &suspicion);
    slice_drop(&reports.bytes);
    move_all(diagnosis->unsent, diagnosis->sent);
}

static int member_at(const void *arg, int position) {
    const struct diagnosis *diagnosis = arg;
    int rank = rankset_nth(&diagnosis->members, position);
    return rankset_has(&diagnosis->others, rank) ? -1 : rank;
}

static int leader_at(const void *arg, int position) {
    const struct diagnosis *diagnosis = arg;
    (void)position;
    return rankset_has(&diagnosis->others, diagnosis->leader) ? -1 : diagnosis->leader;
}

static struct link *choose_superior(struct diagnosis *diagnosis) {
    convene_context *context = diagnosis->context;
    if (diagnosis->insists || diagnosis->is_unserved) return NULL;
    struct upstream tree = {.position = rankset_index(&diagnosis->members, self_of(diagnosis)),
                            .count = rankset_count(&diagnosis->members),
                            .rank_at = member_at,
                            .arg = diagnosis,
                            .patience = context->loop.timing.patience};
    struct link *link = overlay_upstream(&context->overlay, &tree);
    /* A suspicion only goes to lower ranks, so one that is sent below the leader misses it. */
    if (diagnosis->leader < 0 || (link && link->rank >= diagnosis->leader)) return link;
    struct link *leader = overlay_upstream(
        &context->overlay, &(struct upstream){1, 2, leader_at, diagnosis, tree.patience, false});
    return leader ? leader : link;
}

static void pass_on(struct diagnosis *diagnosis) {
    convene_context *context = diagnosis->context;
    struct link *link = link_find(&context->links, diagnosis->superior);
    if (link && link_is_open(link) && link_is_flushed(link, LANE_CONTROL))
        move_all(diagnosis->sent, NULL);
    if (!has_any(diagnosis->sent) &&
        (!diagnosis->has_news || context->loop.now < diagnosis->next_at))
        return;
    link = choose_superior(diagnosis);
    if (diagnosis->superior != (link ? link->rank : -1)) {
        diagnosis->superior = link ? link->rank : -1;
        move_all(diagnosis->sent, diagnosis->unsent);
    } else if (!diagnosis->has_news || context->loop.now < diagnosis->next_at) {
        return;
    }
    diagnosis->has_news = false;
    diagnosis->gap = MIN(MAX(2 * diagnosis->gap, RETRY_FIRST), context->loop.timing.patience);
    diagnosis->next_at = context->loop.now + diagnosis->gap;
    if (link)
        send_upstream(diagnosis, link);
    else
        coordinate(diagnosis);
}

static void repeat_own(struct diagnosis *diagnosis) {
    const struct loop *loop = &diagnosis->context->loop;
    const struct timing *timing = &loop->timing;
    /* Higher ranks wait longer, so that the first to coordinate spares the others. */
    int64_t stagger = timing->grace / rankset_count(&diagnosis->members) *
                      rankset_index(&diagnosis->members, self_of(diagnosis));
    if (loop->now >= diagnosis->served_at + timing->round + stagger && !diagnosis->refusal)
        diagnosis->is_unserved = true;
    if (loop->now < diagnosis->repeat_at) return;
    for (int i = 0; i < URGENCIES; i++) rankset_add_all(&diagnosis->unsent[i], &diagnosis->own[i]);
    diagnosis->has_news = true;
    bool is_urgent = !rankset_is_empty(&diagnosis->own[OVERDUE]) || diagnosis->unpublished;
    int64_t period = MAX(2 * diagnosis->repeat_period, timing->patience);
    diagnosis->repeat_period = is_urgent ? timing->patience : MIN(period, timing->grace);
    diagnosis->repeat_at = loop->now + diagnosis->repeat_period;
}

static bool is_overdue(const struct diagnosis *diagnosis, const struct op_id *id) {
    return rankset_has(&diagnosis->own[OVERDUE], id->index) ||
           rankset_has(&diagnosis->unsent[OVERDUE], id->index);
}

static int64_t refusal_due(const struct diagnosis *diagnosis) {
    if (diagnosis->refusal && !diagnosis->round) return diagnosis->refusal_at;
    return diagnosis->refusal || diagnosis->set_aside ? last_moment(diagnosis) : CONVENE_NEVER;
}

static void review_refusal(struct diagnosis *diagnosis) {
    struct loop *loop = &diagnosis->context->loop;
    int64_t due = refusal_due(diagnosis);
    if (loop->now < due) {
        if (due != CONVENE_NEVER) timer_set(&loop->timers, &diagnosis->timer, due);
        return;
    }
    reports_adopt(diagnosis->context,
                  diagnosis->refusal ? diagnosis->refusal : diagnosis->set_aside);
    report_unref(diagnosis->refusal);
    report_unref(diagnosis->set_aside);
    diagnosis->refusal = diagnosis->set_aside = NULL;
}

static void tick(struct timer *timer) {
    struct diagnosis *diagnosis = CONTAINER_OF(timer, struct diagnosis, timer);
    struct loop *loop = &diagnosis->context->loop;
    /* A round that began before a deadline cannot blame late members, and may take long to end. */
    if (diagnosis->round && !diagnosis->round->is_overdue[0] && !diagnosis->ballot.multicast &&
        diagnosis->round->targets == 1 &&
        is_overdue(diagnosis, &diagnosis->round->snapshot.views[0]->id))
        diagnosis_stop_round(diagnosis);
    review_refusal(diagnosis);
    if (diagnosis->round) return;
    bool has_own = has_any(diagnosis->own) || diagnosis->unpublished;
    if (has_own) repeat_own(diagnosis);
    pass_on(diagnosis);

    int64_t due = has_own ? diagnosis->repeat_at : diagnosis->served_at + loop->timing.round;
    if (diagnosis->has_news) due = MIN(due, diagnosis->next_at);
    if (has_any(diagnosis->sent)) due = MIN(due, loop->now + loop->timing.patience / 2);
    due = MIN(due, refusal_due(diagnosis));
    bool is_idle = !has_own && !diagnosis->has_news && !has_any(diagnosis->sent) &&
                   !diagnosis->refusal && !diagnosis->round;
    if (is_idle && due <= loop->now)
        diagnosis_free(diagnosis);
    else
        timer_set(&loop->timers, timer,
                  due > loop->now ? due : loop->now + loop->timing.patience / 2);
}

void diagnosis_note_concern(struct diagnosis *diagnosis) {
    if (!has_any(diagnosis->own) && !diagnosis->unpublished) {
        diagnosis->served_at = diagnosis->context->loop.now;
        diagnosis->insists = diagnosis->is_unserved = diagnosis->needs_ballot = false;
        rankset_clear(&diagnosis->others);
    }
    diagnosis->repeat_at = diagnosis->repeat_period = 0;
}

void diagnosis_request(convene_op *op, const struct op_id *id, int urgency) {
    if (op->suspicions & 1 << urgency) return;
    struct diagnosis *diagnosis = diagnosis_get(op->context, id, &op->group->members);
    if (!diagnosis) return;
    diagnosis_note_concern(diagnosis);
    if (rankset_is_empty(&diagnosis->own[OVERDUE])) diagnosis->overdue_at = op->context->loop.now;
    rankset_add(&diagnosis->own[urgency], id->index);
    op->suspicions |= (uint8_t)(1 << urgency);
    if (diagnosis->own[urgency].failed)
        context_fail(op->context, CONVENE_ENOMEM, "out of memory for a diagnosis");
}

void diagnosis_withdraw(convene_op *op, const struct op_id *id) {
    struct diagnosis *diagnosis = diagnosis_find(op->context, id);
    for (int i = 0; i < URGENCIES && diagnosis; i++) rankset_remove(&diagnosis->own[i], id->index);
}

void diagnosis_on_timer(convene_op *op, const struct op_id *id) {
    const struct loop *loop = &op->context->loop;
    if (loop->now < op->deadline) {
        op->overdue_at = 0;
        op_wake_at(op, op->deadline);
        return;
    }
    if (!op->overdue_at) op->overdue_at = loop->now;
    int64_t limit = op->overdue_at + 6 * loop->timing.round + 5 * SECOND;
    if (loop->now >= limit) {
        op_fail(op, CONVENE_ETIMEDOUT, "the deadline passed, and no diagnosis came to an end");
        return;
    }
    op_wake_at(op, limit);
    diagnosis_request(op, id, OVERDUE);
}

void diagnosis_concede(convene_group *group, struct report *report) {
    convene_context *context = group->context;
    struct diagnosis *diagnosis =
        diagnosis_get(context, &(struct op_id){.group = group->id}, &group->members);
    struct report *last =
        diagnosis && diagnosis->unpublished ? diagnosis->unpublished->prev->report : NULL;
    if (diagnosis) diagnosis_note_concern(diagnosis);
    bool is_kept = report;
    if (report && last && last->series == SERIES_COLLECTIVE && report->series == last->series &&
        strcmp(last->text, report->text) == 0) {
        rankset_add_all(&last->ops, &report->ops);
        is_kept = !last->ops.failed;
    } else if (report && reports_adopt(context, report) == report && diagnosis) {
        is_kept = diagnosis_add_unpublished(diagnosis, report);
    }
    if (!is_kept) context_fail(context, CONVENE_ENOMEM, "out of memory for a failure report");
    report_unref(report);
}

#define DIAGNOSES_EACH(diagnosis, context)                                      \
    for (struct diagnosis *diagnosis = (context)->diagnoses.table; (diagnosis); \
         (diagnosis) = (diagnosis)->hh.next)

void diagnoses_on_change(convene_context *context) {
    DIAGNOSES_EACH (diagnosis, context) {
        diagnosis->repeat_at = 0;
        wake(diagnosis);
    }
}

bool diagnoses_are_unpublished(const convene_context *context) {
    DIAGNOSES_EACH (diagnosis, context)
        if (diagnosis->unpublished) return true;
    return multicasts_include_own(&context->overlay, MULTICAST_REPORTS);
}

bool diagnoses_are_running(const convene_context *context) {
    DIAGNOSES_EACH (diagnosis, context)
        if (diagnosis->round) return true;
    return false;
}

void diagnoses_close(convene_context *context) {
    while (context->diagnoses.table) diagnosis_free(context->diagnoses.table);
}
