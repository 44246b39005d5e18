/* An allreduce by reduce-scatter and allgather, for large values (Rabenseifner's). In each step two
 * leaders split what they still look after, and each combines one half. When each has one finished
 * part, the same pairs exchange the results in the opposite order. Each element is finished by one
 * leader, so all get the same bits. */
#include "coll/algorithms/algorithms.h"

static int partner_at(const struct places *places, int reach) {
    return places_leader(places, places->team & reach ? -reach : reach);
}

static struct run other_half(struct run half) {
    return (struct run){half.first ^ half.count, half.count};
}

static void write_core(struct schedule *schedule, int core, int width) {
    (void)width;
    const struct places *places = schedule->places;
    struct run own = {0, core};
    int index = 0;
    schedule->parts = core;
    for (int reach = 1; reach < core; reach *= 2) {
        int partner = partner_at(places, reach);
        bool is_fresh = schedule_is_fresh(schedule);
        own.count /= 2;
        if (places->team & reach) own.first += own.count;
        schedule_send(schedule,
                      (struct send){partner, index++, other_half(own), .reads_input = is_fresh});
        schedule_receive(
            schedule, (struct receive){partner, own, .use = USE_AS_RIGHT, .reads_input = is_fresh});
    }
    for (int reach = core / 2; reach > 0; reach /= 2) {
        int partner = partner_at(places, reach);
        schedule_send(schedule, (struct send){partner, index++, own, .is_expected = true});
        schedule_receive(schedule,
                         (struct receive){partner, other_half(own), .use = USE_AS_RESULT});
        own = (struct run){own.first & ~own.count, 2 * own.count};
    }
}

static void write_halving(struct schedule *schedule, int width) {
    write_folded(schedule, width, write_core);
}

const struct algorithm halving_algorithm = {"exchanging", write_halving};
