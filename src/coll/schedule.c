#include "coll/schedule.h"

void schedule_init(struct schedule *schedule, struct pool *pool, const struct places *places,
                   enum pattern pattern) {
    schedule->pool = pool;
    schedule->places = places;
    schedule->pattern = pattern;
    schedule->parts = 1;
    schedule->stage = STAGE_TEAM_IN;
    schedule->failed = false;
    schedule->receive_count = schedule->send_count = 0;
    schedule->receive_room = schedule->send_room = STEPS_INLINE;
    schedule->receives = schedule->first_receives;
    schedule->sends = schedule->first_sends;
}

void schedule_clear(struct schedule *schedule) {
    for (int i = 0; i < schedule->receive_count; i++)
        buffer_drop(schedule->receives[i].body.buffer);
    if (schedule->receive_room > STEPS_INLINE) pool_free(schedule->receives);
    if (schedule->send_room > STEPS_INLINE) pool_free(schedule->sends);
}

/* Returns the steps in their new place, or NULL. */
static void *grow(struct schedule *schedule, void *steps, int *room, size_t step_size) {
    size_t size = (size_t)*room * step_size;
    void *larger = schedule->failed ? NULL : pool_alloc(schedule->pool, 4 * size);
    schedule->failed = !larger;
    if (!larger) return NULL;
    memcpy(larger, steps, size);
    if (*room > STEPS_INLINE) pool_free(steps);
    *room *= 4;
    return larger;
}

bool schedule_grow_receives(struct schedule *schedule) {
    void *larger =
        grow(schedule, schedule->receives, &schedule->receive_room, sizeof(struct receive));
    if (larger) schedule->receives = larger;
    return larger;
}

bool schedule_grow_sends(struct schedule *schedule) {
    void *larger = grow(schedule, schedule->sends, &schedule->send_room, sizeof(struct send));
    if (larger) schedule->sends = larger;
    return larger;
}
