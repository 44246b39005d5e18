/* This is a barrier or an allgather by recursive doubling, in Bruck's form for any count. A leader
 * that has the blocks of `reach` teams, starting with its own, sends them to the leader `reach`
 * teams before it, and gets as many from the one `reach` teams after it. With a radix above 2 it
 * also does so at each further multiple of `reach`, and needs fewer steps for the same bytes.
 *
 * With stripes (see places.h), one step ends with a reach of exactly one stripe. By then each block
 * has come to each host once, and all later partners are on the member's own host. */
#include "coll/algorithms/algorithms.h"

static void write_doubling(struct schedule *schedule, int radix) {
    const struct places *places = schedule->places;
    schedule_enter(schedule, STAGE_LEADERS);
    for (int reach = 1, limit, index = 0; reach < places->teams; reach = limit) {
        limit = MIN(reach * radix, reach < places->stripe ? places->stripe : places->teams);
        for (int back = reach; back < limit; back += reach)
            schedule_send(schedule, (struct send){places_leader(places, -back), index++,
                                                  places_teams(places, 0, MIN(reach, limit - back)),
                                                  .is_expected = places->teams - back < reach});
        for (int ahead = reach; ahead < limit; ahead += reach) {
            struct run run = places_teams(places, ahead, MIN(ahead + reach, limit));
            schedule_receive(schedule, (struct receive){places_rank_at_offset(places, run.first),
                                                        .data = run, .proves = run});
        }
    }
}

const struct algorithm doubling_algorithm = {"exchanging", write_doubling};
