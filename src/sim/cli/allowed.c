#include "sim/cli/allowed.h"

/* Across a clean partition that holds, a member knows that its own side can be reached. Of any
 * other cut, either end may be named. */
static bool is_cut_off(const struct view *view, int rank) {
    const struct play *play = view->scene->play;
    for (const struct injection *cut = NULL; (cut = next_cut(play, cut, view->wider));) {
        bool is_plain = cut_is_clean(play, cut->fault) && cut->ended > view->span.until;
        if (is_plain ? cut_separates(cut->fault, view->outcome->actor->rank, rank)
                     : cut_touches(cut->fault, rank))
            return true;
    }
    return false;
}

struct view view_of(const struct history *history, const struct scene *scene,
                    const struct outcome *outcome) {
    const struct play *play = scene->play;
    struct view view = {history,
                        scene,
                        outcome,
                        .span = {scene->episode, outcome->ended},
                        .deadline = scene->episode_deadline,
                        .inherits = history->first_retreat <= outcome->ended};
    if (view.inherits) {
        view.span.from = MIN(view.span.from, history->first_trouble);
        view.deadline = MIN(view.deadline, history->first_deadline);
    }
    view.span.from = MIN(view.span.from, view.span.until);
    view.is_early = outcome->ended < scene->deadline || outcome->status == CONVENE_EPEER ||
                    outcome->status == CONVENE_EMISMATCH;
    view.wider = with_recovery(play, view.span);
    view.is_joining =
        play->plan->cold && MAX(history->last_join, outcome->actor->joined) > view.wider.from;
    /* A new process of rank 0 begins another job, which those who met the old one cannot join. */
    view.lacks_addresses =
        view.is_joining && (play->actors->starts > 1 ||
                            (play->plan->by_root &&
                             (has_fault(play->actors, FAULTS_SILENCING, view.wider) ||
                              play->actors->closing <= outcome->ended || is_cut_off(&view, 0))));
    view.may_lack_goodbyes = any_fault(play, FAULTS_SILENCING, up_to(outcome->ended));
    return view;
}

/* Tells whether the members that can be heard may have made another call more often. */
static bool is_outvoted(const struct scene *scene, int rank) {
    const struct outcome *outcome = scene_outcome(scene, rank);
    if (outcome->called == NEVER) return false;
    const struct votes *own = &scene->votes[vote_of(outcome)];
    int rivals = 0;
    bool wins_tie = scene->team->reverse; /* the lowest rank may be the group's or the world's */
    for (const struct votes *other = scene->votes; other <= scene->votes + OTHERS; other++) {
        if (other == own) continue;
        rivals += other->possible;
        wins_tie |= other->lowest_possible < own->lowest_certain;
    }
    return rivals > own->certain || (rivals == own->certain && wins_tie);
}

static bool is_mismatched(const struct view *view, int rank) {
    for (const struct scene *scene = view->history->mismatches; scene; scene = scene->next_mismatch)
        if ((scene == view->scene || scene->last_end >= view->span.from) &&
            scene_outcome(scene, rank)->called <= view->span.until && is_outvoted(scene, rank))
            return true;
    return false;
}

/* With quorum=off, the members of one side are missing on the other. */
static bool is_on_other_side(const struct view *view, const struct actor *actor) {
    const struct team *made = scene_outcome(view->scene, actor->rank)->made;
    return !actor->play->plan->quorum && made && made != view->outcome->made &&
           !rankset_has(&made->ranks, view->outcome->actor->rank);
}

/* A member that finished, or that closed after a failure with culprits, has done its part. A
 * service and a shrink need a member for as long as they last. */
static bool has_left(const struct view *view, const struct actor *actor) {
    const struct kind *kind = view->scene->step->kind;
    const struct outcome *outcome = scene_outcome(view->scene, actor->rank);
    int64_t time = view->span.until;
    if (actor->broke <= time || (kind->target && actor->freed <= time)) return true;
    if (actor->closing > time) return false;
    if (kind->target || actor->lost_data || (kind->shrinks && !outcome->made) ||
        is_on_other_side(view, actor))
        return true;
    if (outcome->ended <= actor->closing && outcome->status == CONVENE_OK) return false;
    return !had_failure(actor, actor->closing, true);
}

/* Tells whether the member makes no more calls on that team, or has withdrawn from its shrink. */
static bool has_quit(const struct view *view, const struct actor *actor) {
    const struct outcome *outcome = outcome_of(actor->play, view->scene->call, actor->rank);
    if ((outcome->team && outcome->team != view->scene->team) || is_on_other_side(view, actor))
        return true;
    const struct outcome *shrink = outcome_of(actor->play, view->scene->team->call, actor->rank);
    if (view->scene->team->parent && shrink->made && shrink->made != view->scene->team) return true;
    if (actor->quit > view->span.until) return false;
    /* A quorum that forms after all leaves out those who had found none. */
    if (outcome->status == CONVENE_EQUORUM && view->scene->has_group) return true;
    return !outcome->team || (view->scene->step->kind->shrinks && !names_culprits(outcome->status));
}

