/* Keeps this member's failure reports, and applies them to its operations. The latest few stay, for
 * those who ask and for the leave record. A report on operations that have yet to start waits with
 * their group, and so does an abort.
 *
 * Invariant: a member never replaces the report that it has on an operation. */
#include "engine/diagnosis.h"

static struct report *find_recent(struct report *const *recent, int count, const struct op_id *id,
                                  bool is_abort) {
    for (int i = count; i-- > 0;)
        if (recent[i] && (recent[i]->series == SERIES_ABORT) == is_abort &&
            report_covers(recent[i], id))
            return recent[i];
    return NULL;
}

static struct report *find_waiting(const convene_group *group, const struct op_id *id) {
    for (const struct report_list *at = group ? group->reports : NULL; at; at = at->next)
        if (report_covers(at->report, id)) return at->report;
    return NULL;
}

struct report *reports_find(const convene_context *context, const struct op_id *id) {
    const struct diagnoses *diagnoses = &context->diagnoses;
    const convene_group *group = group_find(context, &id->group);
    struct report *found = id->series == SERIES_SHRINK
                               ? find_recent(diagnoses->decisions, RECENT_DECISIONS, id, false)
                               : find_recent(diagnoses->failures, RECENT_FAILURES, id, false);
    if (!found) found = find_waiting(group, id);
    if (!found && group) found = find_recent(&group->decision, 1, id, false);
    if (!found)
        found = group ? group->abort : find_recent(diagnoses->failures, RECENT_FAILURES, id, true);
    return found ? found : context->groups.world->abort;
}

static void remember(struct report **recent, size_t count, struct report *report) {
    report_unref(recent[count - 1]);
    memmove(recent + 1, recent, (count - 1) * sizeof(struct report *));
    recent[0] = report_hold(report);
}

static bool covers_unstarted(const convene_group *group, const struct report *report) {
    int next = index_of(report->series == SERIES_SHRINK ? group->shrinks : group->started);
    for (int i = 0; i < report->ops.length; i++)
        if (index_distance(next, report->ops.ranges[i].last) >= 0) return true;
    return false;
}

struct report *reports_take(convene_group *group, const struct op_id *id) {
    struct report *found = find_waiting(group, id);
    if (found) report_hold(found);
    for (struct report_list *at = group->reports, *next; at && found; at = next) {
        next = at->next;
        bool is_found = at->report == found;
        if (!covers_unstarted(group, at->report)) report_list_drop(&group->reports, at);
        if (is_found) break;
    }
    return found;
}

static void apply_to_op(convene_op *op, struct report *report) {
    if (op && op->class->on_report)
        op->class->on_report(op, report);
    else if (op)
        op_fail_by(op, report, "");
}

static void abort_op(convene_op *op, void *arg) {
    struct report *report = arg;
    if (!op->class->outlasts_shutdown && (report->group.base == 0 || op->group->abort == report))
        op_fail_by(op, report, "");
}

static void apply(convene_group *group, struct report *report) {
    convene_context *context = group->context;
    struct op_id id = report_first_op(report);
    bool is_refusal = report->series == SERIES_SHRINK && report->status != CONVENE_OK;
    if (report->series == SERIES_ABORT) {
        group->abort = report_hold(report);
        context_notify(context, CONVENE_EVENT_ABORTED, RANKSET_OF(report->rank));
        ops_each(context, abort_op, report);
        return;
    }
    if (!group->is_freed && !is_refusal && covers_unstarted(group, report) &&
        !report_list_add(context_pool(context), &group->reports, report))
        context_fail(context, CONVENE_ENOMEM, "out of memory for a failure report");
    if (rankset_count(&report->ops) == 1) {
        apply_to_op(group_pending_op(group, &id), report);
        return;
    }
    for (struct collective *at = collective_next(group, NULL), *next; at; at = next) {
        next = collective_next(group, at);
        id.index = index_of(at->number);
        if (report_covers(report, &id)) apply_to_op(&at->op, report);
    }
}

/* A decision that leaves this member out makes no group here, so it may be adopted despite any
 * promise. */
bool group_may_learn(convene_group *group, const struct report *decision) {
    const struct acceptor *acceptor = group_acceptor(group, report_first_op(decision).index, false);
    return !acceptor || acceptor_may_learn(acceptor, decision) ||
           report_fate(decision, group->context->settings.rank);
}

struct report *reports_adopt(convene_context *context, struct report *report) {
    struct diagnoses *diagnoses = &context->diagnoses;
    struct op_id id = report_first_op(report);
    struct report *known = reports_find(context, &id);
    if (id.index < 0 || report->series > SERIES_ABORT) return NULL;
    if (known && report_includes(known, report)) return known;
    convene_group *group;
    if (group_expect(context, &report->group, &group) != CONVENE_OK) return NULL;
    if (report->status == CONVENE_OK) {
        if (group) {
            if (!group_may_learn(group, report)) return NULL;
            report_unref(group->decision);
            group->decision = report_hold(report);
            ballot_note_accepted(group, report);
        }
        diagnoses->lacks_decisions |= diagnoses->decisions[RECENT_DECISIONS - 1] != NULL;
        remember(diagnoses->decisions, RECENT_DECISIONS, report);
    } else if (report->series != SERIES_SHRINK) {
        remember(diagnoses->failures, RECENT_FAILURES, report);
    }
    if (!group) return report;
    group->references++;
    apply(group, report);
    group_unref(group);
    return report;
}

static void list_of_one(struct codec *codec, void *report) {
    wire_list_add(codec->writer, wire_report, report);
}

void reports_send(struct link *link, const struct report *report) {
    link_send(link, MESSAGE_REPORTS, list_of_one, report);
}

struct report *report_on_restart(convene_group *group, uint64_t number) {
    const struct rankset fates[FATES] = {[CONVENE_DEAD] = group->restarted};
    struct host_names hosts = context_hosts(group->context, NULL);
    return report_blaming(context_pool(group->context),
                          &(struct op_id){group->id, SERIES_COLLECTIVE, index_of(number)},
                          CONVENE_EPEER, fates, &hosts, RESTART_NOTE);
}

void reports_close(convene_context *context) {
    for (int i = 0; i < RECENT_FAILURES; i++) report_unref(context->diagnoses.failures[i]);
    for (int i = 0; i < RECENT_DECISIONS; i++) report_unref(context->diagnoses.decisions[i]);
    report_unref(context->ops.excuse);
}
