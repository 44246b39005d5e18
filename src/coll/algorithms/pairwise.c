/* In this all-to-all each block goes straight to its member, which suits large blocks. Each member
 * begins with its next neighbour, so that none gets everyone's at once. Each team has one
 * member. */
#include "coll/algorithms/algorithms.h"

static void write_pairwise(struct schedule *schedule, int width) {
    (void)width;
    const struct places *places = schedule->places;
    schedule_enter(schedule, STAGE_LEADERS);
    for (int ahead = 1; ahead < places->teams; ahead++)
        schedule_send(schedule,
                      (struct send){places_leader(places, ahead), ahead - 1, .data = {ahead, 1}});
    for (int back = 1; back < places->teams; back++)
        schedule_receive(schedule, (struct receive){places_leader(places, -back), .data = {0, 1}});
}

const struct algorithm pairwise_algorithm = {"exchanging", write_pairwise};
