#include "diagnose/diagnose.h"

#include <assert.h>

#include "diagnose/consensus.h"
#include "diagnose/fate.h"
#include "diagnose/signature.h"

#define DEADLOCK_NOTE "deadlock: "

enum mark { UNVISITED, ON_PATH, EXPLAINED, UNEXPLAINED };

/* A search walks the wait-for graph, and holds what it has found. */
struct search {
    const struct snapshot *snapshot;
    bool is_overdue;
    struct rankset fates[FATES];
    struct text note;
    bool lacks_member; /* a needed member is gone, which makes the status CONVENE_EPEER */
    bool is_hasty;     /* a later snapshot may clear a member that this one blames */
    bool has_deadlock; /* the note describes one, and has no room for more */
    bool lacks_view, failed;
    enum mark marks[VIEWS_MOST];
    struct edge {
        const struct view *from;
        const struct rankset *ranks; /* are needed in this operation, and wait in the next */
        const char *name;            /* is the next operation's name */
    } path[VIEWS_MOST];
    int depth;
};

static const struct rankset *said(const struct view *view, uint8_t key) {
    return tally_said(&view->tally, key);
}

static void drop(struct search *search, struct rankset *set) {
    search->failed |= set->failed;
    rankset_clear(set);
}

/* Gives that fate to the needed ones of `ranks`, or with `all` to each. Returns whether any is
 * needed. */
static bool blame(struct search *search, convene_fate fate, const struct rankset *ranks,
                  const struct rankset *needed, bool all) {
    rankset_add_common(&search->fates[fate], ranks, all ? ranks : needed);
    return rankset_overlaps(ranks, needed);
}

static void note_some(struct search *search, const struct rankset *ranks, const char *one,
                      const char *many) {
    if (rankset_is_empty(ranks)) return;
    text_next(&search->note);
    describe_ranks(ranks, &search->note);
    text_add(&search->note, " %s", rankset_count(ranks) == 1 ? one : many);
}

void view_find_needed(const struct view *view, struct rankset *needed) {
    const struct tally_entry *call = signatures_compare(&view->tally, &view->members).most;
    /* One success of a call that synchronizes proves that all have made it. */
    bool may_lack_calls = call && call_synchronizes(call->key + 1) &&
                          rankset_includes(said(view, KEY_FAILED), said(view, KEY_FINISHED));
    if (view->id.series != SERIES_COLLECTIVE || may_lack_calls) {
        rankset_add_all(needed, &view->members);
        rankset_remove_all(needed, said(view, KEY_VOUCHED));
    }
    rankset_add_common(needed, said(view, KEY_AWAITED), &view->members);
}

/* A member that gave up after a failure passes the blame on to the culprits of that failure. One
 * that merely has not called since keeps the blame. The earlier report is quoted if it names
 * nobody, and so is its deadlock, of which this operation may have been a part. */
static void recall(struct search *search, const struct tally_entry *entry,
                   const struct rankset *ranks, const char *deed) {
    const struct snapshot *snapshot = search->snapshot;
    struct report *earlier;
    int status =
        report_decode(snapshot->pool, snapshot->world_size, wire_statement(entry), &earlier);
    search->failed |= status == CONVENE_ENOMEM;
    if (!earlier) return;
    const char *quote = deed ? earlier->text : NULL;
    for (int fate = 1; fate < FATES && deed; fate++) {
        rankset_add_all(&search->fates[fate], &earlier->fates[fate]);
        if (!rankset_is_empty(&earlier->fates[fate])) quote = NULL;
    }
    if (!quote && !search->has_deadlock) quote = strstr(earlier->text, DEADLOCK_NOTE);
    if (deed || quote) {
        text_next(&search->note);
        describe_ranks(ranks, &search->note);
        text_add(&search->note, " %s after an earlier failure%s%.200s",
                 deed ? deed : "made no call", quote ? ": " : "", quote ? quote : "");
    }
    search->has_deadlock |= quote && strstr(quote, DEADLOCK_NOTE);
    report_unref(earlier);
}

/* Takes the members that had a failure out of `ranks`. `deed` says how they gave up, or is NULL if
 * they did not. */
