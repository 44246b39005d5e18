/* Searches the shrink: status reports, diagnosis, ballots and the adoption of a decision.
 *
 * Any member may start a round at any time. A request may reach each of its targets at any later
 * time, any number of times or never, and so may a decision. An answer may be lost, and a multicast
 * may time out at any moment. The bounds limit only what their names say. */
#include <stdio.h>

#include "search/engine.h"
#include "wire/members.h"

enum { REQUESTS_MOST = 9 };

static struct bounds {
    int members;
    uint8_t rounds, crashes;
    uint8_t late;         /* members that call at any time or never; the others have called */
    uint8_t give_ups;     /* shrinks that fail, as for want of a quorum */
    uint8_t false_deaths; /* counts the deaths presumed after lasting refusals */
} bounds;

struct state {
    uint32_t locals[MEMBERS_MOST];    /* 0 once it has crashed */
    uint32_t requests[REQUESTS_MOST]; /* a message's number and then 4 bits of targets; sorted */
    uint8_t rounds, crashes, give_ups, false_deaths;
    uint32_t suspects; /* those that have given a reason to be left out */
};

static unsigned everyone(void) { return BIT(bounds.members) - 1; }

static unsigned living(const struct state *state) {
    unsigned mask = 0;
    EACH_RANK(rank, everyone()) mask |= state->locals[rank] ? BIT(rank) : 0;
    return mask;
}

static void add_request(struct state *state, uint32_t request) {
    for (int i = 0; request && request != state->requests[i]; i++) {
        assert_true(i < REQUESTS_MOST - 1);
        uint32_t lower = MIN(request, state->requests[i]);
        state->requests[i] = MAX(request, state->requests[i]);
        request = lower;
    }
}

static void check_finding(const struct state *state, struct finding finding) {
    for (int fate = 0; fate < FATES; fate++)
        search_require(!(finding.fates[fate] & living(state) & ~state->suspects),
                       "no innocent is left out");
    search_require(finding.status != CONVENE_EQUORUM || state->suspects,
                   "the survivors of certain deaths are a quorum");
}

/* Returns the member's answer, if it gives one. */
static uint32_t act(struct state *state, int rank, struct event input) {
    struct step step = local_step(state->locals[rank], input);
    uint32_t answer = 0;
    state->locals[rank] = step.local;
    for (int i = 0; i < step.count; i++) {
        struct event output = step.outputs[i];
        if (output.kind == OUT_ANSWER) answer = output.message;
        if (output.kind == OUT_REPORT) check_finding(state, finding_of(output));
        /* A query that comes late changes nothing. */
        if (output.kind == OUT_REQUEST && request_kind(output.message) != MULTICAST_QUERY)
            add_request(state, output.message << 4 | output.detail);
    }
    return answer;
}

static void move(struct state next, int rank, struct event input, const char *what, int other) {
    act(&next, rank, input);
    search_move(&next, rank, what, other);
}

static struct event call(void) {
    return (struct event){IN_CALL, .detail = (uint16_t)(CALL_SHRINK | everyone())};
}

static void start(void *room) {
    struct state *state = room;
    EACH_RANK(rank, everyone()) {
        state->locals[rank] = local_first(rank);
        if (rank < bounds.members - bounds.late) act(state, rank, call());
    }
}

static void expand_multicast(const struct state *state, int rank, struct engine_facts facts) {
    static const char *const answered[] = {"has the status report of", "", "has the promise of",
                                           "has the vote of"};
    struct ask ask = facts.asks[0];
    uint8_t kind = request_kind(ask.request);
    EACH_RANK(peer, ask.pending & living(state)) {
        struct state next = *state;
        if (kind == MULTICAST_QUERY && !engine_facts(state->locals[peer]).call)
            next.suspects |= BIT(peer);
        uint32_t answer = act(&next, peer, (struct event){IN_REQUEST, .message = ask.request});
        move(next, rank, (struct event){IN_ANSWER, (uint8_t)peer, 0, answer}, answered[kind], peer);
    }
    struct state next = *state;
    if (kind == MULTICAST_QUERY) next.suspects |= ask.pending & ~facts.certain;
    move(next, rank, (struct event){IN_TIME_OUT, ABSENT_NO_ANSWER, 0, 0},
         "waits for no more answers", -1);
}

