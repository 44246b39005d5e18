/* This allreduce by recursive doubling suits small values. In each step, `radix` leaders that are
 * `reach` apart exchange their whole values. Each of them combines the same values from left to
 * right, so all get the same bits. The radix is a power of two. */
#include "coll/algorithms/algorithms.h"

static void write_step(struct schedule *schedule, int reach, int radix, int first_index) {
    const struct places *places = schedule->places;
    int own = places->team / reach % radix;
    bool is_fresh = schedule_is_fresh(schedule);
    for (int i = 1; i < radix; i++) {
        int other = (own + i) % radix;
        schedule_send(schedule, (struct send){places_leader(places, (other - own) * reach),
                                              first_index + own - (own > other),
                                              .reads_input = is_fresh, .is_volatile = true});
    }
    for (int other = 0; other < radix; other++) {
        if (other == own) continue;
        int ahead = (other - own) * reach;
        int first = wrap(ahead - places->team % reach + places->teams, places->teams);
        enum use use = other > own ? USE_AS_RIGHT : other == own - 1 ? USE_AS_LEFT : USE_SET_ASIDE;
        schedule_receive(schedule, (struct receive){places_leader(places, ahead), WHOLE_VALUE,
                                                    places_teams(places, first, first + reach),
                                                    .use = (uint8_t)use, .reads_input = is_fresh});
        is_fresh &= use == USE_SET_ASIDE;
    }
}

static void write_core(struct schedule *schedule, int core, int radix) {
    for (int reach = 1, index = 0; reach < core; reach *= radix, index += radix - 1)
        write_step(schedule, reach, MIN(radix, core / reach), index);
}

static void write_butterfly(struct schedule *schedule, int radix) {
    int core = 2;
    while (2 * core <= schedule->places->teams) core *= 2;
    write_folded(schedule, core, radix, write_core);
}

const struct algorithm butterfly_algorithm = {"exchanging", write_butterfly};
