/* Searches membership: the table, gossip, the failure detector and the admission of successors.
 *
 * Each connection delivers in order, at any pace, and loses all that is under way when it breaks.
 * Either end may dial again at any time. The bounds limit only what their names say. */
#include <stdio.h>

#include "search/gossiper.h"

enum { EDGES_MOST = 4, QUEUE_MOST = 10 };

static struct bounds {
    const char *edges; /* pairs of neighbours, such as "01 12" */
    uint8_t breaks;
    uint8_t refusals; /* counts the refusals that last until they count as a death */
    uint8_t ends;     /* crashes and leaves */
    uint8_t restarts;
} bounds;
static int members, sides;

struct state {
    uint32_t locals[MEMBERS_MOST]; /* 0 while no process runs */
    /* For each side of each edge, what is on its way there: a message's number and then its type.
     */
    uint32_t queues[2 * EDGES_MOST][QUEUE_MOST];
    uint8_t breaks, refusals, ends, restarts;
};

static int rank_at(int side) { return bounds.edges[side / 2 * 3 + side % 2] - '0'; }

static struct gossiper_facts facts_of(const struct state *state, int rank) {
    return state->locals[rank] ? *(const struct gossiper_facts *)local_facts(state->locals[rank])
                               : (struct gossiper_facts){0};
}

static enum end end_at(const struct state *state, int side) {
    return facts_of(state, rank_at(side)).ends[rank_at(side ^ 1)];
}

static bool is_connected(enum end end) { return end == END_OPEN || end == END_DIALING; }

static void act(struct state *state, int rank, struct event input) {
    struct step step = local_step(state->locals[rank], input);
    state->locals[rank] = step.local;
    for (int i = 0; i < step.count; i++) {
        struct event output = step.outputs[i];
        int side = 0, length = 0;
        while (rank_at(side) != output.peer || rank_at(side ^ 1) != rank) side++;
        while (state->queues[side][length]) length++;
        search_require(length < QUEUE_MOST - 1, "gossip dies down");
        if (state->locals[output.peer])
            state->queues[side][length] = output.message << 8 | output.detail;
    }
}

static void act_at(struct state *state, int side, uint8_t kind, uint16_t detail) {
    act(state, rank_at(side), (struct event){kind, (uint8_t)rank_at(side ^ 1), detail, 0});
}

static void disconnect(struct state *state, int side) {
    for (int at = side & ~1; at <= (side | 1); at++) {
        if (is_connected(end_at(state, at))) act_at(state, at, IN_BREAK, 0);
        memset(state->queues[at], 0, sizeof state->queues[at]);
    }
}

static void move_at(struct state next, int side, uint8_t kind, const char *what) {
    act_at(&next, side, kind, 0);
    search_move(&next, rank_at(side), what, rank_at(side ^ 1));
}

static void start(void *room) {
    struct state *state = room;
    for (int rank = 0; rank < members; rank++) state->locals[rank] = local_first(rank);
    for (int side = 0; side < sides; side++) act_at(state, side, IN_NEIGHBOUR, true);
}

static void deliver(struct state next, int side) {
    uint32_t *queue = next.queues[side];
    struct event input = {IN_MESSAGE, (uint8_t)rank_at(side ^ 1), *queue & 0xff, *queue >> 8};
    memmove(queue, queue + 1, sizeof next.queues[side] - sizeof *queue);
    act(&next, rank_at(side), input);
    search_move(&next, rank_at(side), "gets a message from", rank_at(side ^ 1));
}

static void expand_side(const struct state *state, int side) {
    int rank = rank_at(side), peer = rank_at(side ^ 1);
    enum end end = end_at(state, side), far = end_at(state, side ^ 1);
    uint8_t met = facts_of(state, rank).met[peer], running = facts_of(state, peer).incarnation;
    bool is_quiet = !state->queues[side][0] && !state->queues[side ^ 1][0];
    struct state next = *state;
    if (state->queues[side][0]) deliver(next, side);
    if (is_connected(end)) {
        bool is_over = !running || (is_quiet && !is_connected(far));
        disconnect(&next, side);
        if (is_over || next.breaks++ < bounds.breaks)
            search_move(&next, rank, "loses its connection to", peer);
    }
    if (end != END_CLOSED) return;
    if (met && met != running)
        move_at(next, side, IN_HUNG_UP, "sees the end of");
    else if (running && is_quiet && !is_connected(far))
        move_at(next, side, IN_DIAL, "dials");
    if (next.refusals++ < bounds.refusals)
        move_at(next, side, IN_REFUSED, "is refused for long by");
}