static void expand_faults(const struct state *state, int rank, struct engine_facts facts) {
    struct state next = *state;
    next.locals[rank] = 0;
    if (next.crashes++ < bounds.crashes) search_move(&next, rank, "crashes", -1);
    EACH_RANK(peer, everyone() & ~living(state) & ~facts.certain)
    move(*state, rank, (struct event){IN_MARK, (uint8_t)peer, MEMBER_ENDED, 0}, "sees the end of",
         peer);
    EACH_RANK(peer, living(state) & ~BIT(rank) & ~facts.down) {
        next = *state;
        next.suspects |= BIT(peer);
        if (next.false_deaths++ < bounds.false_deaths)
            move(next, rank, (struct event){IN_MARK, (uint8_t)peer, MEMBER_LOST, 0},
                 "is refused for long by", peer);
    }
    next = *state;
    next.suspects |= BIT(rank);
    if (facts.call && facts.status == CONVENE_EPENDING && next.give_ups++ < bounds.give_ups)
        move(next, rank, (struct event){.kind = IN_GIVE_UP}, "gives up", -1);
}

static void expand_member(const struct state *state, int rank) {
    static const char *const taken[] = {"", "gets a decision", "gets a prepare", "gets an accept"};
    struct engine_facts facts = engine_facts(state->locals[rank]);
    if (!facts.call) {
        struct state next = *state;
        next.suspects |= facts.is_busy ? BIT(rank) : 0;
        move(next, rank, call(), "calls", -1);
    }
    if (facts.is_busy) {
        expand_multicast(state, rank, facts);
    } else if (state->rounds < bounds.rounds) {
        struct state next = *state;
        next.rounds++;
        next.suspects |= facts.call ? 0 : BIT(rank);
        move(next, rank, (struct event){IN_ROUND, 0, call().detail | ROUND_OVERDUE, 0},
             "starts a round", -1);
    }
    for (const uint32_t *request = state->requests; *request; request++)
        if (*request & BIT(rank))
            move(*state, rank, (struct event){IN_REQUEST, .message = *request >> 4},
                 taken[request_kind(*request >> 4)], -1);
    expand_faults(state, rank, facts);
}

static void expand(const void *room) {
    const struct state *state = room;
    unsigned group = 0;
    EACH_RANK(rank, living(state)) {
        unsigned own = engine_facts(state->locals[rank]).group;
        search_require(!own || !group || own == group, "no two groups go on");
        group |= own;
    }
    if (group) search_goal();
    EACH_RANK(rank, living(state)) expand_member(state, rank);
}

static void search_within(struct bounds within) {
    char name[160];
    bounds = within;
    snprintf(name, sizeof name,
             "members %d, rounds %d, crashes %d, late calls %d, give-ups %d, false deaths %d",
             bounds.members, bounds.rounds, bounds.crashes, bounds.late, bounds.give_ups,
             bounds.false_deaths);
    search_run(
        &(struct model){name, bounds.members, &engine_class, sizeof(struct state), start, expand});
}

TEST(rival_ballots_leave_one_group) {
    search_within((struct bounds){3, .rounds = 2});
    if (!search_is_long) return;
    search_within((struct bounds){3, .rounds = 2, .late = 1, .give_ups = 1});
    search_within((struct bounds){4, .rounds = 2});
}

TEST(deaths_leave_one_group) {
    search_within((struct bounds){2, .rounds = 2, .crashes = 1, .late = 1, .false_deaths = 1});
    search_within((struct bounds){4, .rounds = 1, .crashes = 1});
    if (!search_is_long) return;
    search_within((struct bounds){3, .rounds = 2, .crashes = 2});
}

SEARCH_MAIN(CASE(rival_ballots_leave_one_group), CASE(deaths_leave_one_group))