static void excuse(struct search *search, const struct view *view, struct rankset *ranks,
                   const char *deed) {
    TALLY_EACH (entry, &view->tally) {
        bool is_failure = entry->key[0] == KEY_EXCUSED ||
                          (entry->key[0] == KEY_REPORT && view->id.series == SERIES_COLLECTIVE);
        if (!is_failure || !rankset_overlaps(ranks, &entry->ranks)) continue;
        struct rankset some = {.pool = ranks->pool};
        rankset_add_common(&some, ranks, &entry->ranks);
        recall(search, entry, &some, deed);
        rankset_remove_all(ranks, &some);
        drop(search, &some);
    }
}

/* Takes the members that have the decision of a shrink out of `ranks`. */
static void spare_decided(const struct view *view, struct rankset *ranks) {
    TALLY_EACH (entry, &view->tally)
        if (entry->key[0] == KEY_REPORT && view->id.series == SERIES_SHRINK)
            rankset_remove_all(ranks, &entry->ranks);
}

static bool blame_leavers(struct search *search, const struct view *view,
                          const struct absentees *absent, const struct rankset *needed) {
    struct rankset left = {.pool = needed->pool};
    struct rankset some = left;
    rankset_add_common(&left, &absent->fates[CONVENE_LEFT], needed);
    rankset_add_common(&left, said(view, KEY_CLOSING), needed);
    spare_decided(view, &left);
    /* A member that finished and left is blamed for undelivered data only if nothing else explains
     * the gap. Its call may have differed, or an absent member may have held the data up. */
    bool is_none_absent = rankset_is_empty(&absent->fates[CONVENE_UNSEEN]) &&
                          rankset_is_empty(&absent->fates[CONVENE_UNKNOWN]) &&
                          rankset_is_empty(&absent->fates[CONVENE_UNREACHABLE]);
    if (!signatures_compare(&view->tally, &view->members).differ &&
        (is_none_absent || search->snapshot->age >= SNAPSHOT_LASTING))
        rankset_add_common(&some, &left, said(view, KEY_MISSED));
    rankset_remove_all(&left, said(view, KEY_FINISHED));
    rankset_add_all(&left, &some);
    bool is_explained = !rankset_is_empty(&left);
    excuse(search, view, &left, "closed");
    rankset_keep_only(&some, &left);
    rankset_keep_only(&some, said(view, KEY_FINISHED));
    note_some(search, &some, "finished, and closed before its data could be delivered",
              "finished, and closed before their data could be delivered");
    rankset_add_all(&search->fates[CONVENE_LEFT], &left);
    drop(search, &some);
    drop(search, &left);
    return is_explained;
}

/* Dead, unreachable and mismatched members are named even if nobody waits for them. So is one that
 * refuses connections, unless it may just have finished and left like others. Other members of
 * unknown fate are named only if they are needed. */
static bool blame_faulty(struct search *search, const struct view *view,
                         const struct absentees *absent, const struct rankset *needed) {
    const struct rankset *fates = absent->fates;
    bool all = search->depth == 0;
    bool may_have_left =
        !rankset_is_empty(&fates[CONVENE_LEFT]) && !rankset_is_empty(said(view, KEY_FINISHED)) &&
        rankset_is_empty(&fates[CONVENE_DEAD]) && rankset_is_empty(&fates[CONVENE_UNREACHABLE]);
    bool any = blame(search, CONVENE_DEAD, &fates[CONVENE_DEAD], needed, all);
    any |= blame(search, CONVENE_UNREACHABLE, &fates[CONVENE_UNREACHABLE], needed, all);
    any |= blame(search, CONVENE_MISMATCHED, &fates[CONVENE_MISMATCHED], needed, all);
    any |= blame(search, CONVENE_UNKNOWN, &fates[CONVENE_UNKNOWN], needed, false);
    blame(search, CONVENE_UNKNOWN, &absent->refusing, needed, all && !may_have_left);
    return any;
}

/* A member that is merely silent may have done its part and gone off to compute, so it is named
 * only if it is needed. */
