/* Searches one round of diagnosis: status reports, the wait-for graph and the fates.
 *
 * Each member makes one call at any time, or none. No data moves, so a call stays pending. Any
 * caller may start the round, before its deadline or after. A query may reach each target at any
 * time or never, and may time out at any moment with any kind of silence. */
#include <stdio.h>

#include "search/engine.h"
#include "wire/members.h"

static struct bounds {
    int members;
    uint8_t crashes;
    bool has_mismatches; /* an allgather may stand for a barrier on the world */
    uint8_t groups[12];  /* beside the world; 0 ends them */
} bounds;

struct state {
    uint32_t locals[MEMBERS_MOST];
    uint8_t calls[MEMBERS_MOST];
    uint8_t crashed, crashes;
    uint8_t coordinator; /* is its rank plus 1, once the round has begun */
    bool is_overdue;
    uint8_t idle;   /* have answered before they called */
    uint8_t silent; /* have let a query time out */
    uint8_t heard;
    bool is_disturbed; /* somebody has called, crashed or fallen silent during the round */
    bool is_over;
    struct finding finding;
};

static unsigned everyone(void) { return BIT(bounds.members) - 1; }
static unsigned living(const struct state *state) { return everyone() & ~state->crashed; }

/* Returns the members of the rank's group that have made no call there. */
static unsigned awaited_by(const struct state *state, int rank) {
    unsigned group = state->calls[rank] & CALL_MEMBERS, awaited = 0;
    EACH_RANK(peer, group) awaited |= (state->calls[peer] & CALL_MEMBERS) != group ? BIT(peer) : 0;
    return awaited;
}

static unsigned awaited_in_the_end(const struct state *state, int rank) {
    unsigned reached = awaited_by(state, rank);
    for (int i = 0; i < MEMBERS_MOST; i++)
        EACH_RANK(peer, reached) reached |= awaited_by(state, peer);
    return reached;
}

/* Returns those whose call on the world is made by no more members than the other call is. */
static unsigned minority(const struct state *state) {
    unsigned barriers = 0, allgathers = 0;
    EACH_RANK(rank, everyone()) {
        if (state->calls[rank] == (everyone() | CALL_BARRIER)) barriers |= BIT(rank);
        if (state->calls[rank] & CALL_ALLGATHER) allgathers |= BIT(rank);
    }
    int excess = __builtin_popcount(barriers) - __builtin_popcount(allgathers);
    return (excess <= 0 ? barriers : 0) | (excess >= 0 ? allgathers : 0);
}

static void check(const struct state *state) {
    const uint8_t *fates = state->finding.fates;
    int coordinator = state->coordinator - 1;
    unsigned blamed = 0, deadlocked = 0, absent = 0;
    for (int fate = 0; fate < FATES; fate++) blamed |= fates[fate];
    EACH_RANK(rank, everyone()) {
        deadlocked |= awaited_in_the_end(state, rank) & BIT(rank);
        absent |= state->calls[rank] ? 0 : BIT(rank);
    }
    unsigned may_be_late = state->idle | (state->finding.is_deadlock ? deadlocked : 0);
    search_require(!(fates[CONVENE_DEAD] & ~state->crashed), "only the dead are called dead");
    search_require(!(fates[CONVENE_MISMATCHED] & ~minority(state)), "the majority is right");
    search_require(!(blamed & ~fates[CONVENE_DEAD] & ~fates[CONVENE_MISMATCHED] & ~state->silent &
                     ~(fates[CONVENE_LATE] & may_be_late)),
                   "no innocent is blamed");
    search_require(!state->finding.is_deadlock || deadlocked, "a deadlock is a cycle");
    search_require(state->is_overdue || state->finding.status != CONVENE_ETIMEDOUT,
                   "nothing times out before its deadline");
    search_goal();
    if (!state->is_overdue || state->is_disturbed || state->finding.status == CONVENE_EMISMATCH)
        return;
    search_require(blamed || !(awaited_in_the_end(state, coordinator) & (absent | deadlocked)),
                   "an operation that is stuck has a culprit");
    search_require(!(awaited_by(state, coordinator) & absent & ~blamed),
                   "every member that does nothing is named");
}

static uint32_t act(struct state *state, int rank, struct event input) {
    struct step step = local_step(state->locals[rank], input);
    uint32_t answer = 0;
    state->locals[rank] = step.local;
    for (int i = 0; i < step.count; i++) {
        if (step.outputs[i].kind == OUT_ANSWER) answer = step.outputs[i].message;
        if (step.outputs[i].kind != OUT_REPORT) continue;
        memcpy(&state->finding, message_bytes(step.outputs[i].message).data, sizeof state->finding);
        state->is_over = true;
    }
    return answer;
}

