/* An actor plays one member. It takes the plan's steps, one after the other or overlapping. */
#include <stdlib.h>
#include <string.h>

#include "sim/cli/play.h"

static convene_context *context_of(const struct actor *actor) {
    return convene_sim_context(actor->play->sim, actor->rank);
}

static bool lacked_memory(const struct actor *actor, int status) {
    return status == CONVENE_ENOMEM &&
           convene_sim_count(actor->play->sim, actor->rank, CONVENE_SIM_FAILED_ALLOCATIONS);
}

/* The world stays, and goes on serving. */
static void free_group(struct actor *actor, int slot) {
    struct handle *handle = &actor->handles[slot];
    if (handle->group &&
        (handle->team->parent || !rankset_is_empty(&actor->play->plan->steps[slot].on))) {
        /* The call takes time, and what it sends may arrive before it returns. */
        actor->freed = MIN(actor->freed, actor_now(actor));
        convene_group_free(handle->group);
    }
    *handle = (struct handle){0};
}

static void free_groups(struct actor *actor) {
    for (int slot = 0; slot < actor->play->plan->step_count; slot++) free_group(actor, slot);
}

static void quit_after(struct actor *actor, const struct kind *kind) {
    if (!kind->shrinks) return;
    actor->gave_up = true;
    actor->quit = MIN(actor->quit, actor_now(actor));
}

static void finish(struct actor *actor) {
    if (actor->finished) return;
    actor->finished = true;
    if (--actor->play->unfinished == 0) cost_end(actor->play);
}

/* An operation may end before the member's next step, and have its callback only after that. */
static void note_end(struct outcome *outcome) {
    if (outcome->op && convene_op_status(outcome->op) != CONVENE_EPENDING)
        outcome->ended = MIN(outcome->ended, actor_now(outcome->actor));
}

void actor_close(struct actor *actor) {
    if (!context_of(actor)) return;
    int64_t *when = actor->starts == 1 ? &actor->closing : &actor->broke;
    *when = MIN(*when, actor_now(actor));
    actor->gave_up = true;
    for (int call = 0; call < actor->play->calls; call++)
        note_end(outcome_of(actor->play, call, actor->rank));
    convene_sim_close(actor->play->sim, actor->rank);
}

static int make_subgroup(const struct actor *actor, const struct team *team,
                         convene_group **group) {
    int *ranks = pool_alloc(actor->play->plan->pool, (size_t)team->size * sizeof *ranks);
    if (!ranks) return CONVENE_ESYSTEM;
    for (int i = 0; i < team->size; i++) ranks[i] = team_world_rank(team, i);
    int status = convene_subgroup_of(convene_world(context_of(actor)), ranks, team->size,
                                     (uint32_t)team->call, group);
    pool_free(ranks);
    return status;
}

static int make_group(struct actor *actor, const struct step *step) {
    struct handle *handle = &actor->handles[step->slot];
    if (handle->group) return CONVENE_OK;
    handle->team = team_of_step(actor->play, step);
    if (!handle->team) return CONVENE_ESYSTEM;
    if (!rankset_is_empty(&step->on)) return make_subgroup(actor, handle->team, &handle->group);
    handle->group = convene_world(context_of(actor));
    return CONVENE_OK;
}

/* The group comes from the sender's record, since this member may use a later one by now. */
static void on_request(convene_request *request, void *arg) {
    struct actor *actor = arg;
    struct play *play = actor->play;
    size_t size;
    const struct request *data = convene_request_data(request, &size);
    bool is_whole = size == sizeof *data && data->number >= 0 && data->number < play->calls &&
                    data->sender >= 0 && data->sender < play->plan->members;
    struct outcome *sent = is_whole ? outcome_of(play, data->number, data->sender) : NULL;
    if (!sent || !sent->team ||
        team_rank(sent->team, data->sender) != convene_request_rank(request)) {
        play_violation(play, PROMISE_DATA, "rank %d got a request that nobody sent", actor->rank);
        convene_reply(request, -1, NULL, 0);
        return;
    }
    int number = data->number;
    bool is_call = step_of(play, number)->kind->target == TARGET_ALL;
    bool *served = is_call ? &outcome_of(play, number, actor->rank)->served : &sent->served;
    if (*served) broke(sent, PROMISE_ONCE, "was served twice by rank %d", actor->rank);
    *served = true;
    int status =
        convene_reply(request, team_rank(sent->team, actor->rank) % 3, &number, sizeof number);
    actor->lost_reply |= lacked_memory(actor, status);
}