static bool blame_absent(struct search *search, const struct view *view,
                         const struct absentees *absent, const struct rankset *needed) {
    const struct rankset *fates = absent->fates;
    bool all = search->depth == 0;
    bool is_explained = blame_faulty(search, view, absent, needed);
    bool is_gone = blame_leavers(search, view, absent, needed) ||
                   rankset_overlaps(&fates[CONVENE_DEAD], needed) ||
                   rankset_overlaps(&absent->refusing, said(view, KEY_MISSED));
    search->lacks_member |= is_gone;
    if (!search->is_overdue) return is_gone;
    is_explained |= blame(search, CONVENE_UNSEEN, &fates[CONVENE_UNSEEN], needed, all);
    is_explained |= blame(search, CONVENE_LATE, &fates[CONVENE_LATE], needed, false);
    /* A member that has only just begun another operation may be held up there. Only a later
     * snapshot can call it late. */
    bool may_be_held = search->snapshot->age < SNAPSHOT_LASTING &&
                       rankset_overlaps(said(view, KEY_IDLE), said(view, KEY_RECENT));
    search->is_hasty |= may_be_held;
    if (!may_be_held) {
        struct rankset idle = {.pool = needed->pool};
        is_explained |= blame(search, CONVENE_LATE, said(view, KEY_IDLE), needed, all);
        rankset_add_common(&idle, said(view, KEY_IDLE), needed);
        excuse(search, view, &idle, NULL);
        drop(search, &idle);
    }
    for (convene_fate fate = 1; fate <= CONVENE_UNKNOWN; fate++)
        is_explained |= blame(search, fate, &absent->hinderers[fate], &absent->hinderers[fate], 1);
    return is_explained || is_gone;
}

static void describe_edge(struct search *search, const struct edge *edge) {
    describe_ranks(edge->ranks, &search->note);
    text_add(&search->note, " %s in %s", rankset_count(edge->ranks) == 1 ? "waits" : "wait",
             edge->name);
}

static void blame_cycle(struct search *search, const struct view *view) {
    int first = 0;
    while (search->path[first].from != view) first++;
    rankset_add_all(&search->fates[CONVENE_LATE], search->path[first].ranks);
    if (search->has_deadlock) return;
    search->has_deadlock = true;
    text_next(&search->note);
    text_add(&search->note, DEADLOCK_NOTE);
    for (int i = first; i < search->depth; i++) {
        if (i > first) text_add(&search->note, ", and ");
        describe_edge(search, &search->path[i]);
    }
}

static bool examine(struct search *search, int index);

static bool follow(struct search *search, const struct view *view, const struct blocker *blocker,
                   const struct rankset *ranks) {
    const struct snapshot *snapshot = search->snapshot;
    int next = 0;
    while (next < snapshot->count && !op_id_equal(&snapshot->views[next]->id, &blocker->id)) next++;
    if (next == snapshot->count) {
        search->lacks_view |= snapshot->want && snapshot->want(snapshot->arg, blocker);
        return false;
    }
    assert(search->depth < VIEWS_MOST);
    struct edge *edge = &search->path[search->depth++];
    *edge = (struct edge){view, ranks, blocker->name};
    bool is_explained = search->marks[next] != UNEXPLAINED;
    if (search->marks[next] == ON_PATH) blame_cycle(search, snapshot->views[next]);
    if (search->marks[next] == UNVISITED) {
        size_t noted = search->note.length;
        is_explained = examine(search, next);
        if (is_explained && search->note.length == noted) {
            text_next(&search->note);
            describe_edge(search, edge);
        }
    }
    /* Members that answer here and cannot be reached there have a link that is cut. */
    if (!is_explained && snapshot->age >= SNAPSHOT_LASTING) {
        const struct rankset *cut =
            tally_get(&snapshot->views[next]->tally, (uint8_t[]){KEY_ABSENT, ABSENT_NO_ANSWER}, 2);
        is_explained = blame(search, CONVENE_UNREACHABLE, cut, ranks, false);
    }
    search->depth--;
    return is_explained;
}

static bool follow_blocked(struct search *search, const struct view *view,
                           const struct rankset *needed) {
    const struct snapshot *snapshot = search->snapshot;
    bool is_explained = false;
    TALLY_EACH (entry, &view->tally) {
        if (entry->key[0] != KEY_BLOCKED || !rankset_overlaps(&entry->ranks, needed)) continue;
        struct rankset members = {.pool = snapshot->pool};
        struct rankset ranks = members;
        struct blocker blocker = {.members = &members};
        rankset_add_common(&ranks, &entry->ranks, needed);
        if (wire_decode(snapshot->pool, snapshot->world_size, wire_statement(entry), wire_blocker,
                        &blocker) == CONVENE_OK)
            is_explained |= follow(search, view, &blocker, &ranks);
        drop(search, &members);
        drop(search, &ranks);
    }
    return is_explained;
}