/* A group may have a member that went with another side. Those who hold different groups then call
 * in different orders, so a member that waits may be part of a deadlock. */
static bool may_be_in_deadlock(const struct view *view, const struct actor *actor) {
    return view->history->first_overlap <= view->span.until && was_waiting(actor, view->span);
}

/* An operation ends once, so a member whose shrink has failed cannot be in the group. A failure
 * that names the member itself does not count, since that may be the news that it was left out. */
static bool has_failed_before(const struct view *view, int rank) {
    const struct outcome *outcome = scene_outcome(view->scene, rank);
    return view->scene->has_group && outcome->ended <= view->span.until && outcome->failure &&
           !outcome->made && !outcome->failure->partial && !failure_fate(outcome->failure, rank);
}

/* A member that lacks its group cannot serve, and a shrink must say whom it leaves out. */
static bool is_behind(const struct view *view, int rank) {
    const struct scene *scene = view->scene;
    if (scene->step->kind->shrinks)
        return scene_outcome(scene, rank)->called >= scene->deadline ||
               has_failed_before(view, rank);
    return scene->step->kind->target && scene->team->parent &&
           outcome_of(scene->play, scene->team->call, rank)->ended >= scene->deadline;
}

static bool was_replaced(const struct view *view, const struct actor *actor) {
    return actor->starts > 1 && actor->stopped <= view->span.until;
}

bool is_innocent(const struct view *view, int rank) {
    const struct actor *actor = &view->scene->play->actors[rank];
    return !has_fault(actor, FAULTS_SILENCING, view->wider) && !was_replaced(view, actor) &&
           !has_fault(actor, FAULT_BIT(LATE), view->span) && !is_cut_off(view, rank) &&
           !is_mismatched(view, rank) && !has_left(view, actor) && !has_quit(view, actor) &&
           !is_behind(view, rank);
}

/* A firewall refuses connections, and so does the host of a member that has closed. */
static bool was_refused_for_long(const struct view *view, const struct actor *actor) {
    const struct play *play = actor->play;
    int64_t first = view->may_lack_goodbyes && actor->closing != NEVER ? actor->stopped : NEVER;
    int64_t last = first == NEVER ? 0 : NEVER;
    for (const struct injection *cut = NULL;
         (cut = next_cut(play, cut, up_to(view->span.until)));) {
        if (cut->fault->kind != FAULT_FIREWALL || !cut_touches(cut->fault, actor->rank)) continue;
        first = MIN(first, cut->began);
        last = MAX(last, cut->ended);
    }
    return last >= view->wider.from &&
           MIN(last, view->span.until) - first >= play->plan->dead_after;
}

static unsigned true_fates(const struct view *view, const struct actor *actor) {
    const struct outcome *outcome = scene_outcome(view->scene, actor->rank);
    struct span ever = up_to(view->span.until);
    bool is_new = was_replaced(view, actor);
    bool is_cut = is_cut_off(view, actor->rank);
    bool ran = actor->started <= view->span.until &&
               (is_new ? view->span.until >= view->deadline
                       : MIN(actor->closing, actor->stopped) > view->span.from);
    unsigned fates = FATE_BIT(UNKNOWN);
    if (has_fault(actor, FAULTS_KILLING, ever) || is_new || was_refused_for_long(view, actor) ||
        (has_fault(actor, FAULT_BIT(NO_MEMORY), ever) &&
         MIN(actor->broke, actor->closing) <= ever.until))
        fates |= FATE_BIT(DEAD);
    /* A shutdown that is killed never says whether it has lost data. */
    bool was_killed_closing =
        has_fault(actor, FAULTS_KILLING | FAULT_BIT(POWER_OFF), ever) && is_cut;
    if (has_left(view, actor) ||
        (actor->closing <= ever.until &&
         (outcome->called == NEVER || outcome->status || was_killed_closing)))
        fates |= FATE_BIT(LEFT);
    if (has_fault(actor, FAULTS_STALLING, view->wider) || has_quit(view, actor) ||
        actor->lost_reply || is_behind(view, actor->rank) ||
        (ran && outcome->called > view->span.from &&
         !(outcome->mismatch && outcome->called < view->scene->deadline)) ||
        (is_new && actor->play->plan->cold))
        fates |= FATE_BIT(LATE);
    if (is_cut || has_fault(actor, FAULT_BIT(POWER_OFF) | FAULT_BIT(SLOW), view->wider))
        fates |= FATE_BIT(UNREACHABLE);
    if (view->is_joining && (is_cut || has_fault(actor, FAULTS_SILENCING, ever) ||
                             actor->closing < MIN(actor->joined, ever.until)))
        fates |= FATE_BIT(UNSEEN);
    if (is_mismatched(view, actor->rank)) fates |= FATE_BIT(MISMATCHED);
    return fates;
}