static bool takes_part(const struct actor *actor, const struct step *step) {
    return rankset_is_empty(&step->on) || rankset_has(&step->on, actor->rank);
}

static int serve(struct actor *actor, const struct step *step) {
    struct handle *handle = &actor->handles[step->slot];
    int status = make_group(actor, step);
    if (status || handle->serves) return status;
    int rank = convene_rank(handle->group);
    status = convene_put(handle->group, SERVICE_NAME, &rank, sizeof rank);
    if (!status) status = convene_serve(handle->group, SERVICE_NAME, on_request, actor);
    handle->serves = !status;
    return status;
}

/* A member serves as soon as it can, so that no service waits for it to reach the step. */
static void serve_all(struct actor *actor) {
    const struct plan *plan = actor->play->plan;
    for (const struct step *step = plan->steps; step < plan->steps + plan->step_count; step++)
        for (int tries = 0; step->kind->target && takes_part(actor, step) && tries < FAULTS_MAX;
             tries++)
            if (!lacked_memory(actor, serve(actor, step))) break;
}

/* Changes a copy of the step into the call that a mismatched member makes. */
static void deviate(struct step *step, const struct fault *fault) {
    if (fault->other == OTHER_KIND)
        kind_find(strcmp(step->kind->name, "barrier") ? "barrier" : "allgather", &step->kind, NULL);
    if (fault->other == OTHER_ROOT) step->root++;
    if (fault->other == OTHER_ALGORITHM)
        snprintf(step->algorithm, WORD_MAX, "%s",
                 strcmp(step->algorithm, "tree") ? "tree" : "ring");
    if (fault->other == OTHER_FANOUT)
        snprintf(step->fanout, WORD_MAX, "%s", strcmp(step->fanout, "2") ? "2" : "3");
}

/* A restarted member gives other data than its predecessor would have. */
static struct call call_for(const struct actor *actor, const struct team *team, int number,
                            const struct step *step) {
    const struct play *play = actor->play;
    uint64_t salt =
        hash_mix((uint64_t)play->round << 32 | (uint64_t)number, (uint64_t)actor->starts);
    return (struct call){.step = step,
                         .group = actor->handles[step->slot].group,
                         .rank = team_rank(team, actor->rank),
                         .members = team->size,
                         .root = (int)(step->root % team->size),
                         .request = {number, actor->rank},
                         .salt = salt,
                         .noise = play->noise,
                         .lent = &outcome_of(play, number, actor->rank)->lent};
}

static int start_op(struct actor *actor, int number, const struct step *step, convene_op **op) {
    char timeout[32];
    snprintf(timeout, sizeof timeout, "%lldms", (long long)(step->timeout / MILLISECOND));
    int status = make_group(actor, step);
    if (status) return status;
    struct call call = call_for(actor, actor->handles[step->slot].team, number, step);
    status = convene_group_set(call.group, "algorithm", step->algorithm, NULL);
    if (!status) status = convene_group_set(call.group, "fanout", step->fanout, NULL);
    if (!status) status = convene_group_set(call.group, "timeout", timeout, NULL);
    return status ? status : step->kind->start(&call, op);
}

static void adopt_group(struct outcome *outcome, const struct step *step, convene_op *op) {
    struct actor *actor = outcome->actor;
    struct handle *handle = &actor->handles[step->slot];
    convene_group *group = convene_op_group(op);
    outcome->made = group ? record_team(outcome, group) : NULL;
    if (!outcome->made || team_rank(outcome->made, actor->rank) != convene_rank(group)) {
        play_violation(actor->play, PROMISE_DATA,
                       "a shrink gave rank %d no group with a place for it", actor->rank);
        convene_group_free(group);
        actor->gave_up = true;
        return;
    }
    free_group(actor, step->slot);
    *handle = (struct handle){.group = group, .team = outcome->made};
    serve_all(actor);
}

static void check_success(struct outcome *outcome, convene_op *op) {
    struct play *play = outcome->actor->play;
    const struct step *step = step_of(play, call_of(outcome));
    struct call call = call_for(outcome->actor, outcome->team, call_of(outcome), step);
    if (outcome->mismatch && outcome->mismatch->other <= OTHER_ROOT) return;
    if (!step->kind->is_right(&call, op))
        play_violation(play, PROMISE_DATA, "rank %d got a wrong result from step %d",
                       outcome->actor->rank, call_of(outcome));
    if (step->kind->shrinks) adopt_group(outcome, step, op);
}

