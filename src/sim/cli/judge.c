/* The promises of convene-failures(7), checked against what really happened. */
#include <stdarg.h>

#include "sim/cli/truth.h"

#define DEATH_NOTICED (3 * SECOND / 2)
#define CLOSE_MAX (60 * SECOND)

/* What a roll call may add to a deadline. */
static int64_t grace_for(int members) { return members <= 64 ? 2 * SECOND : 6 * SECOND; }

static double seconds(int64_t time) { return (double)time / SECOND; }

PRINTF_LIKE(2) static void object(const struct outcome *outcome, const char *format, ...) {
    char text[200];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    play_violation(outcome->actor->play, "step %d on rank %d %s%s%s", call_of(outcome),
                   outcome->actor->rank, text, outcome->verdict ? ": " : "",
                   outcome->verdict ? outcome->verdict->message : "");
}

static bool happened(const struct scene *scene, unsigned kinds, int64_t by) {
    return fault_began(scene->play, NULL, kinds, 0) <= by;
}

static bool blames(const struct verdict *verdict, int rank) {
    for (size_t fate = 0; fate < LENGTH_OF(verdict->fates); fate++)
        if (rank < 0 ? verdict->fates[fate].length > 0 : rankset_has(&verdict->fates[fate], rank))
            return true;
    return false;
}

/* A member cannot be on time while it is paused. */
static void judge_end(const struct scene *scene, const struct outcome *outcome) {
    const struct actor *actor = outcome->actor;
    int64_t resumed = fault_ended(actor, FAULT_BIT(PAUSE));
    int64_t limit =
        MAX(outcome->called + scene->step->timeout, resumed) + grace_for(scene->team->size);
    if (!scene->still || happened(scene, FAULTS_CUTTING, limit) ||
        (scene->step->kind->shrinks && scene->is_held))
        limit += 2 * grace_for(scene->team->size);
    if (outcome->detached || MIN(outcome->ended, actor->stopped) <= limit || resumed == NEVER)
        return;
    if (outcome->ended == NEVER)
        object(outcome, "never ended");
    else
        object(outcome, "ended %.3f s after its deadline",
               seconds(outcome->ended - outcome->called - scene->step->timeout));
}

static bool status_has_cause(const struct scene *scene, const struct outcome *outcome) {
    const struct actor *actor = outcome->actor;
    int64_t time = outcome->ended;
    switch (outcome->status) {
    case CONVENE_ETIMEDOUT: return time >= scene->deadline;
    case CONVENE_EPEER:
        return blames(outcome->verdict, -1) || scene->is_blindfold || outcome->verdict->partial;
    case CONVENE_EMISMATCH: return scene->mismatched;
    case CONVENE_ECANCELED: return happened(scene, FAULT_BIT(CANCEL) | FAULT_BIT(NO_MEMORY), time);
    case CONVENE_EABORTED: return happened(scene, FAULT_BIT(ABORT), time);
    case CONVENE_ECLOSED: return actor->closing <= time;
    case CONVENE_ENOMEM: return fault_began(scene->play, actor, FAULT_BIT(NO_MEMORY), 0) <= time;
    default: return false;
    }
}

/* Whether a deadline can pass with nobody left to blame once the roll is called. */
static bool may_blame_nobody(const struct scene *scene, const struct outcome *outcome) {
    return !scene->still || scene->is_blindfold || outcome->verdict->partial ||
           happened(scene, FAULTS_CUTTING, outcome->ended) ||
           (scene->last_call != NEVER && scene->last_call >= scene->deadline);
}

static void judge_failure(const struct scene *scene, const struct outcome *outcome) {
    const struct verdict *verdict = outcome->verdict;
    if (is_inherited(scene, verdict)) return;
    if (!status_has_cause(scene, outcome)) object(outcome, "failed without a cause");
    for (convene_fate fate = CONVENE_UNSEEN; fate <= CONVENE_UNKNOWN; fate++) {
        RANKSET_EACH (rank, &verdict->fates[fate]) {
            if (!deserves(scene, outcome->actor->rank, outcome->ended, rank, fate) &&
                !inherits(scene, verdict, rank, fate))
                object(outcome, "wrongly calls rank %d %s", rank, convene_fate_name(fate));
        }
    }
    if (names_culprits(outcome->status) && !blames(verdict, -1) &&
        !may_blame_nobody(scene, outcome))
        object(outcome, "blames nobody");
}