/* A successor stands for the member if nobody has met its first process. */
static bool is_succeeded_unseen(const struct view *view, const struct actor *actor) {
    for (const struct injection *each = actor->injections; each; each = each->next)
        if (each->fault->kind == FAULT_RESTART && each->ended <= view->span.until)
            return actor->joined == NEVER;
    return false;
}

/* Nobody need wait for a member other than the root. It is then named only if its trouble shows,
 * which it may not just after a cut has healed. And once members close, a
 * refused connection looks like one more that has finished. */
static bool may_pass_for_finished(const struct view *view, const struct actor *actor) {
    const struct scene *scene = view->scene;
    const struct play *play = scene->play;
    struct span ever = up_to(view->span.until);
    if (team_rank(scene->team, actor->rank) == scene->step->root % scene->team->size) return false;
    bool only_refuses =
        any_fault(play, FAULT_BIT(FIREWALL), view->wider) ||
        (has_fault(actor, FAULTS_KILLING, ever) && !deaths_are_certain(play, ever.until));
    return has_healed(play, view->wider) || is_succeeded_unseen(view, actor) ||
           (only_refuses && view->history->first_close <= ever.until);
}

/* Tells whether a fault that began before the diagnosis, and still holds, kept the member from its
 * part. Before the deadline only the dead must be named, since others may yet come. */
static bool must_be_named(const struct view *view, const struct actor *actor) {
    const struct scene *scene = view->scene;
    const struct play *play = scene->play;
    int reporter = view->outcome->actor->rank;
    if (view->lacks_addresses || actor->rank == reporter || !scene_needs(scene, actor->rank))
        return false;
    bool is_service = scene->step->kind->target, is_early = view->is_early;
    int64_t part = is_service ? view->outcome->called : scene_outcome(scene, actor->rank)->called;
    int64_t by = MIN(view->span.from, part - 1);
    unsigned kinds = actor->joined == NEVER ? 0 : FAULT_BIT(CRASH);
    if (!is_early)
        kinds |= FAULT_BIT(CRASH) | FAULT_BIT(POWER_OFF) | FAULT_BIT(PAUSE) | FAULT_BIT(ABSENT);
    if (!is_early && !is_service && !was_waiting(actor, view->wider) &&
        MIN(actor->closing, actor->broke) > view->span.until)
        kinds |= FAULT_BIT(LATE);
    /* A member can finish a broadcast, a gather or a scatter by itself and go off to compute. One
     * that is silent looks the same, so it has to be named only where nobody else explains. */
    if (!scene->step->kind->synchronizes && !is_service && !scene->step->kind->shrinks) {
        if (play->plan->blind || actor->closing <= by) return false;
        if (may_pass_for_finished(view, actor)) return false;
        if (has_fault(actor, FAULT_BIT(PAUSE), view->wider))
            kinds &= ~(FAULT_BIT(PAUSE) | FAULT_BIT(LATE));
    }
    if (actor->closing <= view->span.until && !has_left(view, actor)) return false;
    /* A fault does nothing to a member whose close has ended before it. */
    if (actor->closing != NEVER && actor->starts == 1) by = MIN(by, actor->stopped);
    for (const struct injection *each = actor->injections; each; each = each->next)
        if (is_active(each, kinds, up_to(by)) && each->ended > view->span.until &&
            (is_service || part > view->span.until))
            return true;
    for (const struct injection *cut = NULL; !is_early && (cut = next_cut(play, cut, up_to(by)));)
        if (cut->ended > view->span.until && cut_is_clean(play, cut->fault) &&
            cut_separates(cut->fault, reporter, actor->rank))
            return true;
    return false;
}

unsigned inherited_fates(const struct view *view, int rank) {
    unsigned fates = 0;
    for (const struct failure *other = view->scene->play->failures; other; other = other->next)
        if (other->call != view->scene->call && other->first->ended <= view->span.until)
            fates |= 1u << failure_fate(other, rank);
    return fates & ~FATE_BIT(PRESENT);
}

unsigned allowed_fates(const struct view *view, int rank) {
    const struct actor *actor = &view->scene->play->actors[rank];
    unsigned fates = must_be_named(view, actor) ? 0 : FATE_BIT(PRESENT);
    if (!is_innocent(view, rank)) fates |= true_fates(view, actor);
    if (may_be_in_deadlock(view, actor)) fates |= FATE_BIT(LATE);
    if (view->inherits) fates |= inherited_fates(view, rank);
    if (view->lacks_addresses) fates |= FATE_BIT(UNKNOWN) | FATE_BIT(UNSEEN);
    /* Until all have joined, every operation needs the member that hands out the addresses. */
    if (view->lacks_addresses && rank == 0 && actor->closing <= view->span.until)
        fates |= FATE_BIT(LEFT);
    if (actor->closing > view->span.until || !view->may_lack_goodbyes) return fates;
    /* Nobody within reach may know that it closed. */
    if (view->is_joining) fates |= FATE_BIT(UNSEEN);
    if (was_refused_for_long(view, actor)) fates |= FATE_BIT(DEAD);
    return fates | FATE_BIT(UNKNOWN);
}
