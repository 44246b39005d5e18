#include "coll/places.h"

#include "base/util.h"

void places_form_teams(struct places *places, int team_size) {
    places->team_size = team_size;
    if (team_size == TEAM_IS_HOST) {
        places->teams = layout_hosts(places->layout);
        places->team = layout_host_at(places->layout, places->self);
    } else {
        places->teams = (places->members + team_size - 1) / team_size;
        places->team = places->self / team_size;
    }
}

int places_team_start(const struct places *places, int team) {
    if (places->team_size == TEAM_IS_HOST) return layout_host_start(places->layout, team);
    return MIN(team * places->team_size, places->members);
}

int places_team_offset(const struct places *places, int ahead) {
    if (ahead == places->teams) return places->members;
    int team = wrap(places->team + ahead, places->teams);
    return places_offset(places, places_team_start(places, team));
}

/* Positions, or ranks where the two run alike. */
static void add_run(const struct places *places, int first, int end, struct rankset *ranks) {
    if (places->layout && !layout_is_in_order(places->layout))
        layout_add_ranks(places->layout, first, end, ranks);
    else if (first < end)
        rankset_add_range(ranks, first, end - 1);
}

void places_add_ranks(const struct places *places, int offset, int count, struct rankset *ranks) {
    int members = places->members;
    int first = wrap(wrap(places->self + offset, members) + places->root, members);
    add_run(places, first, MIN(first + count, members), ranks);
    add_run(places, 0, first + count - members, ranks);
}
