/* Keeps each distinct group and each distinct report once. */
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

#include "sim/cli/play.h"

/* In a larger group, reading every rank on every member would take longer than the run. So only
 * about SAMPLES members read them all, and the others about SAMPLES ranks. */
enum { THOROUGH_MAX = 1024, SAMPLES = 64 };

int team_world_rank(const struct team *team, int rank) {
    return rankset_nth(&team->ranks, team->reverse ? team->size - 1 - rank : rank);
}

int team_rank(const struct team *team, int world_rank) {
    if (!rankset_has(&team->ranks, world_rank)) return -1;
    int index = rankset_index(&team->ranks, world_rank);
    return team->reverse ? team->size - 1 - index : index;
}

static struct team *team_find(struct play *play, const struct team *parent, int call, uint64_t hash,
                              bool *is_new) {
    struct team *team = play->teams;
    while (team && (team->parent != parent || team->call != call || team->hash != hash))
        team = team->next;
    *is_new = !team;
    if (team || !(team = malloc(sizeof *team))) return team;
    *team = (struct team){play->teams, parent, call, hash, .ranks.pool = play->plan->pool};
    return play->teams = team;
}

const struct team *team_of_step(struct play *play, const struct step *step) {
    bool is_new;
    struct team *team = team_find(play, NULL, step->slot, 0, &is_new);
    if (!team || !is_new) return team;
    rankset_add_all(&team->ranks, &step->on);
    if (rankset_is_empty(&step->on)) rankset_add_range(&team->ranks, 0, play->plan->members - 1);
    team->size = rankset_count(&team->ranks);
    team->reverse = step->reverse;
    return team;
}

const struct team *record_team(const struct outcome *shrink, const convene_group *group) {
    int size = convene_size(group);
    uint64_t hash = (uint64_t)size;
    int stride = size > THOROUGH_MAX ? size / SAMPLES : 1;
    for (int rank = 0; rank < size; rank += stride)
        hash = hash_mix(hash, (uint64_t)convene_world_rank(group, rank));
    bool is_new;
    struct team *team =
        team_find(shrink->actor->play, shrink->team, call_of(shrink), hash, &is_new);
    if (!team || !is_new) return team;
    for (int rank = 0; rank < size; rank++)
        rankset_add(&team->ranks, convene_world_rank(group, rank));
    team->size = size;
    team->reverse = shrink->team->reverse;
    return team;
}

static void read_fate(struct failure *failure, const struct outcome *outcome, const convene_op *op,
                      int world_rank) {
    int rank = team_rank(outcome->team, world_rank);
    convene_fate fate = rank < 0 ? CONVENE_PRESENT : convene_op_fate(op, rank);
    if (fate != CONVENE_PRESENT)
        rankset_add(&failure->fates[MIN(fate, CONVENE_UNKNOWN)], world_rank);
}

convene_fate failure_fate(const struct failure *failure, int world_rank) {
    for (convene_fate fate = CONVENE_UNSEEN; fate <= CONVENE_UNKNOWN; fate++)
        if (rankset_has(&failure->fates[fate], world_rank)) return fate;
    return CONVENE_PRESENT;
}

bool failure_has_culprits(const struct failure *failure) {
    for (convene_fate fate = CONVENE_UNSEEN; fate <= CONVENE_UNKNOWN; fate++)
        if (!rankset_is_empty(&failure->fates[fate])) return true;
    return false;
}

static bool failures_are_equal(const struct failure *a, const struct failure *b) {
    if (a->call != b->call || a->status != b->status || a->partial != b->partial) return false;
    for (size_t fate = 0; fate < LENGTH_OF(a->fates); fate++)
        if (!ranksets_are_equal(&a->fates[fate], &b->fates[fate])) return false;
    return true;
}

static void failure_clear(struct failure *failure) {
    for (size_t fate = 0; fate < LENGTH_OF(failure->fates); fate++)
        rankset_clear(&failure->fates[fate]);
    rankset_clear(&failure->reporters);
    free(failure->message);
}

static void check_message(const struct outcome *outcome, const struct failure *failure,
                          const char *message) {
    const struct actor *actor = outcome->actor;
    if (convene_sim_count(actor->play->sim, actor->rank, CONVENE_SIM_FAILED_ALLOCATIONS) &&
        message == convene_strerror(failure->status))
        return; /* there was no memory for the words */
    const char *lacking = message && *message ? NULL : "any words";
    if (!lacking && failure->status == CONVENE_EABORTED && !strstr(message, ABORT_REASON))
        lacking = "the reason";
    for (convene_fate fate = CONVENE_UNSEEN; fate <= CONVENE_UNKNOWN && !lacking; fate++)
        if (!rankset_is_empty(&failure->fates[fate]) && !strstr(message, convene_fate_name(fate)))
            lacking = convene_fate_name(fate);
    if (lacking)
        play_violation(outcome->actor->play, PROMISE_MESSAGE, "rank %d's message lacks %s: %s",
                       outcome->actor->rank, lacking, message ? message : "");
}

void record_failure(struct outcome *outcome, const convene_op *op) {
    struct play *play = outcome->actor->play;
    const struct team *team = outcome->team;
    play->first_failure = MIN(play->first_failure, outcome->ended);
    struct failure read = {.call = call_of(outcome),
                           .status = outcome->status,
                           .first = outcome,
                           .partial = team->size > THOROUGH_MAX &&
                                      outcome->actor->rank % (team->size / SAMPLES + 1),
                           .reporters.pool = play->plan->pool};
    for (size_t fate = 0; fate < LENGTH_OF(read.fates); fate++)
        read.fates[fate].pool = play->plan->pool;
    for (int i = 0; read.partial && i < play->injection_count;
         i += play->injection_count / SAMPLES + 1)
        read_fate(&read, outcome, op, play->injections[i].actor->rank);
    for (int i = 0; !read.partial && i < team->size; i++)
        read_fate(&read, outcome, op, rankset_nth(&team->ranks, i));
    const char *message = convene_op_message(op);
    check_message(outcome, &read, message);

    struct failure *failure = play->failures;
    while (failure && !failures_are_equal(failure, &read)) failure = failure->next;
    if (!failure && (read.message = strdup(message ? message : "")) &&
        (failure = malloc(sizeof *failure))) {
        *failure = read;
        LL_APPEND(play->failures, failure);
    } else {
        failure_clear(&read);
    }
    if (failure) rankset_add(&failure->reporters, outcome->actor->rank);
    if (!failure) play_violation(play, PROMISE_RUNS, "out of memory for the reports");
    outcome->failure = failure;
}

void record_clear(struct play *play) {
    while (play->failures) {
        struct failure *failure = play->failures;
        play->failures = failure->next;
        failure_clear(failure);
        free(failure);
    }
    while (play->teams) {
        struct team *team = play->teams;
        play->teams = team->next;
        rankset_clear(&team->ranks);
        free(team);
    }
}
