/* The oracle checks what the members reported against the promises of convene-failures(7). Every
 * rule stems from a promise, and none from how the library keeps it. */
#include <stdlib.h>

#include "sim/cli/allowed.h"

#define DEATH_NOTICED (3 * SECOND / 2)
#define CLOSE_MAX (60 * SECOND)

/* In a larger group, each distinct report is checked only where it came first. */
enum { EACH_REPORTER_MAX = 128 };

static double seconds(int64_t time) { return (double)time / SECOND; }

/* A diagnosis may take `allowance` after the deadline, and after each fault that comes or goes
 * meanwhile. */
static void check_end(const struct scene *scene, const struct outcome *outcome) {
    const struct play *play = scene->play;
    int64_t allowance = (scene->team->size <= 256 ? 5 : 8) * play->plan->grace;
    int64_t end = MIN(outcome->ended, outcome->actor->stopped);
    int64_t deadline = outcome->called + scene->step->timeout, from = deadline, limit = 0;
    if (outcome->detached || end <= deadline) return;
    for (int64_t before = -1; limit != before;) {
        before = limit;
        int64_t paused = time_paused(outcome->actor, (struct span){outcome->called, limit}, NULL);
        for (int i = 0; i < play->injection_count; i++) {
            const struct injection *injection = &play->injections[i];
            if (injection->began <= limit) from = MAX(from, injection->began);
            if (injection->ended <= limit) from = MAX(from, injection->ended);
        }
        limit = MAX(from, deadline + paused) + allowance;
        if (paused >= NEVER / 4) return;
    }
    if (end <= limit) return;
    if (outcome->ended == NEVER)
        broke(outcome, PROMISE_ONCE, "never ended");
    else
        broke(outcome, PROMISE_DEADLINE, "ended %.3f s after its deadline",
              seconds(end - deadline));
}

static void check_success(const struct scene *scene, const struct outcome *outcome) {
    if (!scene->step->kind->synchronizes) return;
    int others = scene->votes[OTHER_KIND].possible;
    if (outcome->ended < scene->last_call)
        broke(outcome, PROMISE_DATA, "succeeded before all had called");
    if (others && others < scene->team->size)
        broke(outcome, PROMISE_DATA, "succeeded although the calls differ");
}

/* Tells whether some member of the job, or only of those outside the team, may have such a fate. */
static bool anybody_may_be(const struct view *view, unsigned fates, bool only_outside) {
    for (int rank = 0; rank < view->scene->play->plan->members; rank++)
        if (!(only_outside && rankset_has(&view->scene->team->ranks, rank)) &&
            allowed_fates(view, rank) & fates &&
            (!is_innocent(view, rank) || (view->inherits && inherited_fates(view, rank) & fates)))
            return true;
    return false;
}

static bool status_has_cause(const struct view *view) {
    const struct outcome *outcome = view->outcome;
    const struct play *play = view->scene->play;
    const struct span ever = up_to(outcome->ended);
    bool shrinks = view->scene->step->kind->shrinks;
    bool is_harmed = any_fault(play, FAULTS_GUILTY | FAULT_BIT(MISMATCH), view->wider) ||
                     anybody_may_be(view, ~FATE_BIT(PRESENT), false) ||
                     view->history->first_overlap <= outcome->ended || view->lacks_addresses;
    switch (outcome->status) {
    case CONVENE_ETIMEDOUT: return is_harmed && (shrinks || outcome->ended >= view->deadline);
    case CONVENE_EQUORUM: return is_harmed && (view->inherits || (shrinks && play->plan->quorum));
    case CONVENE_EPEER:
        return view->inherits || anybody_may_be(view, FATE_BIT(DEAD) | FATE_BIT(LEFT), false);
    case CONVENE_EMISMATCH: return anybody_may_be(view, FATE_BIT(MISMATCHED), false);
    case CONVENE_ECANCELED: return any_fault(play, FAULT_BIT(CANCEL) | FAULT_BIT(NO_MEMORY), ever);
    case CONVENE_EABORTED: return any_fault(play, FAULT_BIT(ABORT), ever);
    case CONVENE_ECLOSED: return outcome->actor->closing <= outcome->ended;
    case CONVENE_ENOMEM:
        return view->scene->step->kind->target
                   ? any_fault(play, FAULT_BIT(NO_MEMORY), ever)
                   : has_fault(outcome->actor, FAULT_BIT(NO_MEMORY), ever);
    default: return false;
    }
}

/* Fates cannot name a culprit outside the group, nor one of a failure that had none. Otherwise
 * nobody is to blame only if all had called alike and could reach each other. */
