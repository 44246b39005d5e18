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
    for (int rank = 0; rank<size; rank += size> THOROUGH_MAX ? size / SAMPLES : 1)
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

static void read_fate(struct verdict *verdict, const struct outcome *outcome, const convene_op *op,
                      int world_rank) {
    int rank = team_rank(outcome->team, world_rank);
    convene_fate fate = rank < 0 ? CONVENE_PRESENT : convene_op_fate(op, rank);
    if (fate != CONVENE_PRESENT)
        rankset_add(&verdict->fates[MIN(fate, CONVENE_UNKNOWN)], world_rank);
}

static bool verdicts_are_equal(const struct verdict *a, const struct verdict *b) {
    return a->call == b->call && a->status == b->status && a->partial == b->partial &&
           verdicts_agree(a, b);
}

bool verdicts_agree(const struct verdict *a, const struct verdict *b) {
    for (size_t fate = 0; fate < LENGTH_OF(a->fates); fate++)
        if (!ranksets_are_equal(&a->fates[fate], &b->fates[fate])) return false;
    return true;
}

static void verdict_clear(struct verdict *verdict) {
    for (size_t fate = 0; fate < LENGTH_OF(verdict->fates); fate++)
        rankset_clear(&verdict->fates[fate]);
    rankset_clear(&verdict->reporters);
    free(verdict->message);
}

static void check_message(const struct outcome *outcome, const struct verdict *verdict,
                          const char *message) {
    const struct actor *actor = outcome->actor;
    if (convene_sim_count(actor->play->sim, actor->rank, CONVENE_SIM_FAILED_ALLOCATIONS) &&
        message == convene_strerror(verdict->status))
        return; /* there was no memory for the words */
    const char *lacking = message && *message ? NULL : "any words";
    if (!lacking && verdict->status == CONVENE_EABORTED && !strstr(message, ABORT_REASON))
        lacking = "the reason";
    for (convene_fate fate = CONVENE_UNSEEN; fate <= CONVENE_UNKNOWN && !lacking; fate++)
        if (!rankset_is_empty(&verdict->fates[fate]) && !strstr(message, convene_fate_name(fate)))
            lacking = convene_fate_name(fate);
    if (lacking)
        play_violation(outcome->actor->play, "rank %d's message lacks %s: %s", outcome->actor->rank,
                       lacking, message ? message : "");
}

void record_failure(struct outcome *outcome, const convene_op *op) {
    struct play *play = outcome->actor->play;
    const struct team *team = outcome->team;
    struct verdict read = {.call = call_of(outcome),
                           .status = outcome->status,
                           .partial = team->size > THOROUGH_MAX &&
                                      outcome->actor->rank % (team->size / SAMPLES + 1),
                           .reporters.pool = play->plan->pool};
    for (size_t fate = 0; fate < LENGTH_OF(read.fates); fate++)
        read.fates[fate].pool = play->plan->pool;
    for (int i = 0; read.partial && i < play->blow_count; i += play->blow_count / SAMPLES + 1)
        read_fate(&read, outcome, op, play->blows[i].actor->rank);
    for (int i = 0; !read.partial && i < team->size; i++)
        read_fate(&read, outcome, op, rankset_nth(&team->ranks, i));
    const char *message = convene_op_message(op);
    check_message(outcome, &read, message);

    struct verdict *verdict = play->verdicts;
    while (verdict && !verdicts_are_equal(verdict, &read)) verdict = verdict->next;
    if (!verdict && (read.message = strdup(message ? message : "")) &&
        (verdict = malloc(sizeof *verdict))) {
        *verdict = read;
        LL_APPEND(play->verdicts, verdict);
    } else {
        verdict_clear(&read);
    }
    if (verdict) rankset_add(&verdict->reporters, outcome->actor->rank);
    if (!verdict) play_violation(play, "out of memory for the reports");
    outcome->verdict = verdict;
}

void record_clear(struct play *play) {
    while (play->verdicts) {
        struct verdict *verdict = play->verdicts;
        play->verdicts = verdict->next;
        verdict_clear(verdict);
        free(verdict);
    }
    while (play->teams) {
        struct team *team = play->teams;
        play->teams = team->next;
        rankset_clear(&team->ranks);
        free(team);
    }
}