/* At a deadline, all are named that a lasting fault kept from making the call. */
static void judge_completeness(const struct scene *scene, const struct outcome *outcome) {
    const unsigned absences = FAULT_BIT(LATE) | FAULT_BIT(ABSENT) | FAULT_BIT(PAUSE) |
                              FAULT_BIT(POWER_OFF) | FAULT_BIT(CRASH);
    if (outcome->status != CONVENE_ETIMEDOUT || outcome->verdict->partial ||
        is_inherited(scene, outcome->verdict))
        return;
    for (int i = 0; i < scene->play->blow_count; i++) {
        const struct blow *blow = &scene->play->blows[i];
        int rank = blow->actor->rank;
        /* One that is silent may have finished and gone off to compute, unless nobody can finish.
         */
        bool can_speak =
            fault_began(scene->play, blow->actor, FAULTS_SILENCING | FAULTS_DEADLY, 0) == NEVER;
        if ((can_speak || scene->step->kind->synchronizes) && absences >> blow->fault->kind & 1 &&
            blow->began < scene->deadline && blow->ended == NEVER &&
            rankset_has(&scene->team->ranks, rank) && scene_outcome(scene, rank)->called == NEVER &&
            !was_waiting(scene, rank, NULL) && !blames(outcome->verdict, rank))
            object(outcome, "does not name rank %d", rank);
    }
}

/* When a member that had joined first died without having made the call, or NEVER. */
static int64_t needed_death(const struct scene *scene) {
    int64_t first = NEVER;
    RANKSET_EACH (rank, &scene->team->ranks) {
        const struct actor *actor = &scene->play->actors[rank];
        if (actor->joined != NEVER && scene_outcome(scene, rank)->called == NEVER)
            first =
                MIN(first, MIN(fault_began(scene->play, actor, FAULTS_DEADLY, 0), actor->closing));
    }
    return first;
}

static void judge_promptness(const struct scene *scene) {
    const struct play *play = scene->play;
    int64_t death = needed_death(scene);
    if (death == NEVER || play->plan->blind || play->plan->cold ||
        happened(scene, FAULTS_SILENCING | FAULT_BIT(NO_MEMORY), scene->last_failure))
        return;
    RANKSET_EACH (rank, &scene->team->ranks) {
        const struct outcome *outcome = scene_outcome(scene, rank);
        int64_t delay = outcome->ended - MAX(death, outcome->called);
        bool was_needed =
            scene->step->kind->synchronizes || !happened(scene, FAULT_BIT(LATE), NEVER - 1);
        if (outcome->verdict && was_needed && delay > DEATH_NOTICED)
            object(outcome, "learnt of a death only after %.3f s", seconds(delay));
    }
}

/* Members that reach each other name the same culprits, if the faults hold still. */
static void judge_agreement(const struct scene *scene) {
    const struct outcome *first[2] = {NULL, NULL};
    if (scene->is_blindfold) return;
    if (!scene->still || happened(scene, FAULTS_CUTTING, scene->last_failure)) {
        if (!scene->still || !is_split_cleanly(scene->play)) return;
    }
    RANKSET_EACH (rank, &scene->team->ranks) {
        const struct outcome *outcome = scene_outcome(scene, rank);
        if (!outcome->verdict || !names_culprits(outcome->status) || !is_innocent(outcome->actor))
            continue;
        judge_completeness(scene, outcome);
        const struct outcome **other = &first[outcome->verdict->partial];
        if (!*other) *other = outcome;
        if (!verdicts_agree(outcome->verdict, (*other)->verdict) &&
            !were_cut(scene->play, rank, (*other)->actor->rank, scene->last_failure))
            play_violation(scene->play, "step %d: rank %d says \"%s\", but rank %d \"%s\"",
                           scene->call, (*other)->actor->rank, (*other)->verdict->message, rank,
                           outcome->verdict->message);
    }
}