static void end_process(struct state next, int rank, bool leaves) {
    if (leaves) act(&next, rank, (struct event){.kind = IN_LEAVE});
    next.ends++;
    next.locals[rank] = 0;
    for (int side = 0; side < sides; side++)
        if (rank_at(side) == rank) memset(next.queues[side], 0, sizeof next.queues[side]);
    search_move(&next, rank, leaves ? "leaves" : "crashes", -1);
}

/* Incarnations are random, so a later one may be lower. */
static void restart(struct state next, int rank) {
    for (int side = 0; side < sides; side++)
        if (rank_at(side) == rank) disconnect(&next, side);
    next.locals[rank] = local_first(rank);
    act(&next, rank, (struct event){IN_RESTART, .detail = (uint16_t)(9 - next.restarts++)});
    for (int side = 0; side < sides; side++)
        if (rank_at(side) == rank) act_at(&next, side, IN_NEIGHBOUR, false);
    search_move(&next, rank, "restarts", -1);
}

static void check(const struct state *state) {
    bool is_at_rest = true;
    for (int rank = 0; rank < members; rank++) {
        struct gossiper_facts facts = facts_of(state, rank);
        search_require(!facts.has_failed && !facts.has_refused, "no living process is turned away");
        for (int peer = 0; peer < members; peer++)
            search_require(!facts.buried[peer] ||
                               facts.buried[peer] != facts_of(state, peer).incarnation,
                           "no living process is held certainly dead");
        is_at_rest &= !facts.has_news;
    }
    for (int side = 0; side < sides; side++) is_at_rest &= !state->queues[side][0];
    for (int side = 0; side < sides && is_at_rest; side++) {
        if (end_at(state, side) != END_OPEN || end_at(state, side ^ 1) != END_OPEN) continue;
        struct gossiper_facts facts = facts_of(state, rank_at(side));
        search_require(facts.digest == facts_of(state, rank_at(side ^ 1)).digest,
                       "the tables of neighbours converge");
        search_require(facts.holds_itself_alive, "the living process wins");
        search_goal();
    }
}

static void expand(const void *room) {
    const struct state *state = room;
    check(state);
    for (int rank = 0; rank < members; rank++) {
        if (!facts_of(state, rank).has_news) continue;
        struct state next = *state;
        act(&next, rank, (struct event){.kind = IN_SPREAD});
        search_move(&next, rank, "spreads its news", -1);
    }
    for (int side = 0; side < sides; side++)
        if (state->locals[rank_at(side)]) expand_side(state, side);
    for (int rank = 0; rank < members; rank++) {
        if (!state->locals[rank] && state->restarts < bounds.restarts) restart(*state, rank);
        if (!state->locals[rank] || state->ends == bounds.ends) continue;
        end_process(*state, rank, false);
        end_process(*state, rank, true);
    }
}

static void search_within(struct bounds within) {
    char name[160];
    bounds = within;
    sides = (int)(strlen(bounds.edges) + 1) / 3 * 2;
    members = 0;
    for (int side = 0; side < sides; side++) members = MAX(members, rank_at(side) + 1);
    snprintf(name, sizeof name, "links %s, breaks %d, refusals %d, ends %d, restarts %d",
             bounds.edges, bounds.breaks, bounds.refusals, bounds.ends, bounds.restarts);
    search_run(
        &(struct model){name, members, &gossiper_class, sizeof(struct state), start, expand});
}

TEST(tables_converge_after_breaks_and_false_deaths) {
    search_within((struct bounds){"01 12", 1, 1, 1, 0});
    search_within((struct bounds){"01 12 02", 1, 1, 0, 0});
    search_within((struct bounds){"01 12 23", 1, 1, 1, 0});
    if (!search_is_long) return;
    search_within((struct bounds){"01 12", 2, 2, 1, 0});
}

TEST(tables_converge_after_restarts) {
    search_within((struct bounds){"01", 1, 1, 1, 1});
    search_within((struct bounds){"01 12", 0, 0, 1, 1});
    if (!search_is_long) return;
    search_within((struct bounds){"01 12 23", 0, 0, 1, 1});
}

SEARCH_MAIN(CASE(tables_converge_after_breaks_and_false_deaths),
            CASE(tables_converge_after_restarts))