static void move(struct state *next, int rank, struct event input, const char *what, int other) {
    act(next, rank, input);
    search_move(next, rank, what, other);
}

static void start(void *room) {
    EACH_RANK(rank, everyone())((struct state *)room)->locals[rank] = local_first(rank);
}

static void move_by_call(const struct state *state, int rank, unsigned call) {
    struct state next = *state;
    next.calls[rank] = (uint8_t)call;
    next.is_disturbed = state->coordinator;
    if (call & BIT(rank))
        move(&next, rank, (struct event){IN_CALL, .detail = (uint16_t)call},
             call & CALL_BARRIER ? "calls a barrier on the set" : "calls an allgather on the set",
             (int)(call & CALL_MEMBERS));
}

static void expand_query(const struct state *state, int rank, uint16_t place) {
    static const uint8_t absences[] = {ABSENT_SILENT, ABSENT_NO_ANSWER, ABSENT_REFUSED};
    struct ask ask = engine_facts(state->locals[rank]).asks[place];
    EACH_RANK(peer, ask.pending & living(state)) {
        struct state next = *state;
        next.heard |= (uint8_t)BIT(peer);
        next.idle |= (uint8_t)(state->calls[peer] ? 0 : BIT(peer));
        uint32_t answer = act(&next, peer, (struct event){IN_REQUEST, .message = ask.request});
        move(&next, rank, (struct event){IN_ANSWER, (uint8_t)peer, place, answer},
             "has the status report of", peer);
    }
    for (size_t i = 0; i < LENGTH_OF(absences) && ask.request; i++) {
        struct state next = *state;
        next.silent |= (uint8_t)ask.pending;
        next.is_disturbed |= (ask.pending & state->heard) != 0;
        move(&next, rank, (struct event){IN_TIME_OUT, absences[i], place, 0},
             "gives the others the absence", absences[i]);
    }
}

static void expand_member(const struct state *state, int rank) {
    static const uint16_t rounds[] = {0, ROUND_OVERDUE, ROUND_OVERDUE | ROUND_LAST};
    if (!state->calls[rank]) {
        move_by_call(state, rank, everyone() | CALL_BARRIER);
        if (bounds.has_mismatches) move_by_call(state, rank, everyone() | CALL_ALLGATHER);
        for (const uint8_t *group = bounds.groups; *group; group++)
            move_by_call(state, rank, *group | CALL_BARRIER);
    }
    for (size_t i = 0; i < LENGTH_OF(rounds) && state->calls[rank] && !state->coordinator; i++) {
        struct state next = *state;
        next.coordinator = (uint8_t)(rank + 1);
        next.is_overdue = rounds[i];
        move(&next, rank, (struct event){IN_ROUND, 0, rounds[i] | state->calls[rank], 0},
             "starts a round of the urgency", (int)i);
    }
    for (uint16_t place = 0; place < ASKS_MOST && state->coordinator == rank + 1; place++)
        expand_query(state, rank, place);
    EACH_RANK(peer, state->crashed & ~engine_facts(state->locals[rank]).down) {
        struct state next = *state;
        move(&next, rank, (struct event){IN_MARK, (uint8_t)peer, MEMBER_ENDED, 0},
             "sees the end of", peer);
    }
    struct state next = *state;
    next.crashed |= (uint8_t)BIT(rank);
    next.is_disturbed = state->coordinator;
    if (next.crashes++ < bounds.crashes && state->coordinator != rank + 1)
        search_move(&next, rank, "crashes", -1);
}

static void expand(const void *room) {
    const struct state *state = room;
    if (state->is_over) check(state);
    EACH_RANK(rank, state->is_over ? 0 : living(state)) expand_member(state, rank);
}

static void search_within(struct bounds within) {
    char name[160];
    bounds = within;
    snprintf(name, sizeof name, "members %d, groups %zu, crashes %d, %s mismatches", bounds.members,
             1 + strlen((char *)bounds.groups), bounds.crashes,
             bounds.has_mismatches ? "with" : "no");
    search_run(
        &(struct model){name, bounds.members, &engine_class, sizeof(struct state), start, expand});
}

TEST(three_members_blame_the_culprit_and_no_other) {
    search_within((struct bounds){3, 1, true, {0x3}});
    search_within((struct bounds){3, search_is_long ? 2 : 0, search_is_long, {0x3, 0x5, 0x6}});
}

TEST(four_members_blame_the_culprit_and_no_other) {
    search_within((struct bounds){4, 0, true, {0}});
    if (!search_is_long) return;
    search_within((struct bounds){4, 0, false, {0x3, 0x6, 0xc}});
}

SEARCH_MAIN(CASE(three_members_blame_the_culprit_and_no_other),
            CASE(four_members_blame_the_culprit_and_no_other))
