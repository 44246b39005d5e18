#include "coll/ring.h"

int ring_init(struct ring *ring, const struct places *places) {
    *ring = (struct ring){
        .before = places_rank_at_offset(places, places_team_offset(places, places->teams - 1)),
        .after = places_rank_at_offset(places, places_team_offset(places, 1)),
        .missing = places->teams - 1,
    };
    return ring->missing;
}

void ring_expect(const struct ring *ring, struct pass *pass) {
    const struct places *places = &pass->places;
    for (int ahead = 1; ahead < places->teams; ahead++)
        pass_expect(pass, LANE_RING, ring->after, places_team_offset(places, ahead),
                    places_team_offset(places, ahead + 1));
}

static void send_back(const struct ring *ring, struct pass *pass, int index) {
    pass_send(pass, ring->before, LANE_RING, index,
              pass_knows_started(pass, pass->places.members - 1));
}

static void forward(struct ring *ring, struct pass *pass, int slot) {
    ring->missing--;
    if (slot == pass->slot_count - 1) return; /* it came from there */
    pass_load_slot(pass, slot);
    send_back(ring, pass, slot - pass->lanes[LANE_RING].first + 1);
}

static void begin(struct ring *ring, struct pass *pass) {
    pass_load_below(pass, places_team_offset(&pass->places, 1));
    send_back(ring, pass, 0);
    for (int slot = pass->lanes[LANE_RING].first; slot < pass->slot_count; slot++)
        if (pass->slots[slot].filled) forward(ring, pass, slot);
}

void ring_step(struct ring *ring, struct pass *pass, enum ring_event event, int slot) {
    switch (ring->state) {
    case RING_IDLE:
        if (event != RING_START) break;
        begin(ring, pass);
        ring->state = ring->missing ? RING_FORWARDING : RING_DONE;
        break;
    case RING_FORWARDING:
        forward(ring, pass, slot);
        if (!ring->missing) ring->state = RING_DONE;
        break;
    case RING_DONE: break; /* every slot is filled, so only repeats can come */
    }
}
