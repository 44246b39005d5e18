#include "sim/cli/truth.h"

/* A delay below this is no excuse for anything. */
#define HARMLESS (20 * MILLISECOND)

static bool counts(const struct blow *blow, unsigned kinds) {
    const struct fault *fault = blow->fault;
    return kinds >> fault->kind & 1 && blow->began != NEVER &&
           (fault->kind != FAULT_SLOW || fault->by > HARMLESS);
}

int64_t fault_began(const struct play *play, const struct actor *actor, unsigned kinds,
                    int64_t since) {
    int64_t first = NEVER;
    for (int i = 0; !actor && i < play->blow_count; i++)
        if (counts(&play->blows[i], kinds) && play->blows[i].ended >= since)
            first = MIN(first, play->blows[i].began);
    for (const struct blow *blow = actor ? actor->blows : NULL; blow; blow = blow->next)
        if (counts(blow, kinds & ~FAULTS_CUTTING) && blow->ended >= since)
            first = MIN(first, blow->began);
    return first;
}

int64_t fault_ended(const struct actor *actor, unsigned kinds) {
    int64_t last = 0;
    for (const struct blow *blow = actor->blows; blow; blow = blow->next)
        if (counts(blow, kinds)) last = MAX(last, blow->ended);
    return last;
}

static const struct blow *blow_of_cut(const struct play *play, const struct fault *fault) {
    const struct blow *blow = play->actors[rankset_next(&fault->ranks, -1)].blows;
    while (blow->fault != fault) blow = blow->next;
    return blow;
}

/* `other` may be -1 for anybody. */
static bool separates(const struct fault *cut, int one, int other) {
    return (rankset_has(&cut->ranks, one) && (other < 0 || rankset_has(&cut->to, other))) ||
           (rankset_has(&cut->to, one) && (other < 0 || rankset_has(&cut->ranks, other)));
}

bool were_cut(const struct play *play, int one, int other, int64_t by) {
    const struct plan *plan = play->plan;
    for (const struct fault *fault = plan->faults; fault < plan->faults + plan->fault_count;
         fault++)
        if (FAULTS_CUTTING >> fault->kind & 1 && blow_of_cut(play, fault)->began <= by &&
            separates(fault, one, other))
            return true;
    return false;
}

bool is_split_cleanly(const struct play *play) {
    const struct plan *plan = play->plan;
    int cuts = 0;
    bool clean = false;
    for (const struct fault *fault = plan->faults; fault < plan->faults + plan->fault_count;
         fault++) {
        if (!(FAULTS_CUTTING >> fault->kind & 1)) continue;
        cuts++;
        clean = fault->kind == FAULT_PARTITION && fault->duration == NEVER &&
                rankset_count(&fault->ranks) + rankset_count(&fault->to) == plan->members;
    }
    return cuts == 1 && clean;
}

bool is_innocent(const struct actor *actor) {
    const unsigned harmless = FAULT_BIT(RESET) | FAULTS_CUTTING;
    return fault_began(actor->play, actor, ~harmless, 0) == NEVER;
}

const struct outcome *scene_outcome(const struct scene *scene, int rank) {
    static const struct outcome none = {.called = NEVER, .ended = NEVER};
    const struct outcome *outcome = outcome_of(scene->play, scene->call, rank);
    return outcome->team == scene->team ? outcome : &none;
}

/* A close that follows the member's own end of the call is no trouble for that call. */
static int64_t left_at(const struct scene *scene, int rank) {
    int64_t closing = scene->play->actors[rank].closing;
    const struct outcome *outcome = scene_outcome(scene, rank);
    return outcome->ended <= closing && outcome->status != CONVENE_ECLOSED ? NEVER : closing;
}

