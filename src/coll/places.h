/* Where the members stand for one call. Positions run from the root, or host by host if there is a
 * layout, or in stripes that take one member of each host in turn. They are cut into teams of
 * consecutive positions, each led by its first.
 *
 * An offset is a position counted from this member's, around the end. Whatever a member holds is a
 * run of offsets, under every algorithm. */
#ifndef COLL_PLACES_H
#define COLL_PLACES_H

#include "topology/layout.h"

enum { TEAM_IS_HOST = 0 };

struct places {
    struct layout *layout; /* or NULL; holds a reference, as results are found by it */
    int stripe;            /* its length, the number of hosts; 0 for no stripes */
    int members;
    int root; /* the rank at position 0 */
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

static inline int places_position(const struct places *places, int rank) {
    if (places->stripe)
        return transpose(layout_position(places->layout, rank), places->members / places->stripe,
                         places->members);
    if (places->layout) return layout_position(places->layout, rank);
    return wrap(rank + places->members - places->root, places->members);
}

static inline int places_rank(const struct places *places, int position) {
    if (places->stripe) position = transpose(position, places->stripe, places->members);
    if (places->layout) return layout_rank(places->layout, position);
    return wrap(position + places->root, places->members);
}

static inline int places_offset(const struct places *places, int position) {
    return wrap(position + places->members - places->self, places->members);
}

static inline int places_rank_at_offset(const struct places *places, int offset) {
    return places_rank(places, wrap(places->self + offset, places->members));
}

/* `team_size` may be TEAM_IS_HOST; else the last team may be smaller. */
void places_form_teams(struct places *places, int team_size);
/* The leader's position; for the team after the last, the number of members. */
int places_team_start(const struct places *places, int team);
/* For a leader: the offset of the leader that many teams on, up to a whole turn. */
int places_team_offset(const struct places *places, int ahead);
/* Not in stripes. */
void places_add_ranks(const struct places *places, int offset, int count, struct rankset *ranks);

#endif
