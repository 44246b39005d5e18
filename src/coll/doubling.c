#include "coll/doubling.h"

#include "base/util.h"

/* A step's partners stand at the multiples of `reach` below this distance. */
static int step_limit(const struct places *places, int reach, int radix) {
    return MIN(reach * radix, reach < places->stripe ? places->stripe : places->teams);
}

int doubling_init(struct doubling *doubling, const struct places *places, int radix) {
    *doubling = (struct doubling){.radix = radix, .reach = 1};
    int slots = 0;
    for (int reach = 1, limit; reach < places->teams; reach = limit) {
        limit = step_limit(places, reach, radix);
        for (int ahead = reach; ahead < limit; ahead += reach) slots++;
    }
    return slots;
}

void doubling_expect(const struct doubling *doubling, struct pass *pass) {
    const struct places *places = &pass->places;
    int first = places_team_offset(places, 1);
    for (int reach = 1, limit; reach < places->teams; reach = limit) {
        limit = step_limit(places, reach, doubling->radix);
        for (int ahead = reach; ahead < limit; ahead += reach) {
            int end = places_team_offset(places, MIN(ahead + reach, limit));
            pass_expect(pass, LANE_DOUBLING, places_rank_at_offset(places, first), first, end);
            first = end;
        }
    }
}

static const struct slot *slots_of(const struct pass *pass) {
    return &pass->slots[pass->lanes[LANE_DOUBLING].first];
}

static void send_step(struct doubling *doubling, struct pass *pass) {
    const struct places *places = &pass->places;
    int reach = doubling->reach, limit = step_limit(places, reach, doubling->radix);
    doubling->step_first = doubling->step_end;
    for (int back = reach; back < limit; back += reach) {
        int to = places_team_offset(places, places->teams - back);
        pass_load_below(pass, places_team_offset(places, MIN(reach, limit - back)));
        pass_send(pass, places_rank_at_offset(places, to), LANE_DOUBLING, doubling->step_end++,
                  pass_knows_started(pass, to));
    }
    doubling->reach = limit;
}

static bool step_is_complete(const struct doubling *doubling, const struct pass *pass) {
    for (int i = doubling->step_first; i < doubling->step_end; i++)
        if (!slots_of(pass)[i].filled) return false;
    return true;
}

static enum doubling_state exchange(struct doubling *doubling, struct pass *pass) {
    while (step_is_complete(doubling, pass)) {
        if (doubling->reach == pass->places.teams) return DOUBLING_DONE;
        send_step(doubling, pass);
    }
    return DOUBLING_EXCHANGING;
}

void doubling_step(struct doubling *doubling, struct pass *pass, enum doubling_event event) {
    switch (doubling->state) {
    case DOUBLING_IDLE:
        if (event == DOUBLING_START) doubling->state = exchange(doubling, pass);
        break;
    case DOUBLING_EXCHANGING: doubling->state = exchange(doubling, pass); break;
    case DOUBLING_DONE: break; /* every slot is filled, so only repeats can come */
    }
}

int doubling_next_sender(const struct doubling *doubling, const struct pass *pass) {
    int sender = -1;
    for (int i = doubling->step_first; i < doubling->step_end; i++) {
        if (slots_of(pass)[i].filled) continue;
        if (sender >= 0) return -1;
        sender = slots_of(pass)[i].from;
    }
    return sender;
}
