/* This allgather goes around a ring. Each leader sends its team's blocks to the leader before it,
 * and forwards the other teams' as they arrive, except for the receiver's own. */
#include "coll/algorithms/algorithms.h"

static void write_ring(struct schedule *schedule, int width) {
    (void)width;
    const struct places *places = schedule->places;
    int before = places_leader(places, -1), after = places_leader(places, 1);
    struct run run = places_teams(places, 0, 1);
    schedule_enter(schedule, STAGE_LEADERS);
    for (int ahead = 1; ahead < places->teams; ahead++) {
        schedule_send(schedule, (struct send){before, ahead - 1, .data = run});
        run = places_teams(places, ahead, ahead + 1);
        schedule_receive(schedule, (struct receive){after, .data = run, .proves = run});
    }
}

const struct algorithm ring_algorithm = {"forwarding", write_ring};