void outcome_take_back(struct outcome *outcome) {
    free(outcome->lent);
    outcome->lent = NULL;
}

static void on_done(convene_op *op, void *arg) {
    struct outcome *outcome = arg;
    struct actor *actor = outcome->actor;
    struct play *play = actor->play;
    if (outcome->op != op) {
        play_violation(play, PROMISE_ONCE, "step %d ended on rank %d twice, or after it was freed",
                       call_of(outcome), actor->rank);
        return;
    }
    const struct kind *kind = step_of(play, call_of(outcome))->kind;
    outcome->op = NULL;
    outcome->ended = MIN(outcome->ended, actor_now(actor));
    outcome->status = convene_op_status(op);
    actor->pending--;
    convene_sim_note(play->sim, actor->rank, outcome->called,
                     outcome->status ? convene_op_message(op) : kind->name);
    if (outcome->status == CONVENE_OK) {
        check_success(outcome, op);
    } else {
        record_failure(outcome, op);
        quit_after(actor, kind);
        if (play->plan->closing == CLOSE_ON_FAILURE) actor_close(actor);
    }
    outcome_take_back(outcome);
    convene_op_free(op);
    actor_advance(actor);
}

void actor_detach(struct outcome *outcome) {
    if (!outcome->op) return;
    struct actor *actor = outcome->actor;
    const struct kind *kind = step_of(actor->play, call_of(outcome))->kind;
    convene_op_free(outcome->op);
    outcome_take_back(outcome);
    outcome->op = NULL;
    outcome->detached = true;
    actor->pending--;
    quit_after(actor, kind);
    /* This frees the group that the shrink would make. */
    if (kind->shrinks) actor->freed = MIN(actor->freed, actor_now(actor));
}

static void make_call(struct actor *actor, int number) {
    struct play *play = actor->play;
    struct outcome *outcome = outcome_of(play, number, actor->rank);
    struct step step = *step_of(play, number);
    outcome->mismatch = injected_mismatch(actor, number);
    if (outcome->mismatch) deviate(&step, outcome->mismatch);
    int64_t now = actor_now(actor);
    int status = start_op(actor, number, &step, &outcome->op);
    for (int tries = 0; tries < FAULTS_MAX && lacked_memory(actor, status); tries++)
        status = start_op(actor, number, &step, &outcome->op);
    if (!status) status = convene_then(outcome->op, on_done, outcome);
    if (status == CONVENE_ECLOSED && lacked_memory(actor, CONVENE_ENOMEM)) {
        actor->gave_up = true; /* the context could not go on */
        return;
    }
    if (status) {
        play_violation(play, PROMISE_RUNS, "rank %d cannot start step %d: %s: %s", actor->rank,
                       number, convene_strerror(status), convene_last_error(context_of(actor)));
        convene_op_free(outcome->op);
        outcome->op = NULL;
        actor->gave_up = true;
        return;
    }
    outcome->team = actor->handles[step.slot].team;
    outcome->called = now;
    if (convene_op_status(outcome->op) != CONVENE_OK) note_end(outcome);
    play->latest = MAX(play->latest, now + step.timeout);
    actor->pending++;
}

/* Only calls that it takes part in can be pending, and a shrink is never overlapped. */
static bool must_wait(const struct actor *actor, const struct step *step) {
    if (!actor->pending) return false;
    if (!step->overlap) return true;
    for (int call = actor->next_call; call-- > 0;) {
        if (outcome_of(actor->play, call, actor->rank)->op &&
            step_of(actor->play, call)->kind->shrinks)
            return true;
        if (outcome_of(actor->play, call, actor->rank)->team) break;
    }
    return false;
}

static bool is_caller(const struct actor *actor, const struct step *step) {
    const struct team *team = actor->handles[step->slot].team;
    return step->kind->target != TARGET_ALL ||
           (team && team_rank(team, actor->rank) == step->root % team->size);
}

