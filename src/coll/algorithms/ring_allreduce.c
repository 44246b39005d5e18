/* This allreduce is a reduce-scatter and an allgather around a ring. It suits large values among
 * any number of leaders. The value has a part for each leader. Each part goes around once to be
 * combined, and once more as a result. Each element is finished by one leader, so all get the same
 * bits. */
#include "coll/algorithms/algorithms.h"

static void write_ring_allreduce(struct schedule *schedule, int width) {
    (void)width;
    const struct places *places = schedule->places;
    int before = places_leader(places, -1), after = places_leader(places, 1);
    int lap = places->teams - 1;
    bool is_fresh = schedule_is_fresh(schedule);
    struct run part = {places->team, 1};
    schedule->parts = places->teams;
    schedule_enter(schedule, STAGE_LEADERS);
    for (int step = 0; step < 2 * lap; step++) {
        schedule_send(schedule, (struct send){before, step, part, .is_expected = step >= lap,
                                              .reads_input = is_fresh && step == 0});
        part.first = wrap(part.first + 1, places->teams);
        schedule_receive(schedule,
                         (struct receive){after, part, places_teams(places, 1, 2 + step % lap),
                                          .use = step < lap ? USE_AS_RIGHT : USE_AS_RESULT,
                                          .reads_input = is_fresh});
    }
}

const struct algorithm ring_allreduce_algorithm = {"forwarding", write_ring_allreduce};
