/* This is Rabenseifner's allreduce by reduce-scatter and allgather, for any radix. It suits large
 * values. In each step `radix` leaders that are `reach` apart split their part of the value, and
 * each combines one share. When each has one finished part, the same leaders exchange the results
 * in the opposite order. Each element is finished by one leader, so all get the same bits.
 *
 * The radices are factors of the count. Those of a host's size come first, so that the large shares
 * stay on the host. */
#include "coll/algorithms/algorithms.h"

/* A step with a larger radix costs more messages than a fold does. */
enum { RADIX_MOST = 13 };

bool halving_suits(int count) {
    for (int factor = 2; factor <= RADIX_MOST; factor++)
        while (count % factor == 0) count /= factor;
    return count == 1;
}

/* Returns the largest factor of `count` up to `width`, or else the smallest one above it. */
static int radix_of(int count, int width) {
    int radix = width;
    while (count % radix) radix--;
    if (radix > 1) return radix;
    for (radix = width; count % radix;) radix++;
    return radix;
}

struct step {
    int reach, radix;
    int own;          /* which of the step's leaders this one is */
    struct run share; /* is this leader's share */
};

static struct run share_of(const struct step *step, int leader) {
    return (struct run){step->share.first + (leader - step->own) * step->share.count,
                        step->share.count};
}

/* Returns the index of the next step's first receive. */
static int exchange(struct schedule *schedule, const struct step *step, int index, enum use use) {
    const struct places *places = schedule->places;
    bool is_fresh = schedule_is_fresh(schedule), is_result = use == USE_AS_RESULT;
    for (int ahead = 1; ahead < step->radix; ahead++) {
        int other = (step->own + ahead) % step->radix;
        schedule_send(schedule,
                      (struct send){places_leader(places, (other - step->own) * step->reach),
                                    index + ahead - 1,
                                    share_of(step, is_result ? step->own : other),
                                    .is_expected = is_result, .reads_input = is_fresh});
    }
    for (int back = 1; back < step->radix; back++) {
        int other = (step->own + step->radix - back) % step->radix;
        schedule_receive(schedule,
                         (struct receive){places_leader(places, (other - step->own) * step->reach),
                                          share_of(step, is_result ? other : step->own),
                                          .use = (uint8_t)use,
                                          .reads_input = schedule_is_fresh(schedule)});
    }
    return index + step->radix - 1;
}

static void write_core(struct schedule *schedule, int core, int width) {
    const struct places *places = schedule->places;
    int each = places->layout && places->team_size == 1 ? layout_per_host(places->layout) : 0;
    if (each == 0 || core % each) each = core;
    struct step steps[32];
    struct run share = {0, core};
    int count = 0, index = 0;
    schedule->parts = core;
    for (int reach = 1; reach < core; reach *= steps[count++].radix) {
        int radix = radix_of((reach < each ? each : core) / reach, width);
        int own = places->team / reach % radix;
        share.count /= radix;
        share.first += own * share.count;
        steps[count] = (struct step){reach, radix, own, share};
        index = exchange(schedule, &steps[count], index, USE_AS_RIGHT);
    }
    while (count > 0) index = exchange(schedule, &steps[--count], index, USE_AS_RESULT);
}

static void write_halving(struct schedule *schedule, int width) {
    int core = schedule->places->teams;
    while (!halving_suits(core)) core--;
    write_folded(schedule, core, width, write_core);
}

const struct algorithm halving_algorithm = {"exchanging", write_halving};
