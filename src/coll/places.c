#include "coll/places.h"

#include "base/util.h"

static int swap_root(const struct places *places, int at) {
    return at == places->root ? places->start : at == places->start ? places->root : at;
}

int places_position_by_host(const struct places *places, int rank) {
    int at = layout_position(places->layout, rank), members = places->members;
    if (places->stripe) return transpose(at, members / places->stripe, members);
    return wrap(swap_root(places, at) + members - places->start, members);
}

int places_rank_by_host(const struct places *places, int position) {
    int at = places->stripe ? transpose(position, places->stripe, places->members)
                            : swap_root(places, wrap(position + places->start, places->members));
    return layout_rank(places->layout, at);
}

int places_host_start(const struct places *places, int team) {
    int host = places->root_host + team;
    if (host < places->teams) return layout_host_start(places->layout, host) - places->start;
    return layout_host_start(places->layout, host - places->teams) + places->members -
           places->start;
}

void places_init(struct places *places, const struct layout *layout, int root, int rank) {
    places->start = places->root = root;
    if (layout) {
        places->layout = layout;
        places->root = layout_position(layout, root);
        places->root_host = layout_host_at(layout, places->root);
        places->start = layout_host_start(layout, places->root_host);
    }
    places->self = places_position(places, rank);
}

void places_make_stripes(struct places *places, int rank) {
    places->stripe = layout_hosts(places->layout);
    places->self = places_position(places, rank);
}

void places_form_teams(struct places *places, int team_size) {
    places->team_size = team_size;
    if (team_size == TEAM_IS_HOST) {
        int at = wrap(places->self + places->start, places->members);
        places->teams = layout_hosts(places->layout);
        places->team = wrap(layout_host_at(places->layout, at) + places->teams - places->root_host,
                            places->teams);
    } else {
        places->teams = (places->members + team_size - 1) / team_size;
        places->team = places->self / team_size;
    }
}

static bool follows_ranks(const struct places *places) {
    return !places->layout ||
           (!places->stripe && places->root == places->start && layout_is_in_order(places->layout));
}

int places_consecutive(const struct places *places, struct run run) {
    int rank = places_rank_at_offset(places, run.first), count = 1;
    if (follows_ranks(places)) return MIN(run.count, places->members - rank);
    while (count < run.count &&
           places_rank_at_offset(places, wrap(run.first + count, places->members)) == rank + count)
        count++;
    return count;
}

void places_add_ranks(const struct places *places, struct run run, struct rankset *ranks) {
    if (!follows_ranks(places) && !places->stripe && places->root == 0) {
        int first = wrap(places->self + run.first, places->members), end = first + run.count;
        layout_add_ranks(places->layout, first, MIN(end, places->members), ranks);
        layout_add_ranks(places->layout, 0, end - places->members, ranks);
        return;
    }
    while (run.count > 0) {
        int rank = places_rank_at_offset(places, run.first);
        int count = places_consecutive(places, run);
        rankset_add_range(ranks, rank, rank + count - 1);
        run = (struct run){wrap(run.first + count, places->members), run.count - count};
    }
}