static void judge_survivors(const struct scene *scene, const struct outcome *outcome) {
    RANKSET_EACH (rank, &outcome->made->ranks) {
        if (scene_outcome(scene, rank)->called > outcome->ended)
            object(outcome, "keeps rank %d, which had not called", rank);
    }
    RANKSET_EACH (rank, &scene->team->ranks) {
        bool is_excused = rankset_has(&outcome->made->ranks, rank);
        for (convene_fate fate = CONVENE_UNSEEN; fate <= CONVENE_UNKNOWN && !is_excused; fate++)
            is_excused = deserves(scene, outcome->actor->rank, outcome->ended, rank, fate);
        if (!is_excused) object(outcome, "drops rank %d without a cause", rank);
    }
}

/* Survivors get one group. Members that were cut off or stalled may get another, but then one of
 * the two groups lacks the other's holder. */
static void judge_shrink(const struct scene *scene) {
    const unsigned spoilers = FAULTS_CUTTING | FAULT_BIT(ABORT) | FAULT_BIT(CANCEL) |
                              FAULT_BIT(NO_MEMORY) | FAULT_BIT(MISMATCH);
    const struct outcome *first = NULL;
    RANKSET_EACH (rank, &scene->team->ranks) {
        const struct outcome *outcome = scene_outcome(scene, rank);
        if (outcome->verdict && is_innocent(outcome->actor) && outcome->status != CONVENE_ECLOSED &&
            outcome->called < scene->deadline && !scene->is_blindfold && !scene->is_held &&
            !happened(scene, spoilers, outcome->ended))
            object(outcome, "failed on a survivor");
        if (!outcome->made) continue;
        if (!first || outcome->made != first->made) judge_survivors(scene, outcome);
        if (!is_innocent(outcome->actor)) continue;
        if (!first) first = outcome;
        if (outcome->made != first->made && !happened(scene, FAULTS_CUTTING, NEVER - 1) &&
            MAX(outcome->called, first->called) < scene->deadline)
            object(outcome, "gave another group than on rank %d", first->actor->rank);
    }
}

static void judge_scene(const struct scene *scene) {
    RANKSET_EACH (rank, &scene->team->ranks) {
        const struct outcome *outcome = scene_outcome(scene, rank);
        if (outcome->called == NEVER) continue;
        judge_end(scene, outcome);
        if (outcome->verdict) judge_failure(scene, outcome);
        if (outcome->ended == NEVER || outcome->status || !scene->step->kind->synchronizes)
            continue;
        if (outcome->ended < scene->last_call) object(outcome, "succeeded before all had called");
        if (scene->other_kind && scene->mismatched < scene->team->size)
            object(outcome, "succeeded although the calls differ");
    }
    if (scene->step->kind->shrinks) judge_shrink(scene);
    if (!scene->last_failure || scene->step->kind->shrinks) return;
    judge_agreement(scene);
    judge_promptness(scene);
}

void judge_round(struct play *play) {
    for (int call = 0; call < play->calls; call++) {
        const struct team *team = NULL;
        for (int rank = 0; rank < play->plan->members; rank++) {
            const struct outcome *outcome = outcome_of(play, call, rank);
            if (!outcome->team || outcome->team == team) continue;
            team = outcome->team;
            struct scene scene = scene_of(play, call, team);
            judge_scene(&scene);
        }
    }
}

void judge_close(struct play *play) {
    for (int rank = 0; rank < play->plan->members; rank++) {
        const struct actor *actor = &play->actors[rank];
        int64_t resumed = fault_ended(actor, FAULT_BIT(PAUSE));
        if (resumed != NEVER && actor->closing != NEVER &&
            (actor->stopped > MAX(actor->closing, resumed) + CLOSE_MAX ||
             convene_sim_context(play->sim, rank)))
            play_violation(play, "rank %d's close does not end in time", rank);
        convene_sim_crash(play->sim, rank);
    }
    convene_sim_run(play->sim, CONVENE_SIM_FOREVER);
    for (int rank = 0; rank < play->plan->members; rank++) {
        uint64_t leaked = convene_sim_count(play->sim, rank, CONVENE_SIM_MEMORY);
        if (leaked)
            play_violation(play, "rank %d leaks %llu bytes", rank, (unsigned long long)leaked);
    }
}