void view_drop_outdated(struct view *view) {
    for (struct tally_entry *entry = view->tally.entries, *next; entry; entry = next) {
        uint8_t key = entry->key[0];
        next = entry->hh.next;
        if (key != KEY_IDLE && key != KEY_BLOCKED && key != KEY_RELEASED && key != KEY_SHRINKING)
            continue;
        struct rankset called = {.pool = view->members.pool};
        rankset_add_common(&called, &entry->ranks, said(view, KEY_PENDING));
        rankset_add_common(&called, &entry->ranks, said(view, KEY_FINISHED));
        view->tally.failed |= called.failed;
        tally_take(&view->tally, entry, &called);
        rankset_clear(&called);
    }
}

bool view_is_pending(const struct view *view) {
    return view->id.series >= SERIES_GET || !rankset_is_empty(said(view, KEY_PENDING));
}

bool view_accounts_for_all(const struct view *view) {
    struct rankset rest = {.pool = view->members.pool};
    rankset_add_all(&rest, &view->members);
    rankset_remove_all(&rest, said(view, KEY_ANSWERED));
    bool is_all = rankset_includes(said(view, KEY_CERTAIN), &rest);
    rankset_clear(&rest);
    return is_all;
}

/* Links to a member that has only just begun to call may not have been dialed again yet. */
static bool may_be_reconnecting(const struct view *view) {
    return rankset_overlaps(said(view, KEY_CUT), said(view, KEY_RECENT));
}

/* A link that carries nothing shows a cut only if nothing else is known of its peer. */
static bool blame_cut_off(struct search *search, const struct view *view,
                          const struct absentees *absent) {
    const struct rankset *starved = said(view, KEY_STARVED);
    if (search->snapshot->age < SNAPSHOT_FINAL && may_be_reconnecting(view)) return false;
    struct rankset cut = {.pool = search->snapshot->pool};
    rankset_add_all(&cut, rankset_is_empty(starved) ? said(view, KEY_CUT) : starved);
    /* A member that answers here, and that another holds for dead, is cut off from that one. */
    if (rankset_is_empty(starved)) {
        RANKSET_EACH (rank, said(view, KEY_MISSED))
            if (rankset_has(said(view, KEY_ANSWERED), rank) &&
                !rankset_has(said(view, KEY_CERTAIN), rank))
                rankset_add(&cut, rank);
    }
    bool is_any = !rankset_is_empty(&cut);
    struct rankset unknown = {.pool = cut.pool};
    rankset_add_all(&unknown, said(view, KEY_UNSURE));
    rankset_remove_all(&unknown, &view->members);
    rankset_add_all(&unknown, &absent->fates[CONVENE_UNKNOWN]);
    rankset_add_all(&unknown, said(view, KEY_TURNS_AWAY));
    blame(search, CONVENE_UNKNOWN, &unknown, &cut, false);
    rankset_remove_all(&cut, &unknown);
    drop(search, &unknown);
    rankset_add_common(&search->fates[CONVENE_UNREACHABLE], &cut, said(view, KEY_JOINED));
    rankset_remove_all(&cut, said(view, KEY_JOINED));
    rankset_add_all(&search->fates[CONVENE_UNSEEN], &cut);
    drop(search, &cut);
    return is_any;
}

