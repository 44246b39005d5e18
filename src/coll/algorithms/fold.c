/* A fold fits an algorithm to any number of leaders. Those beyond the first `core` each give their
 * value to one of the others, and get the result from it. */
#include "coll/algorithms/algorithms.h"

void write_folded(struct schedule *schedule, int core, int width,
                  void (*write)(struct schedule *schedule, int core, int width)) {
    const struct places *places = schedule->places;
    schedule_enter(schedule, STAGE_LEADERS_IN);
    if (places->team >= core) {
        int partner = places_leader(places, -core);
        schedule_send(schedule, (struct send){partner, .reads_input = schedule_is_fresh(schedule)});
        schedule_enter(schedule, STAGE_LEADERS_OUT);
        schedule_receive(schedule, (struct receive){partner, .use = USE_AS_RESULT});
        return;
    }
    bool has_partner = places->team + core < places->teams;
    if (has_partner)
        schedule_receive(schedule, (struct receive){places_leader(places, core),
                                                    .proves = places_teams(places, core, core + 1),
                                                    .use = USE_AS_RIGHT,
                                                    .reads_input = schedule_is_fresh(schedule)});
    schedule_enter(schedule, STAGE_LEADERS);
    write(schedule, core, width);
    schedule_enter(schedule, STAGE_LEADERS_OUT);
    if (has_partner)
        schedule_send(schedule, (struct send){places_leader(places, core), .is_expected = true});
}