void actor_advance(void *arg) {
    struct actor *actor = arg;
    struct play *play = actor->play;
    if (!actor->next_call && !actor->gave_up) serve_all(actor);
    for (; actor->next_call < play->calls && !actor->gave_up; actor->next_call++) {
        const struct step *step = step_of(play, actor->next_call);
        if (!takes_part(actor, step)) continue;
        if (must_wait(actor, step)) return;
        injections_arm(actor, FAULTS_ALL, actor->next_call, false);
        if (actor->held || actor->gave_up || !context_of(actor)) return;
        if (is_caller(actor, step)) make_call(actor, actor->next_call);
        injections_arm(actor, FAULTS_ALL, actor->next_call, true);
        if (!context_of(actor)) return;
    }
    if (actor->pending) return;
    free_groups(actor);
    finish(actor);
    if (play->in_earnest && play->plan->closing != CLOSE_TOGETHER) actor_close(actor);
}

void actor_begin_round(struct actor *actor) {
    actor->next_call = 0;
    actor->finished = false;
    actor->freed = NEVER;
    for (int call = 0; call < actor->play->calls; call++) {
        struct outcome *outcome = outcome_of(actor->play, call, actor->rank);
        outcome_take_back(outcome);
        *outcome = (struct outcome){.actor = actor, .called = NEVER, .ended = NEVER};
    }
}

void actor_start(void *arg) {
    struct actor *actor = arg;
    convene_error error;
    if (context_of(actor)) return;
    int status = convene_sim_start(actor->play->sim, actor->rank, &error);
    for (int tries = 0; tries < FAULTS_MAX && lacked_memory(actor, status); tries++)
        status = convene_sim_start(actor->play->sim, actor->rank, &error);
    if (status)
        play_violation(actor->play, PROMISE_RUNS, "rank %d cannot start: %s", actor->rank,
                       error.text);
}

static void on_event(convene_event event, int rank, void *arg) {
    (void)rank;
    struct actor *actor = arg;
    if (event == CONVENE_EVENT_JOINED && actor->starts == 1) actor->joined = actor_now(actor);
    if (event == CONVENE_EVENT_FAILED &&
        (actor->starts == 1 || lacked_memory(actor, CONVENE_ENOMEM)))
        actor->broke = MIN(actor->broke, actor_now(actor));
}

/* A restarted member makes the first call with different data, so anyone who takes it for its
 * predecessor gets a wrong result. */
static void impersonate(struct actor *actor) {
    const struct step *step = step_of(actor->play, 0);
    convene_op *op = NULL;
    if (actor->joined != NEVER && rankset_is_empty(&step->on) && kind_is_compared(step->kind))
        start_op(actor, 0, step, &op);
    convene_op_free(op);
}

static void on_started(int rank, convene_context *context, void *arg) {
    struct play *play = arg;
    struct actor *actor = &play->actors[rank];
    convene_on_event(context, on_event, actor);
    if (++actor->starts > 1) {
        impersonate(actor);
        return;
    }
    actor->started = actor_now(actor);
    if (play->plan->cold) play_after(play, rank, 0, actor_advance, actor);
}

static void on_stopping(int rank, convene_context *context, void *arg) {
    struct play *play = arg;
    struct actor *actor = &play->actors[rank];
    cost_read(actor, context);
    if (actor->stopped == NEVER)
        actor->lost_data = convene_sim_count(play->sim, rank, CONVENE_SIM_FAILED_SHUTDOWNS);
    actor->stopped = MIN(actor->stopped, actor_now(actor));
    for (int call = 0; call < play->calls; call++) {
        struct outcome *outcome = outcome_of(play, call, rank);
        if (outcome->op) outcome->ended = NEVER; /* the program never learnt of the end */
        convene_op_free(outcome->op);
        outcome->op = NULL;
    }
    actor->pending = 0;
    free_groups(actor);
    finish(actor);
}

static void on_log(convene_log_level level, const char *line, void *arg) {
    (void)level;
    const struct actor *actor = arg;
    fprintf(actor->play->log, "%12.6f rank %d: %s\n",
            (double)(actor_now(actor) - actor->play->began) / SECOND, actor->rank, line);
}

static int configure(int rank, convene_config *config, void *arg) {
    struct play *play = arg;
    if (!play->log) return CONVENE_OK;
    return convene_config_set_log(config, CONVENE_LOG_DEBUG, on_log, &play->actors[rank]);
}

const convene_sim_program actor_program = {sizeof actor_program, configure, on_started,
                                           on_stopping};