/* Returns whether it has found what holds the operation up. */
static bool examine(struct search *search, int index) {
    const struct snapshot *snapshot = search->snapshot;
    const struct view *view = snapshot->views[index];
    search->marks[index] = UNEXPLAINED;
    /* A get or a call may be about to end if its target answers, or if its caller has yet to make
     * progress. It is examined only in a repeated snapshot. */
    bool is_hasty =
        view->id.series >= SERIES_GET && snapshot->age == SNAPSHOT_FIRST &&
        (search->depth > 0 || rankset_includes(said(view, KEY_ANSWERED), &view->members));
    if (!view_is_pending(view) || is_hasty) return false;
    search->marks[index] = ON_PATH;
    struct rankset needed = {.pool = snapshot->pool};
    struct absentees absent;
    view_find_needed(view, &needed);
    absentees_find(&absent, &view->tally, &view->members);
    /* A member that has called a shrink instead will not make this call. Those who are gone are the
     * cause. */
    if (rankset_overlaps(&needed, said(view, KEY_SHRINKING))) {
        rankset_add_all(&needed, &absent.fates[CONVENE_DEAD]);
        rankset_add_all(&needed, &absent.fates[CONVENE_LEFT]);
    }
    bool is_explained = blame_absent(search, view, &absent, &needed);
    if (!is_explained && search->is_overdue) is_explained = follow_blocked(search, view, &needed);
    /* A link that was silent a moment ago may only have led to a stalled member. */
    if (!is_explained && search->is_overdue && snapshot->age >= SNAPSHOT_LASTING &&
        !search->lacks_view) {
        is_explained = blame_cut_off(search, view, &absent) ||
                       blame(search, CONVENE_UNKNOWN, said(view, KEY_FORGOT), &needed, false);
    }
    search->failed |= !absentees_clear(&absent);
    drop(search, &needed);
    search->marks[index] = is_explained ? EXPLAINED : UNEXPLAINED;
    return is_explained;
}

/* A progress thread answers for a member that computes, so a silent member must be stopped. */
static void note_why_late(struct search *search) {
    const struct snapshot *snapshot = search->snapshot;
    struct rankset idle = {.pool = snapshot->pool};
    struct rankset silent = idle;
    rankset_add_all(&silent, &search->fates[CONVENE_LATE]);
    for (int i = 0; i < snapshot->count; i++) {
        rankset_add_common(&idle, &search->fates[CONVENE_LATE], said(snapshot->views[i], KEY_IDLE));
        rankset_remove_all(&silent, said(snapshot->views[i], KEY_ANSWERED));
    }
    note_some(search, &idle, "runs, but has not called", "run, but have not called");
    note_some(search, &silent, "is stopped, or has no progress thread",
              "are stopped, or have no progress thread");
    drop(search, &idle);
    drop(search, &silent);
}

/* Tells whether some member has only just made the call, or is needed and is or was just held up in
 * another operation. A later snapshot may then show the cause. */
static bool is_unsettled(struct search *search, const struct view *view) {
    struct rankset needed = {.pool = search->snapshot->pool};
    bool is_any = rankset_overlaps(said(view, KEY_RECENT), said(view, KEY_PENDING)) ||
                  may_be_reconnecting(view);
    view_find_needed(view, &needed);
    TALLY_EACH (entry, &view->tally)
        is_any |= (entry->key[0] == KEY_RELEASED || entry->key[0] == KEY_BLOCKED) &&
                  rankset_overlaps(&entry->ranks, &needed);
    drop(search, &needed);
    return is_any;
}

/* Names those whose calls differ. While members of unknown fate could change the majority, it names
 * those instead. */
static int blame_mismatch(struct search *search, const struct view *view,
                          const struct signatures *calls) {
    struct rankset needed = {.pool = search->snapshot->pool};
    struct absentees absent;
    view_find_needed(view, &needed);
    absentees_find(&absent, &view->tally, &view->members);
    if (calls->is_decided || rankset_is_empty(&absent.fates[CONVENE_UNKNOWN]))
        signatures_minority(&view->tally, calls, &search->fates[CONVENE_MISMATCHED]);
    else
        rankset_add_all(&needed, &absent.fates[CONVENE_UNKNOWN]);
    blame_faulty(search, view, &absent, &needed);
    search->failed |= !absentees_clear(&absent);
    drop(search, &needed);
    return CONVENE_EMISMATCH;
}

