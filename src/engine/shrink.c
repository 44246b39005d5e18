/* A shrink is a diagnosis that the survivors ask for, and a consensus on its result. */
#include "engine/diagnosis.h"

static struct shrink *shrink_of(const convene_op *op) { return (struct shrink *)op; }

static struct op_id id_of(const convene_op *op) {
    return (struct op_id){op->group->id, SERIES_SHRINK, index_of(shrink_of(op)->number)};
}

static void describe(const convene_op *op, struct text *text) {
    text_add(text, "shrink %llu", (unsigned long long)shrink_of(op)->number + 1);
}

static void on_timer(convene_op *op) {
    struct op_id id = id_of(op);
    diagnosis_on_timer(op, &id);
}

static void on_report(convene_op *op, struct report *report) {
    if (report->series == SERIES_SHRINK && report->status != CONVENE_OK) {
        report_unref(op->group->refusal);
        op->group->refusal = report_hold(report);
    }
    if (report->status != CONVENE_OK || report_fate(report, op->context->settings.rank)) {
        op_fail_by(op, report, report->status ? "" : "the others have gone on without this member");
        return;
    }
    struct rankset survivors = {.pool = context_pool(op->context)};
    rankset_add_all(&survivors, &op->group->members);
    report_remove_named(report, &survivors);
    /* The salt is never 0, which is that of a subgroup. */
    int status = group_make_part(op->group, &survivors, shrink_of(op)->number + 1, &op->made);
    rankset_clear(&survivors);
    if (status != CONVENE_OK) {
        op_fail(op, status, "%s", convene_strerror(status));
        return;
    }
    op->report = report_hold(report); /* so that the fates say who is left out */
    op_succeed(op);
}

static void stop(convene_op *op) {
    struct op_id id = id_of(op);
    LL_DELETE(op->group->pending_shrinks, shrink_of(op));
    op->group->has_gone_on = op->status == CONVENE_OK;
    diagnosis_withdraw(op, &id);
    group_forget_acceptor(op->group, id.index);
}

static const char *inspect(const convene_op *op, struct rankset *awaited) {
    (void)op;
    (void)awaited;
    return "until every survivor has called";
}

static void blocker(const convene_op *op, struct blocker *blocker) {
    blocker->id = id_of(op);
    rankset_add_all(blocker->members, &op->group->members);
}

static void fail_as_overtaken(convene_op *op) {
    op_fail(op, CONVENE_EQUORUM, "the others have gone on to a later shrink; shrink again");
}

void shrinks_end_before(convene_group *group, int index) {
    int ahead = index_distance(index_of(group->shrinks), index);
    if (ahead < 0) return;
    group->first_open = MAX(group->first_open, group->shrinks + (uint64_t)ahead);
    while (group->pending_shrinks) fail_as_overtaken(&group->pending_shrinks->op);
}

static const struct op_class shrink_class = {.describe = describe,
                                             .on_timer = on_timer,
                                             .on_report = on_report,
                                             .stop = stop,
                                             .inspect = inspect,
                                             .blocker = blocker,
                                             .is_collective = true};

int convene_shrink(convene_group *group, convene_op **op) {
    LOCK_OF(group);
    int status = op_check(group, op, "shrink");
    if (status != CONVENE_OK) return status;
    context_catch_up(group->context);
    struct shrink *shrink = op_new(group, &shrink_class, sizeof *shrink);
    if (!shrink) return context_no_memory(group->context);
    *op = &shrink->op;
    shrink->number = group->shrinks++;
    if (!group->has_epoch) group_fix_epoch(group);
    LL_PREPEND(group->pending_shrinks, shrink);
    if (op_is_stillborn(*op)) return CONVENE_OK;
    struct op_id id = id_of(*op);
    struct report *decision = reports_take(group, &id);
    if (decision)
        on_report(*op, decision);
    else if (shrink->number < group->first_open)
        fail_as_overtaken(*op);
    else
        diagnosis_request(*op, &id, SUSPECTED);
    report_unref(decision);
    return CONVENE_OK;
}
