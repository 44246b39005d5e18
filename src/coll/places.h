/* Where the members stand for one call. Positions run from the root: by rank, or host by host if
 * there is a layout, or in stripes that take one member of each host in turn. They are cut into
 * teams of consecutive positions, each led by its first.
 *
 * An offset is a position counted from this member's, around the end. */
#ifndef COLL_PLACES_H
#define COLL_PLACES_H

#include "topology/layout.h"

enum { TEAM_IS_HOST = 0 };

/* Consecutive offsets, around the end. */
struct run {
    int first, count;
};

struct places {
    const struct layout *layout; /* or NULL */
    int stripe;                  /* its length, the number of hosts; 0 for no stripes */
    int members;
    /* In the layout's order, or else in that of the ranks. Positions begin at `start`, the first
     * member of the root's host, which changes places with the root. */
    int start, root, root_host;
    int self; /* this member's position */
    int team_size;
    int teams;
    int team; /* this member's */
};

/* A number below twice `count`, brought below `count`. */
static inline int wrap(int number, int count) { return number < count ? number : number - count; }

/* From a table with rows of that length to the same table read by columns. */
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

/* The leader's position; for the team after the last, the number of members. */
static inline int places_team_start(const struct places *places, int team) {
    if (places->team_size == TEAM_IS_HOST) return places_host_start(places, team);
    int start = team * places->team_size;
    return start < places->members ? start : places->members;
}

/* For a leader: the offset of the leader that many teams on, up to a whole turn. */
static inline int places_team_offset(const struct places *places, int ahead) {
    if (places->team_size == 1) return ahead;
    if (ahead == places->teams) return places->members;
    int team = wrap(places->team + ahead, places->teams);
    return places_offset(places, places_team_start(places, team));
}

/* For a leader: the members of the teams from `ahead` teams on up to `end` teams on. */
static inline struct run places_teams(const struct places *places, int ahead, int end) {
    int first = places_team_offset(places, ahead);
    return (struct run){first, places_team_offset(places, end) - first};
}

/* For a leader: the rank of the leader that many teams on, within a turn either way. */
static inline int places_leader(const struct places *places, int ahead) {
    if (ahead < 0) ahead += places->teams;
    return places_rank_at_offset(places, places_team_offset(places, ahead));
}

/* `layout` may be NULL. */
void places_init(struct places *places, const struct layout *layout, int root, int rank);
/* For hosts of one size and no root: renumbers the positions. */
void places_make_stripes(struct places *places, int rank);
/* `team_size` may be TEAM_IS_HOST; else the last team may be smaller. */
void places_form_teams(struct places *places, int team_size);
/* How many of the run's first members have consecutive ranks. */
int places_consecutive(const struct places *places, struct run run);
void places_add_ranks(const struct places *places, struct run run, struct rankset *ranks);

#endif