static void find_stillness(struct scene *scene) {
    const struct play *play = scene->play;
    const unsigned noticed = FAULTS_DEADLY | FAULT_BIT(CANCEL) | FAULT_BIT(ABORT);
    scene->trouble = MIN(scene->trouble, fault_began(play, NULL, noticed, 0));
    scene->trouble = MAX(MIN(scene->trouble, scene->deadline), scene->first_call);
    scene->still = fault_began(play, NULL, FAULT_BIT(NO_MEMORY) | FAULT_BIT(SLOW), 0) == NEVER;
    for (const struct blow *blow = play->blows; blow < play->blows + play->blow_count; blow++) {
        if (!counts(blow, ~(FAULT_BIT(RESET) | FAULT_BIT(DETACH)))) continue;
        scene->still &= blow->began <= scene->trouble || blow->began > scene->last_failure;
        scene->still &= blow->ended <= scene->trouble || blow->ended > scene->last_failure;
    }
    RANKSET_EACH (rank, &scene->team->ranks) {
        int64_t left = left_at(scene, rank);
        scene->someone_left |= play->actors[rank].closing <= scene->last_failure;
        scene->is_held |= was_waiting(scene, rank, NULL);
        scene->still &= left <= scene->trouble || left > scene->last_failure;
    }
}

static bool lacks_addresses(const struct play *play, int64_t by) {
    if (!play->plan->by_root || !play->plan->cold) return false;
    bool all_joined = true;
    for (int rank = 0; rank < play->plan->members; rank++)
        all_joined &= play->actors[rank].joined < by;
    return !all_joined && (!is_innocent(play->actors) || play->actors->stopped != NEVER ||
                           were_cut(play, 0, -1, NEVER - 1));
}

struct scene scene_of(struct play *play, int call, const struct team *team) {
    struct scene scene = {.play = play,
                          .call = call,
                          .step = step_of(play, call),
                          .team = team,

                          .first_call = NEVER,
                          .trouble = NEVER};
    RANKSET_EACH (rank, &team->ranks) {
        const struct outcome *outcome = scene_outcome(&scene, rank);
        scene.first_call = MIN(scene.first_call, outcome->called);
        scene.last_call = MAX(scene.last_call, outcome->called);
        scene.trouble = MIN(scene.trouble, left_at(&scene, rank));
        if (outcome->verdict || outcome->made)
            scene.last_failure = MAX(scene.last_failure, outcome->ended);
        if (outcome->mismatch) {
            scene.mismatched++;
            scene.other_kind |= outcome->mismatch->other == OTHER_KIND;
            scene.trouble = MIN(scene.trouble, outcome->called);
        } else if (outcome->called != NEVER && is_innocent(outcome->actor)) {
            scene.matching++;
        }
    }
    scene.deadline = scene.first_call + scene.step->timeout;
    scene.is_blindfold = lacks_addresses(play, scene.deadline);
    find_stillness(&scene);
    return scene;
}

bool was_waiting(const struct scene *scene, int rank, const struct team *team) {
    if (scene_outcome(scene, rank)->called < scene->deadline) return false;
    for (int call = 0; call < scene->call; call++) {
        const struct outcome *earlier = outcome_of(scene->play, call, rank);
        if ((!team || earlier->team == team) && !earlier->detached &&
            earlier->called < scene->deadline && earlier->ended >= scene->deadline)
            return true;
    }
    return false;
}

static bool was_cut_off(const struct scene *scene, int reporter, int64_t time, int rank) {
    const struct play *play = scene->play;
    return were_cut(play, rank, is_split_cleanly(play) ? reporter : -1, time);
}

/* Rank 0 of a rendezvous was restarted before it had handed out the addresses. */
static bool lost_its_list(const struct play *play) {
    return play->plan->by_root && play->actors->lives > 1;
}

bool is_inherited(const struct scene *scene, const struct verdict *verdict) {
    for (const struct verdict *earlier = scene->play->verdicts; earlier && scene->someone_left;
         earlier = earlier->next) {
        struct rankset rest = {.pool = scene->play->plan->pool};
        bool any = false;
        for (size_t fate = 0; fate < LENGTH_OF(verdict->fates) && rankset_is_empty(&rest); fate++) {
            rankset_add_all(&rest, &verdict->fates[fate]);
            any |= !rankset_is_empty(&rest);
            rankset_remove_all(&rest, &earlier->fates[fate]);
        }
        bool is_same = any && rankset_is_empty(&rest);
        rankset_clear(&rest);
        if (is_same && earlier->call != verdict->call) return true;
    }
    return false;
}

