/* Checks the promises about a shrink. At most one group goes on, nobody is left out without a
 * cause, and a quorum does go on. */
#include "sim/cli/allowed.h"

/* Each cut doubles the sets of members that are tried. */
enum { CUTS_MAX = 6 };

static void check_group(const struct history *history, const struct scene *scene,
                        const struct outcome *outcome) {
    struct view view = view_of(history, scene, outcome);
    RANKSET_EACH (rank, &outcome->made->ranks) {
        if (scene_outcome(scene, rank)->called > outcome->ended &&
            !was_waiting(&scene->play->actors[rank], view.wider))
            broke(outcome, PROMISE_DATA, "keeps rank %d, which had not called, nor was held up",
                  rank);
    }
    /* Members may agree early, on a group without one that a fault keeps away for the moment. */
    if (outcome->ended < scene->deadline) view.wider.from = MIN(view.wider.from, scene->first_call);
    RANKSET_EACH (rank, &scene->team->ranks) {
        const struct team *own = scene_outcome(scene, rank)->made;
        if (own && own != outcome->made)
            continue; /* whether it may have another group is checked separately */
        if (!rankset_has(&outcome->made->ranks, rank) && is_innocent(&view, rank) &&
            !view.lacks_addresses)
            broke(outcome, PROMISE_INNOCENT, "leaves out rank %d", rank);
    }
}

static bool is_quorum(const struct scene *scene, const struct rankset *ranks) {
    int twice = 2 * rankset_count(ranks);
    return twice > scene->team->size ||
           (twice == scene->team->size && rankset_has(ranks, team_world_rank(scene->team, 0)));
}

/* Tells whether all the others have certainly left or died. */
static bool is_everyone(const struct scene *scene, const struct rankset *ranks) {
    struct span span = up_to(scene->last_end);
    if (any_fault(scene->play, FAULTS_SILENCING & ~FAULTS_KILLING, span) ||
        !deaths_are_certain(scene->play, span.until))
        return false;
    int64_t in_time = scene->deadline - 2 * scene->play->plan->grace;
    RANKSET_EACH (rank, &scene->team->ranks) {
        const struct actor *actor = &scene->play->actors[rank];
        if (!rankset_has(ranks, rank) && actor->closing > in_time &&
            !has_fault(actor, FAULTS_KILLING, up_to(in_time)))
            return false;
    }
    return true;
}

/* Finds the members that called in time, had no fault, and waited for the end. */
static void find_steady(const struct scene *scene, struct span span, struct rankset *steady) {
    RANKSET_EACH (rank, &scene->team->ranks) {
        const struct outcome *outcome = scene_outcome(scene, rank);
        if (outcome->called < scene->deadline - scene->play->plan->grace &&
            outcome->ended != NEVER && (outcome->made || names_culprits(outcome->status)) &&
            !has_fault(outcome->actor, FAULTS_SILENCING, span) &&
            !may_have_left_unheard(outcome->actor, span))
            rankset_add(steady, rank);
    }
}

/* The members of `side` reach each other. With `is_clean`, they reach nobody that another of them
 * cannot. */
static void check_side(const struct scene *scene, const struct rankset *side, bool is_clean,
                       bool is_apart, bool has_group) {
    const struct plan *plan = scene->play->plan;
    const struct outcome *first = scene_outcome(scene, rankset_next(side, -1));
    bool goes_on =
        is_quorum(scene, side) || is_everyone(scene, side) || (!plan->quorum && is_apart);
    if (goes_on && !is_clean && !has_group)
        broke(first, PROMISE_SHRINK, "and all others got no group, although a quorum is connected");
    if (!is_clean) return;
    RANKSET_EACH (rank, side) {
        const struct outcome *outcome = scene_outcome(scene, rank);
        if (goes_on && !outcome->made) broke(outcome, PROMISE_SHRINK, "failed on a survivor");
        if (is_apart && outcome->made && first->made && outcome->made != first->made)
            broke(outcome, PROMISE_ONE_GROUP, "gave another group than on rank %d",
                  first->actor->rank);
    }
}

