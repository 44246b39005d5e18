/* Fails an operation that waits for one member. All such operations that become overdue together
 * share one round of diagnosis on that member. */
#include "engine/diagnosis.h"

struct member_diagnosis {
    struct op_id id;
    UT_hash_handle hh;
    convene_context *context;
    int rank;
    struct round *round;
    struct report *report; /* is set once there is one */
    bool has_answered, is_repeat;
    int64_t began_at;
    struct timer timer; /* starts the next round, or ends the report's use */
};

void op_fail_without_memory(convene_op *op) {
    op_fail(op, CONVENE_ENOMEM, "%s", convene_strerror(CONVENE_ENOMEM));
}

void op_blame_all(convene_op *op, int status, const struct rankset fates[FATES], const char *note) {
    struct host_names hosts = context_hosts(op->context, NULL);
    struct report *report =
        report_blaming(context_pool(op->context), &(struct op_id){op->group->id, SERIES_REPLY, 0},
                       status, fates, &hosts, "");
    if (report)
        op_fail_by(op, report, note);
    else
        op_fail_without_memory(op);
    report_unref(report);
}

void op_blame(convene_op *op, int status, int rank, convene_fate fate, const char *note) {
    struct rankset fates[FATES] = {0};
    struct range one = {rank, rank};
    fates[fate] = (struct rankset){.ranges = &one, .length = 1};
    op_blame_all(op, status, fates, note);
}

/* A service's operation is identified by the members that it waits for. */
static struct op_id id_of_service(enum series series, const struct rankset *ranks) {
    uint64_t hash = 0;
    for (int i = 0; i < ranks->length; i++)
        hash = hash_mix(hash,
                        (uint64_t)ranks->ranges[i].first << 32 | (uint32_t)ranks->ranges[i].last);
    return (struct op_id){.group.base = hash, .series = series};
}

void blocker_of_op(struct blocker *blocker, const convene_op *op) {
    struct text name = text_in(blocker->name, sizeof blocker->name);
    op->class->blocker(op, blocker);
    op_describe(op, &name);
}

void blocker_of_service(struct blocker *blocker, enum series series) {
    blocker->id = id_of_service(series, blocker->members);
}

static void discard(struct member_diagnosis *diagnosis) {
    HASH_DEL(diagnosis->context->diagnoses.of_members, diagnosis);
    timer_stop(&diagnosis->timer);
    round_free(diagnosis->round);
    report_unref(diagnosis->report);
    pool_free(diagnosis);
}

static void on_round(void *arg) {
    struct member_diagnosis *diagnosis = arg;
    struct loop *loop = &diagnosis->context->loop;
    struct round *round = diagnosis->round;
    if (round->reports[0]) diagnosis->report = report_hold(round->reports[0]);
    /* That member may know of an abort that has missed this one. */
    if (diagnosis->report && diagnosis->report->series == SERIES_ABORT)
        reports_adopt(diagnosis->context, diagnosis->report);
    diagnosis->has_answered =
        rankset_has(tally_said(&round->snapshot.views[0]->tally, KEY_ANSWERED), diagnosis->rank);
    round_free(round);
    diagnosis->round = NULL;
    bool is_hasty = !diagnosis->report && !diagnosis->is_repeat;
    diagnosis->is_repeat = true;
    loop_after(loop, &diagnosis->timer, loop->timing.patience / (is_hasty ? 8 : 1));
}

static void on_timer(struct timer *timer) {
    struct member_diagnosis *diagnosis = CONTAINER_OF(timer, struct member_diagnosis, timer);
    const struct loop *loop = &diagnosis->context->loop;
    int64_t waited = loop->now - diagnosis->began_at;
    enum snapshot_age age = diagnosis->is_repeat ? SNAPSHOT_REPEATED : SNAPSHOT_FIRST;
    if (waited >= 3 * loop->timing.patience)
        age = waited >= loop->timing.round ? SNAPSHOT_FINAL : SNAPSHOT_LASTING;
    if (!diagnosis->report)
        diagnosis->round = round_new(diagnosis->context, age, on_round, diagnosis);
    if (!diagnosis->round ||
        !round_add_target(diagnosis->round, &diagnosis->id, RANKSET_OF(diagnosis->rank), true))
        discard(diagnosis);
}

static struct member_diagnosis *diagnosis_of(convene_context *context, enum series series,
                                             int rank) {
    struct pool *pool = context_pool(context);
    struct op_id id = id_of_service(series, RANKSET_OF(rank));
    struct member_diagnosis *diagnosis;
    HASH_FIND(hh, context->diagnoses.of_members, &id, sizeof id, diagnosis);
    if (diagnosis || !(diagnosis = pool_alloc(pool, sizeof *diagnosis))) return diagnosis;
    *diagnosis = (struct member_diagnosis){.id = id,
                                           .context = context,
                                           .rank = rank,
                                           .began_at = context->loop.now,
                                           .timer.fire = on_timer};
    HASH_ADD(hh, context->diagnoses.of_members, id, sizeof id, diagnosis);
    if (TABLE_ADD_FAILED(diagnosis)) {
        pool_free(diagnosis);
        return NULL;
    }
    loop_after(&context->loop, &diagnosis->timer, 0);
    return diagnosis;
}

void op_blame_overdue(convene_op *op, enum series series, int rank, const char *note,
                      const char *if_late) {
    const struct loop *loop = &op->context->loop;
    if (rank == op->context->settings.rank) {
        op_blame(op, CONVENE_ETIMEDOUT, rank, CONVENE_LATE, if_late);
        return;
    }
    struct member_diagnosis *diagnosis = diagnosis_of(op->context, series, rank);
    if (!diagnosis) {
        op_fail_without_memory(op);
    } else if (diagnosis->report) {
        bool is_late =
            diagnosis->has_answered && report_fate(diagnosis->report, rank) == CONVENE_LATE;
        op_fail_by(op, diagnosis->report, is_late ? if_late : note);
    } else {
        int64_t overdue = MAX(loop->now - op->deadline, RETRY_FIRST);
        op_wake_at(op, loop->now + MIN(overdue, loop->timing.patience / 2));
    }
}

void blame_close(convene_context *context) {
    while (context->diagnoses.of_members) discard(context->diagnoses.of_members);
}
