/* Orders the members for one call. Positions count from the root. They go by rank, or host by host
 * if there is a layout, or in stripes that each take one member of every host. They are cut into
 * teams of consecutive positions, and a team's first member is its leader.
 *
 * An offset is a position that is counted from this member's, and wraps around. */
#ifndef COLL_PLACES_H
#define COLL_PLACES_H

#include "topology/layout.h"

enum { TEAM_IS_HOST = 0 };

/* A run is consecutive offsets, which may wrap around. */
struct run {
    int first, count;
};

struct places {
    const struct layout *layout; /* may be NULL */
    int stripe;                  /* is the number of hosts if there are stripes, or else 0 */
    int members;
    /* These are in the layout's order, or else in that of the ranks. Positions begin at `start`,
     * the first member of the root's host, which changes places with the root. */
    int start, root, root_host;
    int self; /* this member's position */
    int team_size;
    int teams;
    int team; /* is this member's team */
};

/* Returns `number` modulo `count`, for a number below twice `count`. */
static inline int wrap(int number, int count) { return number < count ? number : number - count; }

/* Converts an index in a table with rows of that length to the index when it is read by columns. */
static inline int transpose(int at, int row, int count) {
    return at % row * (count / row) + at / row;
}

int places_position_by_host(const struct places *places, int rank);
int places_rank_by_host(const struct places *places, int position);

static inline int places_position(const struct places *places, int rank) {
    if (places->layout) return places_position_by_host(places, rank);
    return wrap(rank + places->members - places->start, places->members);
}

static inline int places_rank(const struct places *places, int position) {
    if (places->layout) return places_rank_by_host(places, position);
    return wrap(position + places->start, places->members);
}

static inline int places_offset(const struct places *places, int position) {
    return wrap(position + places->members - places->self, places->members);
}

static inline int places_offset_of_rank(const struct places *places, int rank) {
    return places_offset(places, places_position(places, rank));
}

static inline int places_rank_at_offset(const struct places *places, int offset) {
    return places_rank(places, wrap(places->self + offset, places->members));
}

int places_host_start(const struct places *places, int team);

/* Returns the leader's position, or the number of members for the team after the last. */
static inline int places_team_start(const struct places *places, int team) {
    if (places->team_size == TEAM_IS_HOST) return places_host_start(places, team);
    int start = team * places->team_size;
    return start < places->members ? start : places->members;
}

/* On a leader, returns the offset of the leader that is `ahead` teams further, up to a whole
 * turn. */
static inline int places_team_offset(const struct places *places, int ahead) {
    if (places->team_size == 1) return ahead;
    if (ahead == places->teams) return places->members;
    int team = wrap(places->team + ahead, places->teams);
    return places_offset(places, places_team_start(places, team));
}

/* On a leader, returns the members of the teams that are from `ahead` up to `end` teams further. */
static inline struct run places_teams(const struct places *places, int ahead, int end) {
    int first = places_team_offset(places, ahead);
    return (struct run){first, places_team_offset(places, end) - first};
}

/* On a leader, returns the rank of the leader that is `ahead` teams further, or back if that is
 * negative. */
static inline int places_leader(const struct places *places, int ahead) {
    if (ahead < 0) ahead += places->teams;
    return places_rank_at_offset(places, places_team_offset(places, ahead));
}

/* `layout` may be NULL. */
void places_init(struct places *places, const struct layout *layout, int root, int rank);
/* Renumbers the positions in stripes. The hosts must have one size, and the call no root. */
void places_make_stripes(struct places *places, int rank);
/* `team_size` may be TEAM_IS_HOST. Otherwise the last team may be smaller. */
void places_form_teams(struct places *places, int team_size);
/* Returns how many of the run's first members have consecutive ranks. */
int places_consecutive(const struct places *places, struct run run);
void places_add_ranks(const struct places *places, struct run run, struct rankset *ranks);

#endif
