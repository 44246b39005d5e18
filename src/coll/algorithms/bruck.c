/* This is Bruck's all-to-all, which needs few messages and suits small blocks. In each step a
 * leader passes on the blocks that have `reach` or more teams to go, by the largest multiple of
 * `reach` that does not overshoot. The reach shrinks by the radix from step to step. */
#include "coll/algorithms/algorithms.h"

static void write_bruck(struct schedule *schedule, int radix) {
    const struct places *places = schedule->places;
    int reach = 1;
    while (reach * radix < places->teams) reach *= radix;
    schedule_enter(schedule, STAGE_LEADERS);
    for (int limit = places->teams, index = 0; limit > 1; limit = reach, reach /= radix) {
        for (int ahead = reach; ahead < limit; ahead += reach) {
            struct run run = places_teams(places, ahead, MIN(ahead + reach, limit));
            schedule_send(schedule, (struct send){places_rank_at_offset(places, run.first), index++,
                                                  .data = run});
        }
        for (int back = reach; back < limit; back += reach)
            schedule_receive(schedule, (struct receive){places_leader(places, -back),
                                                        .data = places_teams(
                                                            places, 0, MIN(reach, limit - back))});
    }
}

const struct algorithm bruck_algorithm = {"exchanging", write_bruck};