/* The smaller side of a partition that was there from the first call on must not go on. */
static void check_minority(const struct scene *scene, const struct fault *cut,
                           const struct rankset *steady) {
    struct rankset side = {.pool = scene->play->plan->pool};
    for (int i = 0; i < 2; i++) {
        rankset_add_all(&side, i ? &cut->to : &cut->ranks);
        rankset_keep_only(&side, &scene->team->ranks);
        bool is_minority = !is_quorum(scene, &side), faces_survivor = false;
        RANKSET_EACH (rank, steady) faces_survivor |= !rankset_has(&side, rank);
        rankset_keep_only(&side, steady);
        RANKSET_EACH (rank, &side) {
            const struct outcome *outcome = scene_outcome(scene, rank);
            if (is_minority && faces_survivor && outcome->status != CONVENE_EQUORUM)
                broke(outcome, outcome->made ? PROMISE_ONE_GROUP : PROMISE_SHRINK,
                      "has no quorum, and did not say so");
        }
        rankset_clear(&side);
    }
}

static void check_quorums(const struct scene *scene, bool has_group) {
    const struct play *play = scene->play;
    struct span span = with_recovery(play, (struct span){scene->first_call, scene->last_end});
    struct rankset steady = {.pool = play->plan->pool}, side = steady;
    find_steady(scene, span, &steady);
    const struct fault *cuts[CUTS_MAX];
    int count = 0;
    bool is_clean = true, is_apart = true;
    for (const struct injection *cut = NULL; (cut = next_cut(play, cut, span)); count++) {
        bool lasts = cut->began <= scene->first_call && cut->ended > scene->last_end;
        if (count < CUTS_MAX) cuts[count] = cut->fault;
        is_clean &= cut_is_clean(play, cut->fault);
        is_apart &= lasts;
        if (lasts && cut_is_clean(play, cut->fault) && play->plan->quorum)
            check_minority(scene, cut->fault, &steady);
    }
    for (unsigned choice = 0; count <= CUTS_MAX && choice < 1u << count; choice++) {
        rankset_add_all(&side, &steady);
        for (int i = 0; i < count; i++)
            rankset_remove_all(&side, choice >> i & 1 ? &cuts[i]->to : &cuts[i]->ranks);
        if (!rankset_is_empty(&side))
            check_side(scene, &side, is_clean, is_clean && is_apart, has_group);
        rankset_clear(&side);
    }
    rankset_clear(&steady);
}

/* A group does not go on once all who had it have been killed. */
static bool was_wiped_out(const struct scene *scene, const struct team *group, int64_t time) {
    RANKSET_EACH (rank, &scene->team->ranks) {
        const struct outcome *outcome = scene_outcome(scene, rank);
        if (outcome->made == group && !has_fault(outcome->actor, FAULTS_KILLING, up_to(time)))
            return false;
    }
    return true;
}

void check_shrink(const struct history *history, const struct scene *scene) {
    const struct outcome *first = NULL;
    bool can_agree = !any_fault(scene->play, FAULT_BIT(ABORT), up_to(scene->last_end));
    RANKSET_EACH (rank, &scene->team->ranks) {
        const struct outcome *outcome = scene_outcome(scene, rank);
        if ((outcome->failure || (outcome->made && scene->play->actors->starts > 1)) &&
            view_of(history, scene, outcome).lacks_addresses)
            can_agree = false;
        if (!outcome->made || (first && outcome->made == first->made)) continue;
        if (first && scene->play->plan->quorum &&
            !was_wiped_out(scene, first->made, outcome->ended) &&
            !was_wiped_out(scene, outcome->made, first->ended))
            broke(outcome, PROMISE_ONE_GROUP, "gave another group than on rank %d",
                  first->actor->rank);
        check_group(history, scene, outcome);
        first = outcome;
    }
    RANKSET_EACH (rank, &scene->team->ranks) {
        const struct outcome *outcome = scene_outcome(scene, rank);
        bool is_cut_off = scene->play->plan->quorum && outcome->failure &&
                          failure_fate(outcome->failure, rank) == CONVENE_UNREACHABLE;
        if (first && (outcome->status == CONVENE_EPEER || outcome->status == CONVENE_EMISMATCH ||
                      (outcome->status == CONVENE_ETIMEDOUT && is_cut_off)))
            broke(outcome, PROMISE_SHRINK, "is left out, with the wrong status");
    }
    if (can_agree) check_quorums(scene, first != NULL);
}
