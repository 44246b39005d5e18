/* Carries out the plan's faults, and notes when each began and ended. */
#include <stdlib.h>
#include <utlist.h>

#include "sim/cli/play.h"

bool injections_make(struct play *play) {
    const struct fault *faults = play->plan->faults, *end = faults + play->plan->fault_count;
    size_t count = 0;
    for (const struct fault *fault = faults; fault < end; fault++)
        count += (size_t)rankset_count(&fault->ranks);
    play->injections = calloc(count + 1, sizeof *play->injections);
    for (const struct fault *fault = faults; fault < end && play->injections; fault++) {
        RANKSET_EACH (rank, &fault->ranks) {
            struct injection *injection = &play->injections[play->injection_count++];
            *injection = (struct injection){
                .fault = fault, .actor = &play->actors[rank], .began = NEVER, .ended = NEVER};
            LL_APPEND(injection->actor->injections, injection);
            if (FAULTS_OF_LINKS >> fault->kind & 1) break;
        }
    }
    return play->injections;
}

static void set_links(const struct injection *injection, bool broken) {
    char sides[2][16384];
    for (int i = 0; i < 2; i++) {
        struct text text = text_in(sides[i], sizeof sides[i]);
        rankset_format(i ? &injection->fault->to : &injection->fault->ranks, INT32_MAX, &text);
    }
    struct play *play = injection->actor->play;
    convene_error error;
    int (*change)(convene_sim *, const char *, const char *, convene_error *) =
        broken ? convene_sim_cut : convene_sim_heal;
    int status = injection->fault->kind == FAULT_FIREWALL
                     ? convene_sim_firewall(play->sim, sides[0], sides[1], broken, &error)
                     : change(play->sim, sides[0], sides[1], &error);
    if (!status && injection->fault->kind == FAULT_PARTITION)
        status = change(play->sim, sides[1], sides[0], &error);
    if (status) play_violation(play, PROMISE_RUNS, "cannot partition: %s", error.text);
}

static bool is_under(const struct actor *actor, unsigned kinds) {
    for (const struct injection *injection = actor->injections; injection;
         injection = injection->next)
        if (kinds >> injection->fault->kind & 1 && injection->began != NEVER &&
            injection->ended == NEVER)
            return true;
    return false;
}

static void lift(void *arg) {
    struct injection *injection = arg;
    struct actor *actor = injection->actor;
    convene_sim *sim = actor->play->sim;
    injection->ended = convene_sim_now(sim, CONVENE_SIM_ANY);
    switch (injection->fault->kind) {
    case FAULT_PAUSE:
        convene_sim_pause(sim, actor->rank, is_under(actor, FAULT_BIT(PAUSE)));
        /* Its deadlines stood still meanwhile. */
        for (int call = 0; call < actor->play->calls; call++)
            if (outcome_of(actor->play, call, actor->rank)->op)
                actor->play->latest = MAX(actor->play->latest,
                                          injection->ended + step_of(actor->play, call)->timeout);
        break;
    case FAULT_PARTITION:
    case FAULT_CUT:
    case FAULT_FIREWALL: set_links(injection, false); break;
    case FAULT_SLOW: convene_sim_delay(sim, actor->rank, 0); break;
    case FAULT_LATE:
        actor->held = false;
        if (actor->starts == 1) play_after(actor->play, actor->rank, 0, actor_advance, actor);
        break;
    default:
        if (!is_under(actor, FAULT_BIT(ABSENT) | FAULT_BIT(POWER_OFF))) actor_start(actor);
        break;
    }
}

/* Carries out the faults that the member causes itself. Returns false if it is too late for
 * them. */
static bool misbehave(const struct fault *fault, struct actor *actor) {
    struct outcome *outcome = outcome_of(actor->play, (int)fault->step, actor->rank);
    convene_group *group = actor->handles[step_of(actor->play, (int)fault->step)->slot].group;
    if (actor->closing != NEVER || !outcome->op ||
        convene_op_status(outcome->op) != CONVENE_EPENDING)
        return false;
    if (fault->kind == FAULT_CANCEL) convene_cancel(outcome->op);
    if (fault->kind == FAULT_ABORT) convene_abort(group, ABORT_CODE, ABORT_REASON);
    if (fault->kind == FAULT_DETACH) {
        actor_detach(outcome);
        play_after(actor->play, actor->rank, 0, actor_advance, actor);
    }
    return true;
}

static void close_when_running(void *actor) { actor_close(actor); }

static void inject(void *arg) {
    struct injection *injection = arg;
    const struct fault *fault = injection->fault;
    struct actor *actor = injection->actor;
    convene_sim *sim = actor->play->sim;
    int rank = actor->rank;
    switch (fault->kind) {
    case FAULT_CRASH:
    case FAULT_RESTART:
        if (!actor->starts) return; /* there is no process to kill */
        convene_sim_crash(sim, rank);
        break;
    case FAULT_POWER_OFF: convene_sim_power_off(sim, rank); break;
    case FAULT_PAUSE:
        if (!convene_sim_context(sim, rank)) return; /* there is no process to stop */
        convene_sim_pause(sim, rank, true);
        break;
    case FAULT_PARTITION:
    case FAULT_CUT:
    case FAULT_FIREWALL: set_links(injection, true); break;
    case FAULT_RESET: convene_sim_reset(sim, rank, CONVENE_SIM_ANY); break;
    case FAULT_SLOW: convene_sim_delay(sim, rank, fault->by); break;
    case FAULT_NO_MEMORY: convene_sim_fail_allocation(sim, rank, (uint64_t)fault->nth); break;
    case FAULT_LEAVE:
        if (is_under(actor, FAULT_BIT(PAUSE)))
            play_after(actor->play, rank, 0, close_when_running, actor);
        else
            actor_close(actor);
        break;
    case FAULT_LATE: actor->held = true; break;
    case FAULT_ABSENT:
    case FAULT_MISMATCH: break;
    case FAULT_CANCEL:
    case FAULT_DETACH:
    case FAULT_ABORT:
        if (!misbehave(fault, actor)) return;
    }
    injection->began = convene_sim_now(sim, CONVENE_SIM_ANY);
    if (fault->duration != NEVER)
        play_after(actor->play, CONVENE_SIM_ANY, fault->duration, lift, injection);
}

void injections_arm(struct actor *actor, unsigned kinds, int call, bool called) {
    for (struct injection *injection = actor->injections; injection && actor->play->in_earnest;
         injection = injection->next) {
        const struct fault *fault = injection->fault;
        bool is_own_doing = fault->kind >= FAULT_CANCEL;
        if (injection->armed || !(kinds >> fault->kind & 1) || fault->step != call ||
            is_own_doing != called)
            continue;
        injection->armed = true;
        if (fault->at == 0)
            inject(injection);
        else
            play_after(actor->play, is_own_doing ? actor->rank : CONVENE_SIM_ANY, fault->at, inject,
                       injection);
    }
}

const struct fault *injected_mismatch(struct actor *actor, int call) {
    for (const struct injection *injection = actor->injections; injection;
         injection = injection->next)
        if (injection->fault->kind == FAULT_MISMATCH && injection->fault->step == call &&
            injection->armed)
            return injection->fault;
    return NULL;
}