static bool may_blame_nobody(const struct view *view) {
    const struct scene *scene = view->scene;
    if (view->outcome->failure->partial || view->lacks_addresses ||
        anybody_may_be(view, ~FATE_BIT(PRESENT), true))
        return true;
    for (int rank = 0; rank < scene->play->plan->members; rank++)
        if (!rankset_has(&scene->team->ranks, rank) &&
            is_in_two_groups(view->history, rank, view->span.until))
            return true;
    for (const struct failure *other = scene->play->failures; other; other = other->next)
        if (view->inherits && other->call != scene->call && !leaves_culprits(other)) return true;
    if (!holds_still(scene->play, view->span))
        return view->outcome->status == CONVENE_ETIMEDOUT || view->inherits;
    return view->outcome->status == CONVENE_ETIMEDOUT && scene->last_call <= view->span.until &&
           !anybody_may_be(view, ~FATE_BIT(PRESENT), false);
}

static void check_report(const struct view *view) {
    const struct outcome *outcome = view->outcome;
    const struct failure *failure = outcome->failure;
    if (failure->partial) return;
    RANKSET_EACH (rank, &view->scene->team->ranks) {
        convene_fate fate = failure_fate(failure, rank);
        if (fate == CONVENE_PRESENT && !names_culprits(outcome->status)) continue;
        if (allowed_fates(view, rank) >> fate & 1) continue;
        if (fate == CONVENE_PRESENT)
            broke(outcome, PROMISE_COMPLETE, "does not name rank %d", rank);
        else
            broke(outcome, is_innocent(view, rank) ? PROMISE_INNOCENT : PROMISE_FATE,
                  "calls rank %d %s", rank, convene_fate_name(fate));
    }
    if (!status_has_cause(view))
        broke(outcome, outcome->status == CONVENE_EPEER ? PROMISE_DELIVERY : PROMISE_SUCCESS,
              "failed without a cause");
    if (names_culprits(outcome->status) && !failure_has_culprits(failure) &&
        !may_blame_nobody(view))
        broke(outcome, PROMISE_COMPLETE, "blames nobody");
}

/* Where deaths are the only faults, an operation that fails needed one of the dead. */
static void check_promptness(const struct view *view) {
    const struct scene *scene = view->scene;
    const struct play *play = scene->play;
    int64_t end = view->span.until, from = 0;
    if (scene->step->kind->shrinks || !failure_has_culprits(view->outcome->failure)) return;
    for (int i = 0; i < play->injection_count; i++) {
        const struct injection *injection = &play->injections[i];
        if (injection->began > end) continue;
        if (!(FAULTS_KILLING >> injection->fault->kind & 1)) return;
        from = MAX(from, injection->began);
    }
    if (!from || !deaths_are_certain(play, end)) return;
    RANKSET_EACH (rank, &scene->team->ranks) {
        int64_t called = scene_outcome(scene, rank)->called;
        if (called <= end) from = MAX(from, called);
    }
    if (end - from > DEATH_NOTICED)
        broke(view->outcome, PROMISE_DEATH, "learnt of a death only after %.3f s",
              seconds(end - from));
}

/* Tells whether the faults did not change during both views, and each member reached all that the
 * other did. */
static bool see_the_same(const struct view *a, const struct view *b) {
    const struct play *play = a->scene->play;
    struct span span = {MIN(a->span.from, b->span.from), MAX(a->span.until, b->span.until)};
    for (const struct injection *cut = NULL; (cut = next_cut(play, cut, span));)
        if (!cut_is_clean(play, cut->fault) ||
            cut_separates(cut->fault, a->outcome->actor->rank, b->outcome->actor->rank))
            return false;
    return holds_still(play, span) && !a->lacks_addresses && !b->lacks_addresses;
}

/* Tells whether `view` must name a member that `other` gives that fate. A report from before the
 * deadline may lack one that has yet to call, and either may lack one that closed while they were
 * made. */
static bool must_share(const struct view *view, const struct view *other, const struct actor *actor,
                       convene_fate fate) {
    if (actor->closing <= other->span.until &&
        (fate != CONVENE_LEFT || actor->closing > view->span.from) && fate != CONVENE_MISMATCHED)
        return false;
    return !view->is_early || other->is_early || fate == CONVENE_DEAD || fate == CONVENE_LEFT;
}

/* Members of one collective name the same culprits. A service gives those the same fates, unless it
 * became known between the two that a member has closed, or that refusals have lasted. */