/* Each of these two gives a status, or CONVENE_EPENDING if there is to be no report yet. */
static int diagnose_operation(struct search *search, const struct view *view, int index) {
    struct signatures calls = signatures_compare(&view->tally, &view->members);
    if (!rankset_is_empty(said(view, KEY_RESTARTED))) {
        rankset_add_all(&search->fates[CONVENE_DEAD], said(view, KEY_RESTARTED));
        text_add(&search->note, RESTART_NOTE);
        return CONVENE_EPEER;
    }
    if (calls.differ)
        signatures_describe(&view->tally, &calls, rankset_count(&view->members), &search->note);
    if (calls.differ && calls.is_decided) return blame_mismatch(search, view, &calls);
    /* A member that finished another call and left is no reason to fail before the majority is
     * known. */
    if (!search->is_overdue &&
        ((rankset_is_empty(said(view, KEY_MISSED)) &&
          rankset_is_empty(said(view, KEY_SHRINKING))) ||
         (calls.differ && rankset_includes(said(view, KEY_FINISHED), said(view, KEY_MISSED)))))
        return CONVENE_EPENDING;
    if (examine(search, index)) {
        if (search->lacks_member) return CONVENE_EPEER;
        if (search->is_hasty) return CONVENE_EPENDING;
        return rankset_is_empty(&search->fates[CONVENE_MISMATCHED]) ? CONVENE_ETIMEDOUT
                                                                    : CONVENE_EMISMATCH;
    }
    if (!search->is_overdue || search->snapshot->age < SNAPSHOT_LASTING || !view_is_pending(view))
        return CONVENE_EPENDING;
    if (calls.differ) return blame_mismatch(search, view, &calls);
    if (search->snapshot->age < SNAPSHOT_FINAL && is_unsettled(search, view))
        return CONVENE_EPENDING;
    text_next(&search->note);
    text_add(&search->note, "the deadline passed, though nobody is stuck: it needed more time");
    return CONVENE_ETIMEDOUT;
}

/* A shrink that fails does not blame the members that already have a decision or a failure of their
 * own. */
static void spare_those_through(struct search *search, const struct view *view) {
    struct rankset *late = &search->fates[CONVENE_LATE];
    struct rankset ended = {.pool = late->pool};
    rankset_add_common(&ended, late, said(view, KEY_FINISHED));
    rankset_remove_all(late, &ended);
    /* A member that has freed the group may have cancelled, or may have gone on with a quorum. */
    if (!rankset_is_empty(&search->fates[CONVENE_UNREACHABLE]))
        rankset_remove_all(&ended, said(view, KEY_FORGOT));
    excuse(search, view, &ended, "gave up");
    rankset_add_all(late, &ended);
    drop(search, &ended);
    spare_decided(view, late);
    struct rankset *left = &search->fates[CONVENE_LEFT];
    spare_decided(view, left);
    rankset_add_common(&search->fates[CONVENE_UNKNOWN], left, said(view, KEY_FORGOT));
    rankset_remove_all(left, said(view, KEY_FORGOT));
}

/* Members that may have gone on after an earlier shrink are not going to call this one, so those of
 * them that it would keep are late. Returns whether there are any, kept or not. */
static bool blame_elsewhere(struct search *search, const struct view *view,
                            const struct rankset *kept) {
    struct rankset elsewhere = {.pool = kept->pool};
    find_elsewhere(search->snapshot, view, &view->tally, kept, &elsewhere);
    bool is_any = !rankset_is_empty(&elsewhere);
    rankset_add_common(&search->fates[CONVENE_LATE], &elsewhere, kept);
    note_some(search, &elsewhere, "may have gone on after an earlier shrink",
              "may have gone on after an earlier shrink");
    drop(search, &elsewhere);
    return is_any;
}