bool inherits(const struct scene *scene, const struct verdict *verdict, int rank,
              convene_fate fate) {
    for (const struct verdict *earlier = scene->play->verdicts; earlier && scene->someone_left;
         earlier = earlier->next)
        if (earlier->call < verdict->call && rankset_has(&earlier->fates[fate], rank)) return true;
    return false;
}

bool deserves(const struct scene *scene, int reporter, int64_t time, int rank, convene_fate fate) {
    const struct play *play = scene->play;
    const struct actor *actor = &play->actors[rank];
    const struct outcome *outcome = scene_outcome(scene, rank);
#define SUFFERED(kinds) (fault_began(play, actor, kinds, 0) <= time)
    bool cut_off = was_cut_off(scene, reporter, time, rank);
    bool stalled = SUFFERED(FAULT_BIT(PAUSE) | FAULT_BIT(SLOW));
    bool dark = SUFFERED(FAULT_BIT(POWER_OFF));
    bool died = SUFFERED(FAULTS_DEADLY) || (dark && actor->lives > 1) ||
                (SUFFERED(FAULT_BIT(NO_MEMORY)) && MIN(actor->broke, actor->closing) <= time);
    /* A goodbye that could not get out, or that died with its hearer, looks like a death. */
    bool unheard = actor->closing <= time && (were_cut(play, rank, -1, time) || stalled);
    bool joining = play->plan->cold && play->actors[reporter].joined > scene->first_call;
    bool anonymous = play->plan->cold && actor->joined > MIN(actor->stopped, time);
    switch (fate) {
    case CONVENE_PRESENT: return true;
    case CONVENE_UNSEEN:
        return joining && (SUFFERED(FAULT_BIT(ABSENT)) || cut_off || stalled || dark || died ||
                           actor->closing <= time || lost_its_list(play));
    case CONVENE_LATE:
        if (scene->step->kind->shrinks && outcome->verdict && !names_culprits(outcome->status))
            return true;
        if (stalled || (cut_off && !is_split_cleanly(play))) return true;
        if ((anonymous || dark) && actor->lives > 1) return true;
        return outcome->called >= scene->deadline && time >= scene->deadline &&
               actor->started <= time && actor->stopped >= scene->deadline &&
               !(is_innocent(actor) && was_waiting(scene, rank, scene->team));
    case CONVENE_UNREACHABLE:
        return dark || cut_off || SUFFERED(FAULT_BIT(SLOW)) ||
               (SUFFERED(FAULT_BIT(ABSENT)) && actor->started <= time);
    case CONVENE_DEAD:
        return died || unheard ||
               (left_at(scene, rank) <= time &&
                fault_began(play, NULL, FAULTS_DEADLY | FAULT_BIT(POWER_OFF) | FAULT_BIT(PAUSE),
                            0) <= time);
    case CONVENE_LEFT:
        return MIN(left_at(scene, rank), actor->broke) <= time ||
               (actor->lives > 1 && SUFFERED(FAULT_BIT(NO_MEMORY) | FAULT_BIT(LEAVE))) ||
               (unheard && !stalled) ||
               (scene->step->kind->shrinks && !outcome->made && actor->closing <= time);
    case CONVENE_MISMATCHED:
        if (outcome->mismatch) return true;
        return scene->mismatched && outcome->called <= time &&
               (scene->mismatched >= scene->matching ||
                fault_began(play, NULL, FAULTS_CUTTING, 0) <= time);
    case CONVENE_UNKNOWN:
        /* Just after a reset, no connection is there to tell of the cut. */
        if (cut_off && play->plan->resets) return true;
        if (play->plan->blind && actor->closing <= time &&
            fault_began(play, &play->actors[reporter], FAULT_BIT(PAUSE), 0) <= time)
            return true;
        return (play->plan->blind || actor->lives > 1 ||
                ((cut_off || stalled || scene->step->kind->shrinks) && !scene->still)) &&
               (stalled || dark || cut_off || died || SUFFERED(FAULT_BIT(ABSENT)));
    }
#undef SUFFERED
    return false;
}