static void check_agreement(const struct view *view, const struct view *other) {
    const struct failure *ours = view->outcome->failure, *theirs = other->outcome->failure;
    const struct play *play = view->scene->play;
    if (ours == theirs || ours->partial || theirs->partial || !see_the_same(view, other)) return;
    RANKSET_EACH (rank, &view->scene->team->ranks) {
        convene_fate a = failure_fate(ours, rank), b = failure_fate(theirs, rank);
        const struct actor *actor = &play->actors[rank];
        bool differs = !a && b && must_share(view, other, actor, b);
        if (view->scene->step->kind->target)
            differs =
                a && b && a != b && b != CONVENE_MISMATCHED && !view->is_joining &&
                !other->is_joining &&
                MIN(actor->closing, actor->freed) > MAX(view->span.until, other->span.until) &&
                !any_fault(play, FAULTS_KILLING | FAULT_BIT(FIREWALL), up_to(NEVER));
        if (differs)
            broke(view->outcome, PROMISE_AGREEMENT,
                  "calls rank %d %s, but step %d on rank %d calls it %s", rank,
                  convene_fate_name(a), other->scene->call, other->outcome->actor->rank,
                  convene_fate_name(b));
    }
}

/* `collective` is the latest view of a failed collective, if it has an outcome. */
static void check_scene(const struct history *history, const struct scene *scene,
                        struct view *collective) {
    bool is_service = scene->step->kind->target;
    RANKSET_EACH (rank, &scene->team->ranks) {
        const struct outcome *outcome = scene_outcome(scene, rank);
        if (outcome->called == NEVER) continue;
        check_end(scene, outcome);
        if (outcome->ended != NEVER && !outcome->status) check_success(scene, outcome);
        if (!outcome->failure ||
            (scene->team->size > EACH_REPORTER_MAX && outcome->failure->first != outcome))
            continue;
        struct view view = view_of(history, scene, outcome);
        check_report(&view);
        if (!names_culprits(outcome->status)) continue;
        check_promptness(&view);
        if (is_service && collective->outcome) check_agreement(&view, collective);
        if (is_service) continue;
        *collective = view;
        for (const struct failure *other = scene->play->failures; other; other = other->next) {
            if (other->call != scene->call || other->first->team != scene->team ||
                !names_culprits(other->status))
                continue;
            struct view first = view_of(history, scene, other->first);
            check_agreement(&view, &first);
        }
    }
    if (scene->step->kind->shrinks) check_shrink(history, scene);
}

void oracle_check_round(struct play *play) {
    struct history history;
    struct view collective = {0};
    if (!history_read(&history, play)) play_violation(play, PROMISE_RUNS, "out of memory");
    for (size_t i = 0; i < history.count && !play->violations; i++)
        check_scene(&history, &history.scenes[i], &collective);
    free(history.scenes);
}

/* A shutdown may give up on data only if its receiver is gone or its deadline has passed. */
static bool may_lose_data(const struct actor *actor) {
    const struct play *play = actor->play;
    const unsigned waitable = FAULTS_STALLING | FAULT_BIT(LATE) | FAULT_BIT(RESET) |
                              FAULT_BIT(PARTITION) | FAULT_BIT(CUT) | FAULT_BIT(ABSENT);
    if (any_fault(play, ~waitable, up_to(actor->stopped))) return true;
    if (play->first_failure <= actor->stopped) return true;
    bool is_held_up = any_fault(play, waitable & ~FAULT_BIT(RESET), up_to(actor->stopped));
    /* Nobody else hands out the addresses. */
    is_held_up |=
        play->plan->cold && play->plan->by_root && play->actors->closing <= actor->stopped;
    /* A reply has the deadline of its request. */
    for (int call = 0; call < play->calls && is_held_up; call++)
        for (int rank = 0; rank < play->plan->members; rank++)
            if ((rank == actor->rank || step_of(play, call)->kind->target) &&
                outcome_of(play, call, rank)->called + step_of(play, call)->timeout <=
                    actor->stopped)
                return true;
    return false;
}

void oracle_check_close(struct play *play) {
    for (int rank = 0; rank < play->plan->members; rank++) {
        const struct actor *actor = &play->actors[rank];
        if (actor->closing == NEVER) continue;
        int64_t paused = time_paused(actor, (struct span){actor->closing, NEVER}, NULL);
        if (paused < NEVER / 4 &&
            actor->stopped > actor->closing + paused + play->plan->timeout + CLOSE_MAX)
            play_violation(play, PROMISE_REST, "rank %d's close does not end in time", rank);
        if (actor->lost_data && !may_lose_data(actor))
            play_violation(play, PROMISE_DELIVERY, "rank %d's shutdown failed without a cause",
                           rank);
    }
}
