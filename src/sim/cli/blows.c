/* Carries out the plan's faults, and notes when each began and ended. */
#include <stdlib.h>
#include <utlist.h>

#include "sim/cli/play.h"

static bool is_cut(const struct fault *fault) {
    return fault->kind == FAULT_PARTITION || fault->kind == FAULT_CUT;
}

bool blows_make(struct play *play) {
    const struct fault *faults = play->plan->faults, *end = faults + play->plan->fault_count;
    size_t count = 0;
    for (const struct fault *fault = faults; fault < end; fault++)
        count += (size_t)rankset_count(&fault->ranks);
    play->blows = calloc(count + 1, sizeof *play->blows);
    for (const struct fault *fault = faults; fault < end && play->blows; fault++) {
        RANKSET_EACH (rank, &fault->ranks) {
            struct blow *blow = &play->blows[play->blow_count++];
            *blow = (struct blow){
                .fault = fault, .actor = &play->actors[rank], .began = NEVER, .ended = NEVER};
            LL_APPEND(blow->actor->blows, blow);
            if (is_cut(fault)) break;
        }
    }
    return play->blows;
}

static void cut_or_heal(const struct blow *blow,
                        int (*change)(convene_sim *, const char *, const char *, convene_error *)) {
    char sides[2][16384];
    for (int i = 0; i < 2; i++) {
        struct text text = text_in(sides[i], sizeof sides[i]);
        rankset_format(i ? &blow->fault->to : &blow->fault->ranks, INT32_MAX, &text);
    }
    struct play *play = blow->actor->play;
    convene_error error;
    int status = change(play->sim, sides[0], sides[1], &error);
    if (!status && blow->fault->kind == FAULT_PARTITION)
        status = change(play->sim, sides[1], sides[0], &error);
    if (status) play_violation(play, "cannot partition: %s", error.text);
}

static bool is_still_paused(const struct actor *actor) {
    for (const struct blow *blow = actor->blows; blow; blow = blow->next)
        if (blow->fault->kind == FAULT_PAUSE && blow->began != NEVER && blow->ended == NEVER)
            return true;
    return false;
}

static void lift(void *arg) {
    struct blow *blow = arg;
    struct actor *actor = blow->actor;
    convene_sim *sim = actor->play->sim;
    blow->ended = convene_sim_now(sim, CONVENE_SIM_ANY);
    switch (blow->fault->kind) {
    case FAULT_PAUSE: convene_sim_pause(sim, actor->rank, is_still_paused(actor)); break;
    case FAULT_PARTITION:
    case FAULT_CUT: cut_or_heal(blow, convene_sim_heal); break;
    case FAULT_SLOW: convene_sim_delay(sim, actor->rank, 0); break;
    case FAULT_LATE:
        actor->held = false;
        if (actor->lives == 1) play_after(actor->play, actor->rank, 0, actor_advance, actor);
        break;
    default: actor_start(actor); break;
    }
}

/* The faults that are the member's own doing. False if it is too late for them. */
static bool misbehave(const struct fault *fault, struct actor *actor) {
    struct outcome *outcome = outcome_of(actor->play, (int)fault->step, actor->rank);
    convene_group *group = actor->handles[step_of(actor->play, (int)fault->step)->slot].group;
    if (!outcome->op || convene_op_status(outcome->op) != CONVENE_EPENDING) return false;
    if (fault->kind == FAULT_CANCEL) convene_cancel(outcome->op);
    if (fault->kind == FAULT_ABORT) convene_abort(group, ABORT_CODE, ABORT_REASON);
    if (fault->kind == FAULT_DETACH) {
        actor_detach(outcome);
        play_after(actor->play, actor->rank, 0, actor_advance, actor);
    }
    return true;
}

static void strike(void *arg) {
    struct blow *blow = arg;
    const struct fault *fault = blow->fault;
    struct actor *actor = blow->actor;
    convene_sim *sim = actor->play->sim;
    int rank = actor->rank;
    switch (fault->kind) {
    case FAULT_CRASH:
    case FAULT_RESTART: convene_sim_crash(sim, rank); break;
    case FAULT_POWER_OFF: convene_sim_power_off(sim, rank); break;
    case FAULT_PAUSE: convene_sim_pause(sim, rank, true); break;
    case FAULT_PARTITION:
    case FAULT_CUT: cut_or_heal(blow, convene_sim_cut); break;
    case FAULT_RESET: convene_sim_reset(sim, rank, CONVENE_SIM_ANY); break;
    case FAULT_SLOW: convene_sim_delay(sim, rank, fault->by); break;
    case FAULT_NO_MEMORY: convene_sim_fail_allocation(sim, rank, (uint64_t)fault->nth); break;
    case FAULT_LEAVE: actor_close(actor); break;
    case FAULT_LATE: actor->held = true; break;
    case FAULT_ABSENT:
    case FAULT_MISMATCH: break;
    case FAULT_CANCEL:
    case FAULT_DETACH:
    case FAULT_ABORT:
        if (!misbehave(fault, actor)) return;
    }
    blow->began = convene_sim_now(sim, CONVENE_SIM_ANY);
    if (fault->duration != NEVER)
        play_after(actor->play, CONVENE_SIM_ANY, fault->duration, lift, blow);
}

void blows_arm(struct actor *actor, int call, bool called) {
    for (struct blow *blow = actor->blows; blow && actor->play->in_earnest; blow = blow->next) {
        const struct fault *fault = blow->fault;
        bool is_own_doing = fault->kind >= FAULT_CANCEL;
        if (blow->armed || fault->step != call || is_own_doing != called) continue;
        blow->armed = true;
        if (fault->at == 0)
            strike(blow);
        else
            play_after(actor->play, is_own_doing ? actor->rank : CONVENE_SIM_ANY, fault->at, strike,
                       blow);
    }
}

const struct fault *blows_mismatch(struct actor *actor, int call) {
    for (const struct blow *blow = actor->blows; blow; blow = blow->next)
        if (blow->fault->kind == FAULT_MISMATCH && blow->fault->step == call && blow->armed)
            return blow->fault;
    return NULL;
}