/* A member that another operation holds up stays in the group, unless that is a deadlock. */
static int diagnose_shrink(struct search *search, const struct view *view, int index) {
    struct rankset rest = {.pool = search->snapshot->pool};
    struct rankset *fates = search->fates;
    struct absentees absent;
    absentees_find(&absent, &view->tally, &view->members);
    rankset_add_all(&rest, &view->members);
    rankset_remove_all(&rest, said(view, KEY_PENDING));
    if (search->is_overdue) {
        search->marks[index] = ON_PATH;
        follow_blocked(search, view, &rest);
        rankset_keep_only(&fates[CONVENE_LATE], &rest);
        for (int fate = 1; fate < FATES; fate++)
            if (fate != CONVENE_LATE) drop(search, &fates[fate]);
    }
    /* With quorum=off, members that already have a report have gone on with the other side of a
     * partition. */
    TALLY_EACH (entry, &view->tally) {
        if (entry->key[0] != KEY_REPORT || search->snapshot->needs_quorum) continue;
        rankset_add_common(&fates[CONVENE_LATE], &entry->ranks, said(view, KEY_ANSWERED));
        rankset_remove_all(&rest, &entry->ranks);
    }
    rankset_add_all(&absent.fates[CONVENE_DEAD], said(view, KEY_RESTARTED));
    rankset_add_all(&absent.fates[CONVENE_LEFT], said(view, KEY_CLOSING));
    rankset_remove_all(&rest, &absent.fates[CONVENE_DEAD]);
    rankset_remove_all(&rest, &absent.fates[CONVENE_LEFT]);
    rankset_remove_all(&rest, said(view, KEY_FINISHED));
    rankset_remove_all(&rest, tally_get(&view->tally, (uint8_t[]){KEY_DOWN, CONVENE_UNKNOWN}, 2));
    bool is_ready = search->is_overdue || rankset_is_empty(&rest);
    rankset_add_all(&fates[CONVENE_LATE], said(view, KEY_IDLE));
    rankset_add_all(&fates[CONVENE_LATE], said(view, KEY_FINISHED));
    rankset_add_all(&rest, &view->members);
    for (int fate = 1; fate < FATES; fate++) {
        rankset_add_all(&fates[fate], &absent.fates[fate]);
        rankset_remove_all(&rest, &fates[fate]);
    }
    /* A member that lacks this group may go on in another from the same old one. */
    if (search->snapshot->needs_quorum) rankset_remove_all(&rest, said(view, KEY_NO_GROUP));
    int status = CONVENE_OK;
    if (!rankset_is_empty(&absent.unasked)) {
        status = CONVENE_ETIMEDOUT;
    } else if (search->snapshot->needs_quorum && !is_quorum(view, &rest)) {
        status = CONVENE_EQUORUM;
        text_next(&search->note);
        text_add(&search->note, "no quorum: %d of %d members", rankset_count(&rest),
                 rankset_count(&view->members));
        if (!rankset_includes(said(view, KEY_CERTAIN), &fates[CONVENE_DEAD]))
            text_add(&search->note, ", and not all deaths are certain");
    } else if (blame_elsewhere(search, view, &rest) && search->snapshot->needs_quorum) {
        status = CONVENE_EQUORUM;
    }
    if (status != CONVENE_OK) spare_those_through(search, view);
    for (int fate = 1; fate < FATES; fate++) rankset_add_all(&fates[fate], &absent.hinderers[fate]);
    search->failed |= !absentees_clear(&absent);
    drop(search, &rest);
    bool is_due = status == CONVENE_OK ? is_ready : search->is_overdue;
    return is_due && view_is_pending(view) ? status : CONVENE_EPENDING;
}

int diagnose(const struct snapshot *snapshot, const struct view *view, bool is_overdue,
             struct report **report) {
    char note[REPORT_TEXT_MAX];
    const struct tally *tallies[VIEWS_MOST];
    struct search search = {snapshot, is_overdue, .note = text_in(note, sizeof note)};
    int count = snapshot->count;
    int index = -1;
    for (int fate = 0; fate < FATES; fate++) search.fates[fate].pool = snapshot->pool;
    for (int i = 0; i < count; i++) {
        tallies[i] = &snapshot->views[i]->tally;
        search.failed |= tallies[i]->failed;
        if (snapshot->views[i] == view) index = i;
    }
    assert(index >= 0);
    int status = (view->id.series == SERIES_SHRINK ? diagnose_shrink
                                                   : diagnose_operation)(&search, view, index);
    *report = NULL;
    if (status != CONVENE_EPENDING && !search.lacks_view && !search.failed) {
        if (snapshot->has_thread) note_why_late(&search);
        describe_notes(&view->tally, search.fates, &search.note);
        if (tally_has_kind(&view->tally, KEY_DIRECTORY)) {
            text_next(&search.note);
            text_add(&search.note, DIRECTORY_NOTE);
        }
        struct host_names hosts = {tallies, count, snapshot->find_host, snapshot->arg};
        *report = report_blaming(snapshot->pool, &view->id, status, search.fates, &hosts, note);
        search.failed |= !*report;
    }
    for (int fate = 0; fate < FATES; fate++) drop(&search, &search.fates[fate]);
    return search.failed && !*report ? CONVENE_ENOMEM : CONVENE_OK;
}
