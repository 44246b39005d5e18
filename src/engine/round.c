/* A round collects a snapshot. It queries the members of each target operation, and then those of
 * the operations that hold these up, until the diagnosis asks for no more. */
#include "engine/diagnosis.h"

static void on_view(void *arg, struct multicast *multicast);

/* The view is the next of the snapshot. */
static struct multicast *query_as_coordinator(struct round *round, const struct view *view,
                                              void (*done)(void *arg,
                                                           struct multicast *multicast)) {
    bool is_target = round->snapshot.count < round->targets;
    return multicast_message(
        &round->context->overlay, MULTICAST_QUERY, wire_query,
        &(struct query){view->id, is_target, is_target && round->is_overdue[round->snapshot.count]},
        &view->members, done, round);
}

static bool add_view(struct round *round, const struct op_id *id, const struct rankset *members) {
    struct snapshot *snapshot = &round->snapshot;
    if (snapshot->count == VIEWS_MOST) return false;
    struct view *view = pool_alloc(snapshot->pool, sizeof *view);
    if (!view) return false;
    *view = (struct view){*id, .members.pool = snapshot->pool, .tally.pool = snapshot->pool};
    rankset_add_all(&view->members, members);
    struct multicast *query = round->query(round, view, on_view);
    view->tally.failed = !query;
    round->queries[snapshot->count] = query;
    snapshot->views[snapshot->count++] = view;
    round->open += query != NULL;
    return query;
}

static bool want(void *arg, const struct blocker *blocker) {
    return add_view(arg, &blocker->id, blocker->members);
}

static bool find_host(void *arg, int rank, char host[WIRE_HOST_MAX]) {
    return bootstrap_host(&((struct round *)arg)->context->bootstrap, rank, host);
}

/* If some member has a report already, all must get that one. */
static void diagnose_target(struct round *round, int index) {
    const struct view *view = round->snapshot.views[index];
    struct report **report = &round->reports[index];
    bool is_stale = view->id.series == SERIES_COLLECTIVE &&
                    !rankset_is_empty(tally_said(&view->tally, KEY_RESTARTED));
    bool failed = !is_stale && proposer_choose(&round->snapshot, &view->tally, KEY_REPORT, report);
    if (failed || (*report && ballot_is_futile(round->context, view, *report))) {
        report_unref(*report);
        *report = NULL;
    }
    if (!failed && !*report) diagnose(&round->snapshot, view, round->is_overdue[index], report);
}

static void on_view(void *arg, struct multicast *multicast) {
    struct round *round = arg;
    int index = 0;
    while (round->queries[index] != multicast) index++;
    struct view *view = round->snapshot.views[index];
    view->tally = multicast->tally;
    multicast->tally = (struct tally){.pool = view->tally.pool};
    multicast_release(multicast);
    round->queries[index] = NULL;
    absence_complete(&round->context->overlay, &view->members, &view->tally);
    leave_records_report(round->context, view);
    view_drop_outdated(view);
    if (--round->open > 0) return;
    /* A view that the diagnosis asks for now is still empty, so it must not be used yet. */
    for (int i = 0; i < round->targets; i++) {
        int count = round->snapshot.count;
        if (!round->reports[i]) diagnose_target(round, i);
        if (round->snapshot.count > count && round->open > 0) return;
    }
    round->done(round->arg);
}

struct round *round_new_with(convene_context *context, round_query *query, void (*done)(void *arg),
                             void *arg) {
    struct round *round = pool_alloc(context_pool(context), sizeof *round);
    if (!round) return NULL;
    *round = (struct round){.context = context,
                            .query = query,
                            .snapshot = {.pool = context_pool(context),
                                         .world_size = context->settings.size,
                                         .rank = context->settings.rank,
                                         .has_thread = context->settings.has_thread,
                                         .needs_quorum = context->settings.quorum,
                                         .want = want,
                                         .find_host = find_host,
                                         .arg = round},
                            .done = done,
                            .arg = arg};
    return round;
}

struct round *round_new(convene_context *context, enum snapshot_age age, void (*done)(void *arg),
                        void *arg) {
    struct round *round = round_new_with(context, query_as_coordinator, done, arg);
    if (!round) return NULL;
    round->snapshot.age = age;
    context->loop.counters[CONVENE_COUNT_ROLL_CALLS]++;
    return round;
}

bool round_add_target(struct round *round, const struct op_id *id, const struct rankset *members,
                      bool is_overdue) {
    round->is_overdue[round->targets++] = is_overdue;
    return add_view(round, id, members);
}

void round_free(struct round *round) {
    if (!round) return;
    for (int i = 0; i < round->snapshot.count; i++) {
        struct view *view = round->snapshot.views[i];
        multicast_release(round->queries[i]);
        rankset_clear(&view->members);
        tally_clear(&view->tally);
        pool_free(view);
    }
    for (int i = 0; i < round->targets; i++) report_unref(round->reports[i]);
    pool_free(round);
}
